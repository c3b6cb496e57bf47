import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { inProject, runCli, startGateway, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { string, taking } from '../support/schemas.js';

const get = { ...READ_ONLY, description: 'Gets \u001b[2Jone. At length.', inputSchema: taking(string) };

let url;
let config;

beforeAll(async () => {
  ({ url } = await startHttpUpstream({ tools: { put: {}, get } }));
  const broken = { command: process.execPath, args: ['-e', 'process.exit(3)'] };
  config = writeConfig({ mcpServers: { shop: { url, cache: { ttl: '5m' } }, broken } });
});

test('tools prints a table in which text from the server cannot steer the terminal', async () => {
  const { code, stdout } = await runCli(['tools', 'shop', '--config', config]);
  expect(code).toBe(0);
  expect(stdout.split('\n').map((line) => line.split(/ {2,}/))).toEqual([
    ['SERVER', 'TOOL', 'METHODS', 'CACHE', 'PAGING', 'DESCRIPTION'],
    ['shop', 'get', 'GET, POST', '5m', '-', 'Gets \\u001b[2Jone.'],
    ['shop', 'put', 'POST', '-', '-'],
    [''],
  ]);
});

test('tools --json prints whole definitions, and takes a URL after --', async () => {
  const { stdout } = await runCli(['tools', '--json', '--', url]);
  expect(JSON.parse(stdout)).toMatchObject([{ name: 'get', ...get, readOnly: true }, { name: 'put' }]);
});

test.each(['tools', 'openapi'])('%s prints nothing when a server is missing from the list', async (subcommand) => {
  const run = await runCli([subcommand, '--config', config]);
  expect(run).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('broken') });
});

test('check reports each server, and fails if one is down', async () => {
  const { code, stdout } = await runCli(['check', '--config', config]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/^shop: up, 2 tools .*cached: get \(5m\)\nbroken: /);
  expect((await runCli(['check', url])).code).toBe(0);
});

test('check fails for a TTL that covers no tool', async () => {
  const run = await runCli(['check', '--cache-ttl', '1m', '--cache-tools', 'none_*', url]);
  expect(run).toMatchObject({ code: 1, stderr: expect.stringContaining('covers no tool') });
});

test('openapi prints the document that the gateway serves', async () => {
  const [gateway, run] = await Promise.all([
    startGateway({ args: ['--config', config] }),
    runCli(['openapi', 'shop', '--config', config]),
  ]);
  expect(JSON.parse(run.stdout)).toEqual((await gateway.get('/shop/openapi.json')).body);
});

test('--help and --version go to stdout', async () => {
  const { version } = JSON.parse(readFileSync(inProject('package.json'), 'utf8'));
  expect(await runCli(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n`, stderr: '' });
  expect(await runCli(['openapi', '--help'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/mcp-rest openapi.*--cache-ttl <time>.*MCP_REST_CONFIG.*Exit codes/s),
    stderr: '',
  });
});

test.each([
  ['', 'Name a server'],
  ['tool', 'Did you mean "tools"'],
  ['--prot 1', 'Did you mean "--port"'],
  ['--hot-reload', 'always reloaded'],
  ['--json -- x', 'belongs to "mcp-rest tools"'],
  ['--config a.json -- x', 'Give one of'],
  ['--config missing.json', 'Cannot read the config file'],
  ['--port http -- x', '--port must be a whole number'],
  ['--cache-ttl 300 -- x', '--cache-ttl must be a duration with a unit'],
  ['--cache-tools a -- x', '--cache-tools needs --cache-ttl'],
  ['--header nameless http://127.0.0.1/', '--header takes'],
])('"mcp-rest %s" is wrong usage', async (line, advice) => {
  const run = await runCli(line.split(' ').filter(Boolean));
  expect(run).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(advice) });
});

test('a server that the config lacks is wrong usage', async () => {
  const run = await runCli(['tools', 'shpo', '--config', config]);
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean "shop"') });
});
