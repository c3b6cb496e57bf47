import { beforeAll, expect, test } from 'vitest';
import { startGateway, until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { as, batchLines, configFor, keysFor, refusing, startVendor } from '../support/vendor.js';

let vendor, gateway;
beforeAll(async () => {
  vendor = await startVendor();
  gateway = await startGateway({ config: configFor(vendor, { v: {} }) });
});

async function batch(rows, headers) {
  const body = rows.map((row) => JSON.stringify({ server: 'v', tool: 'read', ...row })).join('\n');
  return batchLines((await gateway.post('/-/batch', body, headers)).text);
}

test("a read waits out a proxy's 502 and 503, and a write that may have run is not sent again", async () => {
  const read = vendor
    .topic()
    .next(refusing(502))
    .next(refusing(503, { 'retry-after': '0' }));
  const write = vendor.topic().next(refusing(502));
  const { rows } = await batch([{ arguments: read.args }, { tool: 'write', arguments: write.args }]);
  expect(rows.map(({ body }) => body)).toMatchObject([{ run: 3 }, { status: 502, outcome: 'unknown' }]);
  expect(write.calls).toHaveLength(1);
});

test('no row fails when the vendor is away for a moment, and no write runs twice', async () => {
  vendor.calls.length = 0;
  const numbered = (tool, count) => Array.from({ length: count }, (_, n) => ({ tool, arguments: { n } }));
  const reads = batch(numbered('read', 400));
  await until(() => vendor.calls.length > 0);
  await vendor.close();
  await until(async () => (await gateway.post('/v/write')).body.outcome === 'not-run');
  const writes = batch(numbered('write', 40));
  await until(async () => (await gateway.get('/-/status')).body.servers[0].state === 'down');
  const back = await startHttpUpstream({ tools: vendor.tools, port: vendor.port });
  expect([(await reads).summary.failed, (await writes).summary.failed]).toEqual([0, 0]);
  expect(back.calls.filter(({ params }) => params.name === 'write')).toHaveLength(40);
});

test('once a session that held state is lost, no row of the batch runs in the one that replaces it', async () => {
  const remote = await startHttpUpstream({ tools: { use_cluster: {}, remove: {} }, sessions: true });
  const rest = { ...keysFor({ ann: {}, bob: {} }), limits: { sessions: 1 } };
  const own = await startGateway({ config: configFor(remote, { v: {} }, rest) });
  // The pool has room for one session, so the second evicts the first.
  for (const name of ['ann', 'bob']) await own.post('/v/use_cluster', {}, as(name));
  const { rows } = batchLines(
    (await own.post('/-/batch', '{"server":"v","tool":"remove"}\n'.repeat(40), as('ann'))).text,
  );
  expect(rows.map(({ body }) => body.code)).toEqual(Array(40).fill('session-lost'));
  expect(remote.calls.map(({ params }) => params.name)).toEqual(['use_cluster', 'use_cluster']);
});
