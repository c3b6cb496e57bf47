// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs name variables in this way
import { mkdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { freePort, inProject, runCli, spawnCli, startGateway, until, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';

const command = process.execPath;
const script = inProject('test/fixtures/launch-report.js');
const child = (args = [], more = {}) => ({ command, args: [script, ...args], ...more });

let upstream;

beforeAll(async () => {
  upstream = await startHttpUpstream({ tools: { get: READ_ONLY, put: {} } });
});

function fileNamed(name, content, folder = realpathSync(scratchFolder())) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  return writeConfig(content, join(folder, name));
}

/** The tools that a config yields, and how its child was launched. */
async function load(file, env, ...flags) {
  const run = await runCli(['tools', '--json', '--config', file, ...flags], { env });
  expect(run.code, run.stderr).toBe(0);
  const tools = JSON.parse(run.stdout);
  const report = tools.find(({ name }) => name === 'report');
  return { names: tools.map(({ server, name }) => `${server}/${name}`), ...JSON.parse(report?.description ?? '{}') };
}

test("Claude Desktop's file loads, and a child's own variables are left for it to fill in", async () => {
  const mcpServers = {
    local: child(['--header', 'Authorization:${AUTH}'], { env: { AUTH: 'Bearer t' }, autoApprove: ['report'] }),
    off: { command: '${UNSET}', disabled: true },
  };
  const file = fileNamed('claude_desktop_config.json', { globalShortcut: '', preferences: { a: 1 }, mcpServers });
  expect(await load(file)).toMatchObject({
    names: ['local/report'],
    args: ['--header', 'Authorization:${AUTH}'],
    env: { AUTH: 'Bearer t' },
  });
});

test("Cursor's file loads", async () => {
  const mcpServers = {
    local: child(['${workspaceFolder}${/}a']),
    remote: { url: upstream.url, headers: { 'X-Team': '${env:TEAM}' } },
  };
  const file = fileNamed('.cursor/mcp.json', { mcpServers });
  expect((await load(file, { TEAM: 'data' })).args).toEqual([join(file, '../../a')]);
  expect(upstream.requests.at(-1).headers['x-team']).toBe('data');
});

test("VS Code's mcp.json loads, with its envFile", async () => {
  const env = { PORT: 8080, B: 'own', NONE: null };
  const local = child([], { type: 'stdio', envFile: '${workspaceFolder}/.env', env, cwd: '${workspaceFolder}' });
  const file = fileNamed('.vscode/mcp.json', {
    inputs: [],
    servers: { local, web: { type: 'http', url: upstream.url } },
  });
  const workspace = join(file, '../..');
  fileNamed('.env', '\ufeffA="a b"\r\n# note\r\nB=file\r\n', workspace);
  expect(await load(file)).toMatchObject({
    names: ['local/report', 'web/get', 'web/put'],
    env: { A: 'a b', B: 'own', PORT: '8080' },
    cwd: workspace,
  });
});

test("the spellings of mcpo and others load, also inside VS Code's settings", async () => {
  const { url } = upstream;
  const servers = {
    a: { type: 'streamable_http', url, disabledTools: ['put'] },
    b: { type: 'streamableHttp', serverUrl: url, disabled_tools: ['g*'] },
    c: child([], { type: 'local', tools: ['*'] }),
  };
  const file = fileNamed('settings.json', { 'editor.tabSize': 2, mcp: { servers } });
  expect((await load(file)).names).toEqual(['a/get', 'b/put', 'c/report']);
});

test("mcpo's client_header_forwarding forwards the named headers", async () => {
  const forwarding = { enabled: true, whitelist: ['X-User'] };
  const gateway = await startGateway({
    config: { mcpServers: { a: { url: upstream.url, client_header_forwarding: forwarding } } },
  });
  await gateway.post('/a/put', {}, { 'x-user': 'ada', 'x-other': 'no' });
  expect(upstream.calls.at(-1).headers['x-user']).toBe('ada');
  expect(upstream.calls.at(-1).headers).not.toHaveProperty('x-other');
});

test('JSON may have a BOM, CRLF, comments and trailing commas', async () => {
  const lines = [
    '\ufeff// mine',
    '{ "//": "one", "//": "two", "mcpServers": { /* first */',
    `  "local": { "command": ${JSON.stringify(command)}, "args": [${JSON.stringify(script)}, "a//b", 1.10,], },`,
    '}, }',
  ];
  expect((await load(fileNamed('a.json', lines.join('\r\n')))).args).toEqual(['a//b', '1.10']);
});

test('YAML keeps the spelling of unquoted text, and takes anchors', async () => {
  const lines = [
    '\ufeff---',
    `x-base: &base { command: ${JSON.stringify(command)} }`,
    'mcpServers:',
    '  local:',
    '    <<: *base # shared',
    `    args: [${JSON.stringify(script)}, 007, 1.10, no]`,
    '    env: { ID: 9007199254740993, DEBUG: True }',
  ];
  expect(await load(fileNamed('a.yaml', lines.join('\r\n')))).toMatchObject({
    args: ['007', '1.10', 'no'],
    env: { ID: '9007199254740993', DEBUG: 'True' },
  });
});

test('variables are expanded once, from the environment, --env-path and --env', async () => {
  const args = ['${A}', '${env:B}', '${C}', '${UNSET:-x:y}', '${EMPTY:-d}', '<${EMPTY}>', '$${A}', '$A'];
  const flags = ['--env-path', fileNamed('.env', 'B=file\nC=file'), '--env', 'C=flag'];
  const launch = await load(writeConfig({ mcpServers: { a: child(args) } }), { A: '"${B}$&', EMPTY: '' }, ...flags);
  expect(launch.args).toEqual(['"${B}$&', 'file', 'flag', 'x:y', 'd', '<>', '${A}', '$A']);
  expect(launch.env).not.toHaveProperty('A');
  expect(launch.env).not.toHaveProperty('B');
});

test('a flag beats the environment, which beats the file', async () => {
  const config = writeConfig({ callers: { keys: { 'api-key': { key: 'file', admin: true } } }, mcpServers: {} });
  const accepted = async (flags, env) => {
    const port = await freePort();
    spawnCli(flags, { env: { MCP_REST_CONFIG: config, MCP_REST_PORT: String(port), ...env } });
    const ask = (key) => fetch(`http://127.0.0.1:${port}/-/status`, { headers: { 'x-api-key': key } });
    await until(() => ask('').catch(() => {}));
    const keys = ['file', 'env', 'flag'];
    const answers = await Promise.all(keys.map(ask));
    return keys.filter((_, index) => answers[index].ok);
  };
  const env = { MCP_REST_API_KEY: 'env' };
  expect(await Promise.all([accepted([]), accepted([], env), accepted(['--api-key', 'flag'], env)])).toEqual([
    ['file'],
    ['env'],
    ['flag'],
  ]);
});
