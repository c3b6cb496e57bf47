import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { textResult } from '../support/http-upstream.js';
import { MINUTE, movableClock } from '../support/probes.js';
import {
  ASYNC,
  as,
  gist,
  jobAt,
  keysFor,
  refusing,
  rpcError,
  STORES,
  startSite,
  toolError,
} from '../support/vendor.js';

const servers = { v: {}, own: { auth: 'passthrough' }, hasty: { timeout: '1s' } };

describe.each(STORES)('Idempotency-Key on %s', (store) => {
  let vendor, gateway, replica;
  beforeAll(async () => {
    ({ vendor, gateway, replica } = await startSite(store, servers, { config: keysFor({ ann: {}, bob: {} }) }));
  });

  function keyed(path = '/v/write') {
    const topic = vendor.topic();
    const headers = { ...as('ann'), 'idempotency-key': randomUUID() };
    const send = (to, more, init) => to.post(path, topic.args, { ...headers, ...more }, init);
    return { topic, headers, send };
  }

  test('concurrent and later repeats get the first answer', async () => {
    const { topic, send } = keyed();
    const answers = await Promise.all(Array.from({ length: 20 }, (_, index) => send(index % 2 ? gateway : replica)));
    answers.push(await send(replica));
    expect(new Set(answers.map(({ text }) => text))).toEqual(new Set(['{"run":1}']));
    expect(answers.filter(({ headers }) => !headers['idempotency-replayed'])).toHaveLength(1);
    expect(topic.calls).toHaveLength(1);
  });

  test('an outcome of not-run frees the key', async () => {
    const { topic, send } = keyed();
    topic.next(refusing(429));
    expect(gist(await send(gateway))).toBe('429 rate-limited not-run');
    expect([(await send(replica)).body, (await send(gateway)).body]).toEqual([{ run: 2 }, { run: 2 }]);
  });

  test('a large result is replayed whole, to a repeat and as a job', async () => {
    const { topic, send } = keyed();
    const value = { text: 'é"'.repeat(100_000) };
    topic.next(() => textResult(value));
    const first = await send(gateway);
    const { location } = (await send(replica, ASYNC)).headers;
    await jobAt(gateway, location, 'completed', as('ann'));
    const repeats = [first, await send(replica), await gateway.get(`${location}/result`, as('ann'))];
    expect(repeats.map(({ text }) => text === JSON.stringify(value))).toEqual([true, true, true]);
    expect(topic.calls).toHaveLength(1);
  });

  test('a repeated job is the same job, and a plain repeat gets its result', async () => {
    const { topic, send } = keyed();
    const { location } = (await send(gateway, ASYNC)).headers;
    expect((await send(replica, ASYNC)).headers.location).toBe(location);
    await jobAt(replica, location, 'completed', as('ann'));
    expect([(await send(replica)).body.run, topic.calls.length]).toEqual([1, 1]);
  });

  // The store plays no part in the rules below.
  if (store !== 'disk') return;

  test('a caller that hangs up can come back for the answer', async () => {
    const { topic, send } = keyed();
    const gate = topic.hold();
    const hangUp = new AbortController();
    const first = send(gateway, {}, { signal: hangUp.signal }).catch(() => {});
    await gate.reached;
    hangUp.abort();
    await first;
    await gateway.get('/-/health');
    const repeat = send(replica);
    gate.open();
    expect((await repeat).body).toEqual({ run: 1 });
  });

  test.each([
    ['422 tool-error ran', '/v/write', toolError],
    ['502 upstream-error unknown', '/v/write', ({ response }) => void response.destroy()],
    ['504 upstream-timeout unknown', '/hasty/write', () => new Promise(() => {})],
  ])('%s is repeated, and the tool is not', async (ending, path, step) => {
    const { topic, send } = keyed(path);
    topic.next(step);
    expect([await send(gateway), await send(replica)].map(gist)).toEqual([ending, ending]);
    expect(topic.calls).toHaveLength(1);
  });

  test('other arguments or another tool conflict, and another spelling does not', async () => {
    const { topic, headers, send } = keyed('/own/write');
    await send(gateway);
    const reuses = [
      replica.post('/own/write', { ...topic.args, more: null }, headers),
      replica.post('/own/read', topic.args, headers),
    ];
    for (const reuse of await Promise.all(reuses)) expect(gist(reuse)).toBe('409 idempotency-conflict not-run');
    expect((await replica.post('/own/write', JSON.stringify(topic.args, null, 2), headers)).body).toEqual({ run: 1 });
  });

  test('a retry with a refreshed vendor token is not told that the write did not run', async () => {
    const { topic, send } = keyed('/own/write');
    await send(gateway, { authorization: 'Bearer old' });
    const retry = await send(replica, { authorization: 'Bearer refreshed' });
    expect([gist(retry), topic.calls.length]).toEqual(['409 idempotency-conflict unknown', 1]);
    expect(retry.body.detail).not.toMatch(/new key/i);
  });

  test('a repeat that is refused before its record is read does not say not-run', async () => {
    const { headers, send } = keyed();
    const refused = async () => gist(await replica.post('/v/write', '{', headers));
    expect(await refused()).toBe('400 invalid-json not-run');
    await send(gateway);
    expect(await refused()).toBe('400 invalid-json unknown');
  });

  test.each([
    ['the JSON-RPC error -32602', rpcError(-32602, 'Invalid params')],
    ['an error that reads like a lost session', rpcError(-32600, 'Session not found: abc')],
    ["a proxy's 424", refusing(424)],
  ])('a tool that acts and then fails with %s runs once', async (_, fail) => {
    const { topic, send } = keyed();
    topic.next(fail);
    const [first, repeat] = [await send(gateway), await send(replica)];
    expect([first.body.outcome, repeat.body.outcome, topic.calls.length]).toEqual(['unknown', 'unknown', 1]);
  });

  test("another caller's use of the same key is its own", async () => {
    const { send } = keyed();
    expect([(await send(gateway)).body.run, (await send(replica, as('bob'))).body.run]).toEqual([1, 2]);
  });
});

test('records in memory outlast cache pressure, refuse new keys when full, and end after 24 hours', async () => {
  const clock = movableClock();
  const config = { limits: { cacheSize: '8KiB', recordsSize: '8KiB' } };
  const { vendor, gateway } = await startSite('memory', { v: { cache: { ttl: '1h' } } }, { config, ...clock.options });
  const send = (key, args) => gateway.post('/v/write', args, { 'idempotency-key': key });
  const { args } = vendor.topic();
  await send('first', args);
  for (let row = 0; row < 20; row++) await gateway.post('/v/read', { row, pad: 'x'.repeat(1000) });
  clock.advance(23 * 60 * MINUTE);
  expect((await send('first', args)).body).toEqual({ run: 1 });
  clock.advance(60 * MINUTE);
  expect((await send('first', args)).body).toEqual({ run: 2 });
  await send('large', { pad: 'x'.repeat(8192) });
  expect(gist(await send('next', args))).toBe('503 overloaded not-run');
  expect((await send('first', args)).body).toEqual({ run: 2 });
});
