// One contract for every store.
import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { Events } from '../../dist/base/events.js';
import { mayBeLeased, tryLease } from '../../dist/store/lease.js';
import { memoryStore } from '../../dist/store/memory.js';
import { redisStore } from '../../dist/store/redis.js';
import { later } from '../support/cleanup.js';
import { redisServer, startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-cluster.js';

const limits = { cacheSize: 2 ** 20, recordsSize: 2 ** 20 };
const HOUR = 3_600_000;
const onRedis = (start) => async () => redisStore((await start()).url, limits, new Events());
const stores = [
  ['memory', () => memoryStore(limits)],
  ...(redisServer
    ? [
        ['Redis', onRedis(startRedis)],
        ['a Redis cluster', onRedis(startCluster)],
      ]
    : []),
];

describe.each(stores)('the store on %s', (_, open) => {
  let store;
  beforeAll(async () => {
    store = await open();
    later(() => store.close());
  });

  async function slot(server = randomUUID(), name = 'tool') {
    const scope = { server, name };
    const key = randomUUID();
    const { stamp } = await store.cache.lookup(scope, key);
    const entry = { stamp, askedAt: 5, storedAt: Date.now(), etag: 'e', result: '{}' };
    return {
      save: (body, rest) => store.cache.save(scope, key, { ...entry, body, ...rest }, HOUR),
      body: async () => (await store.cache.lookup(scope, key)).entry?.body.toString(),
    };
  }

  test.each(['"é😀\\u0000"', `"${'ü'.repeat(20_000)}"`])('gives back the entry that was saved (%#)', async (body) => {
    const entry = await slot();
    expect(await entry.body()).toBeUndefined();
    expect(await entry.save(body)).toBe(true);
    expect(await entry.body()).toBe(body);
  });

  test.each([
    [
      ['a', 'x'],
      [undefined, '1', '1'],
    ],
    [['a'], [undefined, undefined, '1']],
    [[], [undefined, undefined, undefined]],
  ])('dropping %j takes that scope alone', async (scope, left) => {
    const entries = [await slot('a', 'x'), await slot('a', 'y'), await slot('b', 'x')];
    for (const entry of entries) await entry.save('1');
    expect(await store.cache.drop(...scope)).toBe(true);
    expect(await Promise.all(entries.map((entry) => entry.body()))).toEqual(left);
  });

  test('refuses an answer that was asked for before a drop', async () => {
    const entry = await slot('a');
    await store.cache.drop('a');
    expect(await entry.save('1')).toBe(false);
    expect(await entry.body()).toBeUndefined();
  });

  test('keeps the answer that was asked for last, whichever arrives last', async () => {
    const entry = await slot();
    await entry.save('"second"', { askedAt: 2 });
    expect(await entry.save('"first"', { askedAt: 1 })).toBe(false);
    expect(await entry.body()).toBe('"second"');
  });

  test('lets one of many swaps win, and removes only what is expected', async () => {
    const { records } = store;
    const won = await Promise.all(['a', 'b', 'c'].map((value) => records.swap('race', undefined, value, HOUR)));
    expect(won).toEqual([true, false, false]);
    expect(await records.swap('race', 'b', undefined, 0)).toBe(false);
    expect(await records.get('race')).toBe('a');
    expect(await records.swap('race', 'a', undefined, 0)).toBe(true);
    expect(await records.get('race')).toBeUndefined();
  });

  test('forgets a record only when its time is up', async () => {
    await store.records.set('lasting', 'é');
    await store.records.set('brief', '1', 20);
    await expect.poll(() => store.records.get('brief')).toBeUndefined();
    expect(await store.records.get('lasting')).toBe('é');
  });

  test('moves a very large record, and a small one behind it, without giving up on the store', async () => {
    const { records } = store;
    const large = 'x'.repeat(20_000_000);
    await Promise.all([records.set('large', large), records.set('small', '1')]);
    const found = await Promise.all([records.get('large'), records.get('small')]);
    expect([found[0] === large, found[1], store.reachable]).toEqual([true, '1', true]);
  });

  test('gives a lease to one holder at a time', async () => {
    const lease = await tryLease(store.records, 'work');
    expect(await tryLease(store.records, 'work')).toBeUndefined();
    expect(await mayBeLeased(store.records, 'work')).toBe(true);
    await lease.release();
    expect(await mayBeLeased(store.records, 'work')).toBe(false);
  });

  test.each([1, 24, 30 * 24])('grants exactly a budget over %i hours, and what is refunded', async (hours) => {
    const spend = () => store.spend('budget', { calls: 3, windowMs: hours * HOUR });
    const spent = await Promise.all(Array.from({ length: 10 }, spend));
    expect(spent.filter(({ granted }) => granted)).toHaveLength(3);
    await new Promise((resolve) => setTimeout(resolve, 10));
    expect((await spend()).retryAfterMs / HOUR).toBeCloseTo(hours, 1);
    spent[0].refund();
    expect([(await spend()).granted, (await spend()).granted]).toEqual([true, false]);
  });
});
