import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { layOut } from '../../dist/recording/lay-out.js';
import { scratchFolder } from '../support/cleanup.js';
import { bearer, tokenOf } from '../support/credentials.js';
import { runCli, startGateway, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { problem } from '../support/links.js';
import { refusing, toolError } from '../support/vendor.js';

const LONG = '9007199254740993';
const [KEY, TOKEN] = ['key-of-the-gateway-1', 'token-of-the-caller-1'];
const TRAFFIC = [
  ['get_row', `{"id":${LONG},"a":1}`],
  ['get_row', '{"id":2}'],
  ...['count', 'count', 'add', 'count', 'fail', 'throttle', 'crash', '..%2Fodd%20name'].map((tool) => [tool, '{}']),
  ['get_pages/rows', '{}'],
];
let config, folder, again, live, count;

const filesOf = (root) =>
  Object.fromEntries(
    readdirSync(root, { recursive: true })
      .filter((name) => name.endsWith('.json'))
      .map((name) => [name, readFileSync(join(root, name), 'utf8')]),
  );

async function play(gateway, headers) {
  const replies = [];
  for (const [path, args] of TRAFFIC) {
    const { status, text } = await gateway.post(`/crm/${path}`, args, headers);
    replies.push([path, status, text.replace(/"requestId":"[^"]*"/, '')]);
  }
  return replies;
}

async function record(into, env) {
  count = 0;
  const gateway = await startGateway({ config, args: ['--record', into], env: { KEY, ...env } });
  const replies = await play(gateway, bearer(TOKEN));
  await gateway.post('/crm/whoami', { key: KEY }, bearer(TOKEN));
  await gateway.post('/crm/whoami', { url: `/a?key=${KEY}&page=1` }, bearer(TOKEN));
  await gateway.stop();
  return replies;
}

beforeAll(async () => {
  const pages = { first: { rows: [{ id: 1 }], next_cursor: 'b' }, b: { rows: [{ id: 2 }], next_cursor: null } };
  const idOf = ({ raw }) => /"arguments":.*?"id":(\d+)/.exec(raw)[1];
  const tools = {
    get_row: { ...READ_ONLY, run: (_, call) => `{"structuredContent":{"z":${idOf(call)},"a":[1.0,{}]}}` },
    get_pages: {
      ...READ_ONLY,
      inputSchema: { type: 'object', properties: { cursor: { type: 'string' } } },
      run: ({ cursor = 'first' }) => textResult(pages[cursor]),
    },
    count: { run: () => textResult({ count }) },
    add: { run: () => textResult({ count: ++count }) },
    fail: { run: toolError },
    throttle: { run: (_, call) => refusing(429, { 'retry-after': '0' })(call) },
    crash: { run: (_, { reply }) => reply('error', { code: -32603, message: 'It broke.' }) },
    whoami: { run: (_, call) => textResult(`${tokenOf(call)} with ${call.headers['x-key']}`) },
    '../odd name': {},
  };
  const vendor = await startHttpUpstream({ tools, sessions: true });
  const crm = { url: vendor.url, auth: 'passthrough', tools: { get_row: { cache: { ttl: '1h' } } } };
  config = { mcpServers: { crm: { ...crm, headers: { 'x-key': `\${KEY}` } } } };
  // The second recording shares the first one's store, whose entries must not leave gaps in it.
  const state = { MCP_REST_STATE_DIR: scratchFolder() };
  [folder, again] = [scratchFolder(), scratchFolder()];
  live = await record(folder, state);
  await record(again, state);
  await vendor.close();
});

test('the same traffic gives the same readable files, which hold no credential', () => {
  const files = filesOf(folder);
  expect(filesOf(again)).toEqual(files);
  const all = Object.values(files).join('');
  expect([all.includes(KEY), all.includes(TOKEN)]).toEqual([false, false]);
  expect(all).toContain(`"arguments": {\n    "a": 1,\n    "id": ${LONG}\n  }`);
});

test('a replay gives every result, error and page in order, with no vendor and no credential', async () => {
  const gateway = await startGateway({ config, args: ['--replay', folder] });
  expect(await play(gateway)).toEqual(live);
  expect(live.map(([, status]) => status)).toEqual([200, 200, 200, 200, 200, 200, 422, 429, 502, 200, 200]);
  expect((await gateway.post('/crm/count')).body).toEqual({ count: 1 });
  expect((await gateway.post('/crm/whoami', { key: 'any' })).body).toBe('[redacted] with [redacted]');
  const statusFor = async (url) => (await gateway.post('/crm/whoami', { url })).status;
  expect(await Promise.all(['/a?key=x&page=1', '/a?key=x&page=2', '/b?key=x&page=1'].map(statusFor))).toEqual([
    200, 501, 501,
  ]);

  const missing = await gateway.post('/crm/get_row', '{"a":1,"id":9007199254740992}');
  expect(missing).toMatchObject(problem(501, 'not-recorded', 'not-run'));
  expect(missing.body.detail).toContain(`The nearest has {"a":1,"id":${LONG}}`);
});

test('a file saved by an editor is read, and one that is broken or missing is named', async () => {
  const edited = scratchFolder();
  cpSync(folder, edited, { recursive: true });
  const [name, text] = Object.entries(filesOf(edited)).find(([path]) => path.includes('count'));
  const call = (from) => runCli(['call', 'crm', 'count', '--replay', from, '--config', writeConfig(config)]);
  writeFileSync(join(edited, name), `\ufeff${text.replaceAll('\n', '\r\n')}`);
  expect(JSON.parse((await call(edited)).stdout)).toEqual({ count: 0 });
  writeFileSync(join(edited, name), text.slice(0, -10));
  expect((await call(edited)).stderr).toContain(`${name} cannot be read`);
  expect((await call(scratchFolder())).stderr).toContain('tools.json cannot be read');
});

test('any JSON is laid out as JSON.stringify would, and back', () => {
  const laysOut = (value) => {
    const [compact, indented] = [JSON.stringify(value), JSON.stringify(value, undefined, 2)];
    expect([layOut(compact, '  '), layOut(indented, '')]).toEqual([indented, compact]);
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'binary' }), laysOut), { seed: 5, numRuns: 300 });
});
