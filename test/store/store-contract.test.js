// One contract for every store.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { Events } from '../../dist/base/events.js';
import { diskStore } from '../../dist/store/disk.js';
import { mayBeLeased, tryLease } from '../../dist/store/lease.js';
import { memoryStore } from '../../dist/store/memory.js';
import { redisStore } from '../../dist/store/redis.js';
import { later, scratchFolder } from '../support/cleanup.js';
import { redisServer, startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-cluster.js';

const limits = { cacheSize: 2 ** 20, recordsSize: 2 ** 20, diskCacheSize: 2 ** 24 };
const HOUR = 3_600_000;
const onRedis = (start) => async () => redisStore((await start()).url, limits, new Events());
const stores = [
  ['memory', () => memoryStore(limits)],
  ['disk', () => diskStore(scratchFolder(), limits, new Events())],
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

  async function slot(server = randomUUID(), name = 'tool', credential = undefined) {
    const scope = { server, name, credential };
    const key = randomUUID();
    const { stamp } = await store.cache.lookup(scope, key);
    const entry = { stamp, askedAt: Date.now(), storedAt: Date.now(), etag: 'e', result: '{}' };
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

  test('drops the entries of one credential, and takes new ones for it', async () => {
    const entries = [await slot('c', 'x', 'ann'), await slot('c', 'x', 'bob')];
    for (const entry of entries) await entry.save('1');
    await store.cache.dropCredential('ann', HOUR);
    expect(await Promise.all(entries.map((entry) => entry.body()))).toEqual([undefined, '1']);
    expect([await entries[0].save('2'), await (await slot('c', 'x', 'ann')).save('2')]).toEqual([false, true]);
  });

  test.each([
    ['ran', true],
    ['not-run', true],
    ['unknown', false],
  ])('stores no read during a write, and after one that is %s: %s', async (outcome, storedAfter) => {
    const server = randomUUID();
    const end = await store.cache.beginWrite(server, HOUR);
    expect(await (await slot(server)).save('1')).toBe(false);
    await end(outcome);
    expect([await (await slot(server)).save('1'), await (await slot()).save('1')]).toEqual([storedAfter, true]);
  });

  test('refuses a read that began before the wait for an unknown write was over, however late it ends', async () => {
    const server = randomUUID();
    await (await store.cache.beginWrite(server, 30))('unknown');
    const early = await slot(server);
    const askedAt = Date.now() - 100;
    await sleep(50);
    expect([await early.save('1', { askedAt }), await (await slot(server)).save('1')]).toEqual([false, true]);
  });

  test('keeps tool lists through a purge', async () => {
    await store.toolLists.set('list', '["é"]');
    await store.cache.drop();
    expect([await store.toolLists.get('list'), await store.toolLists.get('other')]).toEqual(['["é"]', undefined]);
  });

  test('when full, refuses only the account that filled it, until that frees its room', async () => {
    const { records } = store;
    await records.set('light', 'x', HOUR, 'ann');
    await records.swap('heavy', undefined, 'x'.repeat(limits.recordsSize), HOUR, 'bob');
    await expect(records.assertRoom('bob')).rejects.toMatchObject({ code: 'overloaded', outcome: 'not-run' });
    await Promise.all([records.assertRoom('ann'), records.assertRoom('new')]);
    expect(await records.get('heavy')).toHaveLength(limits.recordsSize);
    await records.remove('heavy');
    await records.assertRoom('bob');
    expect([await records.get('heavy'), await records.get('light')]).toEqual([undefined, 'x']);
  });

  test("sums a budget over a gateway's addresses, and over no others", async () => {
    const spend = async (address, ...others) => {
      const budget = { name: 'ann', address, addresses: new Set([address, ...others]) };
      return (await store.spend(budget, { calls: 2, windowMs: HOUR })).granted;
    };
    const granted = [await spend('one'), await spend('two', 'one'), await spend('new', 'one', 'two')];
    expect([...granted, await spend('staging')]).toEqual([true, true, false, true]);
  });

  test('adds up usage by day', async () => {
    const { usage } = store;
    const batch = (serial, day) => ({ writer: 'w', serial, day, counts: new Map([['["é"]', [2, 1, 0.25, 0]]]) });
    for (const [serial, day] of ['2030-01-01', '2030-01-01', '2030-01-02'].entries())
      await usage.add(batch(serial, day));
    // A shared store may have added a batch whose reply was lost.
    if (store.shared) await usage.add(batch(2, '2030-01-02'));
    expect([...(await usage.read('2030-01-01')), ...(await usage.read('2030-01-02'))]).toEqual([
      ['["é"]', [4, 2, 0.5, 0]],
      ['["é"]', [2, 1, 0.25, 0]],
    ]);
    await usage.remove('2030-01-01');
    expect([await usage.days(), (await usage.read('2030-01-01')).size]).toEqual([['2030-01-02'], 0]);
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
    await store.records.set('charged', '1', 20, 'ann');
    for (const key of ['brief', 'charged']) await expect.poll(() => store.records.get(key)).toBeUndefined();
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

  test('grants exactly a budget, even over a month, and what is refunded', async () => {
    const hours = 30 * 24;
    const spend = () => store.spend('budget', { calls: 3, windowMs: hours * HOUR });
    const spent = await Promise.all(Array.from({ length: 10 }, spend));
    expect(spent.filter(({ granted }) => granted)).toHaveLength(3);
    await sleep(10);
    expect((await spend()).retryAfterMs / HOUR).toBeCloseTo(hours, 1);
    spent[0].refund();
    expect([(await spend()).granted, (await spend()).granted]).toEqual([true, false]);
  });
});
