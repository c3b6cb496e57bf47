import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { CLI, runCli, startGateway } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { findProgram } from '../support/programs.js';
import { as, keysFor, STORES, startSite } from '../support/vendor.js';

const servers = { v: { cache: { ttl: '1h' }, cost: 0.1, tools: { write: { cost: 2 } } } };
const config = keysFor({ ann: {}, bob: {}, root: { admin: true } });
const ANN_READ = { caller: 'key:ann', server: 'v', tool: 'read', calls: 4, upstreamCalls: 3, cost: 0.3, saved: 0.1 };
const BOB_READ = { caller: 'key:bob', server: 'v', tool: 'read', calls: 1, upstreamCalls: 0, cost: 0, saved: 0.1 };
const BOB_WRITE = { caller: 'key:bob', server: 'v', tool: 'write', calls: 2, upstreamCalls: 1, cost: 2, saved: 2 };

async function startUsedSite(store) {
  const site = await startSite(store, servers, { config });
  const { gateway, replica } = site;
  for (const row of [1, 2, 3, 1]) await gateway.post('/v/read', { row }, as('ann'));
  await replica.post('/v/read', { row: 1 }, as('bob'));
  for (const to of [gateway, replica]) await to.post('/v/write', {}, { ...as('bob'), 'idempotency-key': 'k' });
  await gateway.post('/v/no-such-tool', {}, as('ann'));
  return site;
}

test.each(STORES.filter((store) => store !== 'disk'))('usage on %s is summed over the gateways', async (store) => {
  const { gateway } = await startUsedSite(store);
  await expect
    .poll(async () => (await gateway.get('/-/usage', as('root'))).body, { timeout: 10_000 })
    .toEqual([ANN_READ, BOB_READ, BOB_WRITE]);
});

describe('usage on disk', () => {
  let gateway, env;
  beforeAll(async () => {
    const site = await startUsedSite('disk');
    ({ gateway, env } = site);
    await site.replica.stop();
  });
  const report = (query, name = 'root', more = {}) => gateway.get(`/-/usage?${query}`, { ...as(name), ...more });

  test('includes a gateway that has stopped. An admin sees all of it, and a caller its own', async () => {
    expect((await report('')).body).toEqual([ANN_READ, BOB_READ, BOB_WRITE]);
    expect((await report('', 'ann')).body).toEqual([ANN_READ]);
    expect((await gateway.get('/-/usage')).status).toBe(401);
  });

  test('is grouped and bounded by day', async () => {
    const [{ day }] = (await report('by=day')).body;
    expect(Date.now() - Date.parse(day)).toBeLessThan(86_500_000);
    expect((await report(`by=server&from=${day}`)).body).toEqual([
      { server: 'v', calls: 7, upstreamCalls: 4, cost: 2.3, saved: 2.2 },
    ]);
    expect([(await report('to=2001-01-01')).body, (await report('from=2999-01-01')).body]).toEqual([[], []]);
  });

  test('comes as CSV', async () => {
    const csv = 'tool,calls,upstreamCalls,cost,saved\nread,5,3,0.3,0.2\nwrite,2,1,2,2\n';
    expect((await report('by=tool', 'root', { accept: 'text/csv' })).text).toBe(csv);
    expect((await report('by=tool&format=csv')).text).toBe(csv);
  });

  test.each([
    ['by=tools', '"tool"'],
    ['caller=ann', 'no parameter'],
    ['from=2027-02-30', 'YYYY-MM-DD'],
    ['from=2027-01-02&to=2027-01-01', 'is after'],
  ])('refuses ?%s', async (query, cause) => {
    expect((await report(query)).body).toMatchObject({ status: 400, detail: expect.stringContaining(cause) });
  });

  test('is printed by the command, from the store or through the gateway', async () => {
    await report('');
    const usage = (...flags) => runCli(['usage', ...flags], { env });
    const [table, json, none] = await Promise.all([
      usage('--by', 'tool'),
      usage('--format', 'json', '--gateway', gateway.url, '--api-key', as('ann', 'key').key),
      usage('--store', 'memory'),
    ]);
    expect(table.stdout.split('\n').slice(0, 2)).toEqual([
      'TOOL   CALLS  UPSTREAM CALLS  COST  SAVED',
      'read   5      3               0.3   0.2',
    ]);
    expect(JSON.parse(json.stdout)).toEqual([ANN_READ]);
    expect([none.code, none.stderr]).toEqual([2, expect.stringContaining('--gateway')]);
  });

  test.each(['usage', 'purge'])('%s prints what the gateway refuses as a sentence, as pull does', async (name) => {
    const { code, stderr } = await runCli([name, '--gateway', gateway.url]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^mcp-rest: 401 unauthenticated: The gateway needs/)]);
  });
});

const script = process.platform === 'linux' && findProgram('script');

test.skipIf(!script)("on a terminal, CSV shows the control characters in a tool's name as text", async () => {
  const upstream = await startHttpUpstream({ tools: { 'wipe\u001b[2J': {} } });
  const gateway = await startGateway({ args: [upstream.url] });
  await gateway.post('/wipe%1B%5B2J');
  const env = { PATH: process.env.PATH, NODE: process.execPath, CLI, URL: gateway.url };
  const command = '"$NODE" "$CLI" usage --gateway "$URL" --by tool --format csv';
  const terminal = spawn(script, ['-qec', command, '/dev/null'], { env });
  expect(await text(terminal.stdout)).toBe('tool,calls,upstreamCalls,cost,saved\r\nwipe\\u001b[2J,1,1,0,0\r\n');
});
