// Run by disk.test.js on a small file system of its own, which it fills.
import assert from 'node:assert/strict';
import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Events } from '../../dist/base/events.js';
import { diskStore } from '../../dist/store/disk.js';

const folder = process.argv[2];
const scope = { server: 's', name: 't' };
const store = diskStore(folder, { cacheSize: 2 ** 20, recordsSize: 2 ** 30, diskCacheSize: 2 ** 30 }, new Events());
const { cache, records } = store;

async function save(key, body) {
  const { stamp } = await cache.lookup(scope, key);
  return cache.save(scope, key, { stamp, askedAt: 0, storedAt: Date.now(), etag: '', body, result: '' }, 60_000);
}

await records.set('order', 'paid');
assert.equal(await save('row', '1'), true);
const ballast = join(folder, 'ballast');
assert.throws(() => appendFileSync(ballast, Buffer.alloc(2 ** 24)), { code: 'ENOSPC' });
await sleep(50);

await assert.rejects(records.assertRoom('ann'), /disk that is full/);
await assert.rejects(store.spend('quota', { calls: 1, windowMs: 86_400_000 }), /disk that is full/);
await assert.rejects(records.set('result', 'x'.repeat(2 ** 20)), /disk that is full/);
assert.equal(await save('other', '2'), false);
assert.deepEqual([(await cache.lookup(scope, 'row')).entry.body, await records.get('order')], ['1', 'paid']);
await cache.drop('s');
assert.equal((await cache.lookup(scope, 'row'))?.entry, undefined);

rmSync(ballast);
while (store.problem || !(await cache.lookup(scope, 'row'))) await sleep(50);
assert.equal((await cache.lookup(scope, 'row')).entry, undefined);
await records.set('result', 'x'.repeat(2 ** 20));
assert.equal(await save('other', '2'), true);
await store.close();
console.log('recovered');
