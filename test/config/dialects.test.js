import { describe, expect, test } from 'vitest';
import { inProject, runCli } from '../support/gateway.js';
import { fileNamed, loadFile, serversOf } from './load.js';

const url = 'https://crm.example.com/mcp';
const env = { TOKEN: 'from-env', API_KEY: 'the-key' };
const load = (name, content) => serversOf(loadFile(name, content, env));
const one = (server, name = 'config.json') => load(name, { mcpServers: { a: server } }).a;
const bearer = { endpoint: { headers: { authorization: 'Bearer from-env' } } };

test("Zed's settings load in their old and new forms, and an extension is left out with a warning", () => {
  const context_servers = {
    old: { command: { path: 'node', args: ['a.js'], env: { A: 1 } }, settings: {} },
    flat: { source: 'custom', command: 'node', args: ['b.js'], timeout: 5, remote: false },
    web: { url, oauth: { client_id: 'zed' } },
    extension: { source: 'extension', settings: { database_url: 'postgres://db' } },
    off: { command: 'node', enabled: false },
  };
  const config = loadFile('settings.json', { theme: 'One', edits: 1, context_server_timeout: 90, context_servers });
  expect(config.warnings).toEqual([expect.stringContaining('"extension" is left out')]);
  expect(config.servers).toMatchObject([
    { name: 'old', endpoint: { command: 'node', args: ['a.js'], env: { A: '1' } }, timeout: 90_000 },
    { name: 'flat', endpoint: { command: 'node', args: ['b.js'] }, timeout: 5000 },
    { name: 'web', auth: { type: 'oauth', clientId: 'zed' } },
  ]);
});

describe("opencode's file", () => {
  const mcp = {
    local: { type: 'local', command: ['npx', '-y', 'x'], environment: { T: '{env:TOKEN}' }, timeout: 9000 },
    crm: { type: 'remote', url, oauth: false, headers: { Authorization: 'Bearer {env:TOKEN}' }, enabled: true },
    sso: { type: 'remote', url, oauth: { clientId: 'c', scope: 'read write' } },
  };

  test('loads, with its own way to write a variable', () => {
    expect(load('opencode.json', { logLevel: 'DEBUG', server: { port: 1 }, mcp })).toMatchObject({
      local: { endpoint: { command: 'npx', args: ['-y', 'x'], env: { T: 'from-env' } }, timeout: 9000 },
      crm: { ...bearer, auth: undefined },
      sso: { endpoint: { type: 'detect' }, auth: { clientId: 'c', scopes: ['read', 'write'] } },
    });
  });

  test("is not mistaken for another program's that has the same block", () => {
    expect(() => load('a.json', { mcp: { a: { type: 'http', url, timeout: 120 } } })).toThrow('with a unit');
  });

  test.each([
    [{ tools: { crm_delete: false, bash: false, 'local_*': false } }, undefined, ['delete']],
    [{ tools: { 'cr*': false } }, [], []],
    [{ tools: { '*_delete': false } }, undefined, ['*_delete', '_delete', 'delete']],
    [{ tools: { 'crm_*': false, 'crm_get*': true } }, ['get*'], []],
    [{ permission: { '*': 'deny', 'crm_*': 'allow', crm_drop: 'deny' } }, undefined, ['drop']],
  ])('with %j serves %j less %j', (top, enabledTools, disabledTools) => {
    const { crm } = load('opencode.json', { mcp, ...top });
    expect([crm.enabledTools, crm.disabledTools]).toEqual([enabledTools, disabledTools]);
  });
});

describe("Codex's TOML", () => {
  const toml = `model = "x"
[mcp_servers.local]
command = ${JSON.stringify(process.execPath)}
args = [${JSON.stringify(inProject('test/fixtures/launch-report.js'))}]
env_vars = ["TOKEN", "UNSET"]
startup_timeout_sec = 20
tool_timeout_sec = 1.5
[mcp_servers.local.env]
A = "b"
[mcp_servers.local.tools.report]
approval_mode = "approve"

[mcp_servers."the crm"]
url = "${url}"
bearer_token_env_var = "TOKEN"
http_headers = { X-Team = "data" }
env_http_headers = { X-Key = "API_KEY", X-None = "UNSET" }
enabled_tools = ["get", "put"]
disabled_tools = ["put"]
`;

  test('loads', () => {
    const { local, 'the crm': crm } = load('config.toml', toml);
    expect([local.endpoint.env, local.timeout]).toEqual([{ TOKEN: 'from-env', A: 'b' }, 1500]);
    expect(crm.endpoint.headers).toEqual({ authorization: 'Bearer from-env', 'x-team': 'data', 'x-key': 'the-key' });
    expect(crm).toMatchObject({ enabledTools: ['get', 'put'], disabledTools: ['put'] });
  });

  test('starts its server, when saved on Windows', async () => {
    const file = fileNamed('config.toml', `\ufeff${toml.replaceAll('\n', '\r\n')}`);
    const { stdout } = await runCli(['tools', 'local', '--json', '--config', file], { env });
    expect(JSON.parse(JSON.parse(stdout)[0].description).env).toMatchObject({ TOKEN: 'from-env', A: 'b' });
  });

  test.each([
    [
      'enabled_tools = ["get", "put"]',
      'enabled_tools = "get"',
      /:18: mcp_servers.the crm.enabled_tools must be a list/,
    ],
    ['A = "b"', 'A = "unclosed-secret', /:9: not valid TOML(?!.*unclosed-secret)/s],
  ])('has the line of an error', (from, to, message) => {
    expect(() => load('config.toml', toml.replace(from, to))).toThrow(message);
  });
});

test("Continue's list loads", () => {
  const yaml = `name: Mine
version: 1.0.0
schema: v1
rules: [Be brief]
mcpServers:
  - { name: My files, command: npx, args: [x, 007], env: { T: "\${{ secrets.TOKEN }}" }, connectionTimeout: 5000 }
  - name: crm
    type: streamable-http
    url: ${url}
    requestOptions:
      timeout: 30
      headers:
        Authorization: Bearer \${{ secrets.TOKEN }}
  - uses: owner/block
`;
  expect(loadFile('config.yaml', yaml, env).servers).toMatchObject([
    { name: 'My files', endpoint: { args: ['x', '007'], env: { T: 'from-env' } }, timeout: 60_000 },
    { name: 'crm', ...bearer, timeout: 30_000 },
  ]);
  expect(() => load('config.yaml', yaml.replace('url:', 'ulr:'))).toThrow(/:9: mcpServers.1.ulr .*"url"/);
  expect(() => load('config.yaml', yaml.replace('My files', 'crm'))).toThrow('a second server named "crm"');
});

test("LibreChat's file loads, whatever its name", () => {
  const mcpServers = {
    a: {
      url,
      timeout: 30_000,
      initTimeout: 9,
      serverInstructions: true,
      headers: { Authorization: 'Bearer {{TOKEN}}' },
    },
    b: { url, apiKey: { source: 'admin', key: 'k', authorization_type: 'custom', custom_header: 'X-Key' } },
    c: { url, apiKey: { source: 'user', authorization_type: 'bearer' } },
    d: { url, requiresOAuth: true, oauth: { client_id: 'c', authorization_url: `${url}/a`, token_url: `${url}/t` } },
  };
  expect(load('config.yaml', { version: '1.2.1', cache: true, mcpServers })).toMatchObject({
    a: { ...bearer, timeout: 30_000 },
    b: { endpoint: { headers: { 'x-key': 'k' } } },
    c: { auth: { type: 'passthrough', forward: { authorization: 'authorization' } } },
    d: { auth: { type: 'oauth', clientId: 'c', tokenUrl: `${url}/t` } },
  });
});

test("Gemini CLI's variables and lists of servers are followed", () => {
  const mcpServers = {
    a: { httpUrl: url, headers: { Authorization: 'Bearer $TOKEN' } },
    b: { command: 'x', disabled: false },
  };
  expect(loadFile('.gemini/settings.json', { mcp: { excluded: ['b'] }, mcpServers }, env).servers).toMatchObject([
    bearer,
  ]);
});

test('servers with no wrapper load, even under the name of one of our settings', () => {
  const config = loadFile('a.json', { listen: { port: 1 }, redis: { command: 'x', args: [1.5] }, crm: { url } });
  expect(config).toMatchObject({ listen: { port: 1 }, servers: [{ name: 'redis' }, { name: 'crm' }] });
  expect(load('a.json', { name: 'crm', url })).toMatchObject({ crm: { endpoint: { url } } });
  expect(() => load('a.json', { crm: { url }, b: { comand: 'x' } })).toThrow(/:6: b.comand .*"command"/);
});

test.each([
  ['cline_mcp_settings.json', { timeout: 60 }],
  ['.roo/mcp.json', { timeout: 60 }],
  ['.gemini/settings.json', { timeout: 60_000 }],
  ['.kiro/settings/mcp.json', { timeout: 60_000 }],
  ['librechat.yaml', { timeout: 60_000 }],
  ['.mcp.json', { timeout: 60_000 }],
  ['config.json', { timeout: 60, autoApprove: [] }],
  ['config.json', { timeout: 60_000, autoApprove: [] }],
  ['config.json', { timeout: 60_000, trust: true }],
])('in %s, %j is a minute', (name, settings) => {
  const file = { limits: { timeout: '5s' }, mcpServers: { a: { url, ...settings } } };
  expect(load(name, file).a.timeout).toBe(60_000);
});

test.each([{ timeout: 60 }, { timeout: 2000, autoApprove: [] }, { timeout: 60, trust: true }])(
  'in a file of unknown origin, %j needs a unit',
  (settings) => expect(() => one({ url, ...settings })).toThrow('timeout must be a duration with a unit'),
);

test.each([
  [{ serverUrl: url, registry: 'crm' }, { endpoint: { url } }],
  [{ url, headers: { Authorization: 'Bearer ${input:token}' } }, bearer],
  [{ command: 'x', args: ['${input:apiKey}', '${input:api-key}'] }, { endpoint: { args: ['the-key', 'the-key'] } }],
  [{ url, tools: [{ name: 'a', description: 'A' }, { name: 'b', enabled: false }, 'c'] }, { enabledTools: ['a', 'c'] }],
  [{ url, tools: [{ name: 'b', enabled: false }] }, { disabledTools: ['b'] }],
  [{ url, oauth: { clientId: 'c', callbackPort: 8080 } }, { auth: { redirectUri: 'http://localhost:8080/callback' } }],
  [{ url, auth: { CLIENT_ID: 'c', scopes: ['read'] } }, { auth: { type: 'oauth', clientId: 'c', scopes: ['read'] } }],
])('%j is understood in any file', (server, expected) => expect(one(server)).toMatchObject(expected));

test.each([
  [{ url, regsitry: 'crm' }, 'a.regsitry is not a setting'],
  [{ url, includeTools: 'get' }, 'a.includeTools must be a list'],
  [{ url, tools: [{ title: 'A' }] }, 'a.tools holds a tool that has no name'],
  [{ url, enabled: 'no' }, 'a.enabled must be true or false'],
  [{ url, serverUrl: `${url}2` }, 'sets url, as another key here does'],
  [{ url, auth: 'passthrough', oauth: {} }, 'sets auth, as another key here does'],
  [{ command: 'x', sandboxEnabled: true }, 'The gateway has no sandbox'],
  [{ url, headersHelper: './token.sh' }, '${file:<path>}'],
  [{ url, requestOptions: { verifySsl: false } }, 'NODE_EXTRA_CA_CERTS'],
])('%j is refused', (server, message) => expect(() => one(server)).toThrow(message));

test("Goose's extensions load, less those that are part of Goose", () => {
  const shared = { enabled: true, bundled: null, timeout: 300, envs: {}, env_keys: [], available_tools: [] };
  const extensions = {
    developer: { ...shared, type: 'builtin', name: 'developer', bundled: true },
    todo: { enabled: true, type: 'platform', name: 'todo' },
    local: { ...shared, type: 'stdio', cmd: 'node', args: ['a.js'], envs: { A: 1 }, env_keys: ['TOKEN'] },
    crm: {
      ...shared,
      type: 'streamable_http',
      uri: url,
      env_keys: ['TOKEN'],
      headers: { Authorization: 'Bearer ${TOKEN}' },
      available_tools: ['get'],
    },
  };
  const { servers } = loadFile('config.yaml', { GOOSE_MODEL: 'x', extensions }, env);
  expect(servers).toMatchObject([
    { name: 'local', endpoint: { command: 'node', env: { A: '1', TOKEN: 'from-env' } }, timeout: 300_000 },
    { name: 'crm', ...bearer, enabledTools: ['get'] },
  ]);
  expect(servers[0].enabledTools).toBeUndefined();
});

test("Crush's variables are filled in, and a command in their place is refused", () => {
  const crush = (token) => ({ mcp: { a: { type: 'http', url, timeout: 120, headers: { Authorization: token } } } });
  for (const token of ['Bearer $TOKEN', 'Bearer $(echo $TOKEN)'])
    expect(load('crush.json', crush(token)).a).toMatchObject({ ...bearer, timeout: 120_000 });
  expect(() => load('crush.json', crush('$(pass show crm)'))).toThrow('cannot fill in');
});

test("Amp's and JetBrains' files load", () => {
  const headers = { Authorization: 'Bearer ${TOKEN}' };
  expect(load('a.json', { 'amp.mcpServers': { a: { type: 'streamable', url, headers } } }).a).toMatchObject(bearer);
  expect(load('a.json', { servers: { a: { url, requestInit: { headers } } } }).a).toMatchObject(bearer);
  expect(() => one({ url, requestInit: { method: 'PUT' } })).toThrow('requestInit.method cannot be followed');
});

test("another program's key that resembles ours is ignored, and a misspelt setting is not", () => {
  const withTop = (top) => () => load('a.json', { ...top, mcpServers: { a: { url } } });
  expect(withTop({ openai: { model: 'x' }, audio: true, rules: ['a'], storage: { path: 'x' } })).not.toThrow();
  expect(withTop({ audti: { file: 'a.log' } })).toThrow('Did you mean "audit"');
  expect(withTop({ storage: 'memory' })).toThrow('Did you mean "store"');
  expect(withTop({ caller: 1 })).toThrow('Did you mean "callers"');
});
