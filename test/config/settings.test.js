import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { libraryConfig } from '../../dist/config/load.js';
import { toolConfig } from '../../dist/config/tool.js';
import { scratchFolder } from '../support/cleanup.js';
import { inProject, runCli } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { fileNamed, loadFile, serversOf } from './load.js';

const url = 'https://crm.example.com/mcp';

describe('the defaults', () => {
  const minimal = () => ({ callers: { keys: { a: { key: 'k' } } }, mcpServers: { a: { url, auth: 'oauth' } } });
  const resolved = libraryConfig(minimal(), {});
  /** For each table: where its settings are written, and where they are in a resolved config. */
  const BLOCKS = {
    'Top level': [(file) => file, resolved],
    listen: [(file) => Object.assign(file, { listen: {} }).listen, resolved.listen],
    limits: [(file) => Object.assign(file, { limits: {} }).limits, resolved.limits],
    callers: [(file) => file.callers, resolved.callers],
    'callers.keys.\\<name>': [(file) => file.callers.keys.a, resolved.callers.keys.a],
    'mcpServers.\\<name>': [(file) => file.mcpServers.a, resolved.servers[0]],
  };
  const sections = readFileSync(inProject('docs/config.md'), 'utf8').split(/^## /m);

  test.each(Object.keys(BLOCKS))('that the manual gives under %s are those of a minimal config', (title) => {
    const [blockOf, values] = BLOCKS[title];
    const rows = [
      ...sections.find((text) => text.startsWith(`${title}\n`)).matchAll(/^\| `(\w+)` \| `?(.*?)`? \| (.*) \|$/gm),
    ];
    expect(rows.length).toBeGreaterThan(2);
    for (const [, name, shown, meaning] of rows) {
      if (shown === 'required' || /by default/i.test(meaning)) continue;
      if (shown === '') {
        expect(typeof values[name], name).toMatch(/undefined|object/);
        continue;
      }
      const file = minimal();
      blockOf(file)[name] = shown;
      expect(libraryConfig(file, {}), name).toEqual(resolved);
    }
  });

  test('of the schema for editors are there for numbers and flags too', () => {
    const { listen, limits, mcpServers } = JSON.parse(readFileSync(inProject('config/schema.json'), 'utf8')).properties;
    expect(listen.properties.port.default).toBe(resolved.listen.port);
    expect(limits.properties.queue.default).toBe(resolved.limits.queue);
    expect(mcpServers.additionalProperties.properties.validateInput.default).toBe(true);
  });

  test('of the cache and the buffers are shares of limits.memory', () => {
    const { limits } = libraryConfig({ store: 'memory', limits: { memory: '128MiB' }, mcpServers: {} }, {});
    expect(limits.cacheSize + limits.recordsSize + limits.unsentSize).toBeLessThan(limits.memory * 0.6);
  });
});

test("a tool's settings build on its server's", () => {
  const [down, failed] = [{ pointer: '/down' }, { pointer: '/ok', equals: false }];
  const tools = { own: { cost: 2, result: 'default', errorWhen: failed }, off: { errorWhen: false } };
  const [server] = libraryConfig({
    mcpServers: { a: { url, cost: '0.5', result: 'data', errorWhen: down, tools } },
  }).servers;
  expect(toolConfig(server, 'constructor')).toMatchObject({ cost: 0.5, result: 'data', errorWhen: { rules: [down] } });
  expect(toolConfig(server, 'own')).toMatchObject({
    cost: 2,
    result: 'default',
    errorWhen: { builtIn: true, rules: [{ pointer: '/ok', equals: 'false' }, down] },
  });
  expect(toolConfig(server, 'off').errorWhen).toEqual({ builtIn: false, rules: [] });
});

test.each(['a.json', 'a.yaml'])('in %s, a fixed argument keeps every digit', (name) => {
  const tool =
    '{"fixed": {"id": 9007199254740993, "at": [0.12345678901234567891], "key": 7, "none": null}, "outputSchema": {"maximum": 9007199254740991}}';
  const config = loadFile(
    name,
    `{"openapi": {"version": 1.10}, "mcpServers": {"a": {"url": "${url}", "tools": {"t": ${tool}}}}}`,
  );
  expect(config.openapi.version).toBe('1.10');
  expect(config.servers[0].tools.t).toEqual({
    fixed: { id: '9007199254740993', at: '[0.12345678901234567891]', key: '7', none: 'null' },
    outputSchema: { maximum: 9007199254740991 },
  });
});

test.each([
  [{ result: { pick: 'customer' } }, 'result.pick must be a JSON pointer'],
  [{ result: { pick: '/a', rows: true } }, 'takes either pick or rows'],
  [{ result: 'rows' }, 'result must be "data"'],
  [{ errorWhen: { equals: 1 } }, 'errorWhen.pointer is required'],
  [{ errorWhen: { pointer: '/a', equal: 1 } }, 'Did you mean "equals"'],
  [{ tools: { t: { paging: true } } }, 'paging must be false or an object'],
  [{ cost: -1 }, 'cost must be a number of 0 or more'],
  [{ protocolVersion: '2025' }, 'must be one of 2026-07-28'],
  [{ auth: { type: 'token_exchange', clientId: 'c', clientSecret: 's' } }, 'needs callers.jwt'],
  [{ auth: { type: 'oauth', authorizationParams: { state: 'x' } } }, 'is set by the login itself'],
])('%j is refused', (settings, message) => {
  expect(() => libraryConfig({ mcpServers: { a: { url, ...settings } } })).toThrow(message);
});

describe('secrets', () => {
  const secretsOf = (server) => libraryConfig({ mcpServers: { a: server } }, {}).servers[0].secrets;

  test.each([
    [{ command: 'npx', args: ['mcp-remote', `${url}?apiKey=sesame&team=data`] }],
    [{ command: 'npx', args: ['--header', 'Authorization: Bearer sesame'] }],
    [{ command: 'npx', args: ['--header=X-Api-Key:sesame'] }],
    [{ command: 'npx', args: ['--config', '{"db": {"password": "sesame"}, "team": "data"}'] }],
    [{ command: 'docker', args: ['run', '-e', 'TOKEN=sesame', '-e', 'TEAM=data'] }],
    [{ command: 'sh', args: ['-c', 'server --token sesame --team data'] }],
    [{ command: 'x', env: { HEADERS: '{"Authorization": "Bearer sesame"}' } }],
    [{ command: 'x', env: { DB: 'Server=db;Password=sesame;Database=data' } }],
    [{ command: 'x', env: { DB: 'jdbc:sqlserver://db:1433;password=sesame;database=data' } }],
    [{ command: 'x', env: { DB: 'postgres://ada:sesame@db/data' } }],
    [{ url, headers: { Cookie: 'team=data; session_token=sesame' } }],
    [{ url, tools: { t: { fixed: { api_key: 'sesame', project_key: 'data' } } } }],
    [{ url, auth: { type: 'passthrough', discoveryHeaders: { Authorization: 'Bearer sesame' } } }],
  ])('are found inside %j', (server) => {
    expect(secretsOf(server)).toContain('sesame');
    expect(secretsOf(server)).not.toContain('data');
  });

  test("are a server's own, so another server does not change its config", () => {
    const a = { command: 'x', args: ['${A_TOKEN}'] };
    const env = { A_TOKEN: 'secret-of-a', B_TOKEN: 'secret-of-b' };
    const before = serversOf(libraryConfig({ mcpServers: { a } }, env));
    const after = serversOf(libraryConfig({ mcpServers: { a, b: { command: 'x', args: ['${B_TOKEN}'] } } }, env));
    expect(after.a).toEqual(before.a);
    expect([after.a.secrets, after.b.secrets]).toEqual([['secret-of-a'], ['secret-of-b']]);
  });

  test('come from a file without its line break, and an empty or missing file is an error', () => {
    const file = fileNamed('token', '\ufeffsesame\r\n');
    const server = (path) => ({ mcpServers: { a: { command: 'x', args: [`\${file:${path}}`] } } });
    expect(libraryConfig(server(file))).toMatchObject({
      secretFiles: [file],
      servers: [{ endpoint: { args: ['sesame'] }, secrets: ['sesame'] }],
    });
    expect(() => libraryConfig(server(fileNamed('token', '\n')))).toThrow('which is empty');
    expect(() => libraryConfig(server(`${file}2`))).toThrow(/args.0 uses \$\{file:.*ENOENT/);
  });
});

test('a replay needs no secret, and lets nobody in with a key that is missing', () => {
  const file = {
    replay: 'recordings',
    redis: '${REDIS}',
    callers: { keys: { a: { key: '${KEY}' } } },
    mcpServers: {
      web: { url: '${URL}', auth: { type: 'client_credentials', clientId: 'c', clientSecret: '${file:none}' } },
      local: { command: 'x', args: ['${TOKEN}'], envFile: 'none.env', tools: { t: { fixed: { token: '${TOKEN}' } } } },
    },
  };
  const [first, second] = [libraryConfig(file, {}), libraryConfig(file, {})];
  expect(first).toMatchObject({ store: 'memory', servers: [{ auth: undefined }, { recording: { mode: 'replay' } }] });
  expect(first.callers.keys.a.key).not.toBe(second.callers.keys.a.key);
  file.mcpServers.web.timeout = '${TIMEOUT}';
  expect(() => libraryConfig(file, {})).toThrow('TIMEOUT');
});

test('a recording replays with no config', async () => {
  const upstream = await startHttpUpstream({ tools: { echo: {} } });
  const folder = scratchFolder();
  const call = ['call', 'my crm', 'echo', '{"a":1}'];
  await runCli([...call, '--record', folder, '--config', fileNamed('a.json', { 'my crm': { url: upstream.url } })]);
  const { stdout } = await runCli([...call, '--replay', folder]);
  expect([JSON.parse(stdout), upstream.calls.length]).toEqual([{ a: 1 }, 1]);
});

test("the library leaves its object alone, and prefers it to the store's variables", () => {
  const written = { mcpServers: { a: { url, auth: 'passthrough', headers: { authorization: 'list' } } } };
  const copy = structuredClone(written);
  const env = { MCP_REST_REDIS_URL: 'redis://127.0.0.1', MCP_REST_API_KEY: 'key' };
  expect(libraryConfig(written, env)).toMatchObject({ store: 'redis', soleServer: false, callers: undefined });
  expect(libraryConfig({ ...written, store: 'memory' }, env).store).toBe('memory');
  expect([written, Object.isFrozen(written.mcpServers.a.headers)]).toEqual([copy, false]);
});

test("Kubernetes' MCP_REST_PORT for a Service is not taken for a port, and another wrong one is refused", async () => {
  const config = { mcpServers: {} };
  const check = (MCP_REST_PORT) =>
    runCli(['check', '--config', fileNamed('a.json', config)], { env: { MCP_REST_PORT } });
  const [service, wrong] = await Promise.all([check('tcp://10.96.0.7:80'), check('eighty')]);
  expect([service.code, wrong.code]).toEqual([0, 2]);
});
