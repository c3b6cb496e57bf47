import { beforeAll, describe, expect, test } from 'vitest';
import { MINUTE, movableClock } from '../support/probes.js';
import { ASYNC, as, gist, jobAt, keysFor, refusing, STORES, startSite } from '../support/vendor.js';

const servers = {
  daily: { rateLimit: '2/1d', cache: { ttl: '1h' } },
  both: { rateLimit: '3/1h', tools: { read: { rateLimit: '1/1h' } } },
  open: { cache: { ttl: '1h' } },
  touchy: { auth: 'passthrough' },
  narrow: { concurrency: 1 },
};
const config = { ...keysFor({ ann: {}, thrifty: { rateLimit: '2/1h' } }), limits: { queue: 1 } };
const LIMITED = '429 rate-limited not-run';

describe.each(STORES)('spend limits on %s', (store) => {
  let clock, vendor, gateway, replica;
  let turn = 0;
  const call = (path, args, headers) => (turn++ % 2 ? gateway : replica).post(path, args, { ...as('ann'), ...headers });
  beforeAll(async () => {
    clock = movableClock();
    ({ vendor, gateway, replica } = await startSite(store, servers, { config, ...clock.options }));
  });

  test("a server's budget counts only calls that reach it", async () => {
    const [first, second, third] = [vendor.topic(), vendor.topic(), vendor.topic()];
    for (let repeats = 0; repeats < 4; repeats++) await call('/daily/read', first.args);
    await call('/daily/read', '[]');
    expect(gist(await call('/daily/read', second.args))).toBe('fwd=miss 1');
    const refused = await call('/daily/read', third.args);
    expect([gist(refused), third.calls.length]).toEqual([LIMITED, 0]);
    expect(refused.headers['retry-after'] / 3600).toBeCloseTo(24, 1);
    expect(gist(await call('/daily/read', first.args))).toBe('hit 1');
  });

  test("a call that its tool's limit refuses costs the server nothing", async () => {
    const statuses = [];
    for (const tool of ['read', 'read', 'read', 'other', 'other', 'other'])
      statuses.push((await call(`/both/${tool}`)).status);
    expect(statuses).toEqual([200, 429, 429, 200, 200, 429]);
  });

  test("a caller's limit counts cache hits, and holds for that caller alone", async () => {
    const { args } = vendor.topic();
    const seen = [];
    for (const name of ['thrifty', 'thrifty', 'thrifty', 'ann'])
      seen.push(gist(await call('/open/read', args, as(name))));
    expect(seen).toEqual(['fwd=miss 1', 'hit 1', LIMITED, 'hit 1']);
  });

  test("a vendor's Retry-After is relayed, and honoured for that credential", async () => {
    const topic = vendor.topic().next(refusing(429, { 'retry-after': '600' }));
    const read = (who) => gateway.post('/touchy/read', topic.args, { ...as('ann'), authorization: `Bearer ${who}` });
    expect(await read('one')).toMatchObject({ status: 429, headers: { 'retry-after': '600' } });
    expect([gist(await read('one')), topic.calls.length]).toEqual([LIMITED, 1]);
    expect((await read('two')).body).toEqual({ run: 2 });
    clock.advance(10 * MINUTE);
    expect((await read('one')).body).toEqual({ run: 3 });
  });

  test('calls past the concurrency wait in a bounded queue, and leave it when cancelled', async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const send = (headers) => gateway.post('/narrow/write', topic.args, { ...as('ann'), ...headers });
    const first = send();
    await gate.reached;
    const { location } = (await send(ASYNC)).headers;
    expect(await send()).toMatchObject({ status: 503, body: { code: 'overloaded' }, headers: { 'retry-after': '1' } });
    expect((await gateway.delete(location, as('ann'))).body).toMatchObject({ error: { outcome: 'not-run' } });
    const queued = (await send(ASYNC)).headers.location;
    gate.open();
    await first;
    await jobAt(gateway, queued, 'completed', as('ann'));
    expect(topic.calls).toHaveLength(2);
  });
});
