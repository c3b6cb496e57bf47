// What the disk store must never lose: records, budgets and usage. They have a database of their own, so that the cache's
// can be deleted, or damaged, without them.
import type { Database as Lmdb, RootDatabase } from 'lmdb';
import { ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import type { Rate } from '../../base/units.js';
import { budgetKey, type Count, charge } from '../budgets.js';
import { assertWithinShare } from '../room.js';
import { addCounts, type Budget, type Records, type Spend, USAGE_RETRY_MS, type UsageStore } from '../store.js';
import type { Database } from './database.js';
import { Table } from './table.js';

export function openRecordTables(root: RootDatabase) {
  return {
    records: new Table(root, 'records', { durable: true }),
    /** Budgets, and the last batch of usage from each writer. */
    counts: new Table(root, 'counts', { durable: true }),
    usage: root.openDB('usage', { encoding: 'json' }) as Lmdb<[string, number[]], [string, string]>,
    usageDays: root.openDB('usageDays', { encoding: 'json' }) as Lmdb<true, string>,
  };
}

export type RecordTables = ReturnType<typeof openRecordTables>;

export function diskRecords(database: Database<RecordTables>, maxBytes: number): Records {
  return {
    get: async (key) => (database.isAbsent ? undefined : database.read(({ records }) => records.getText(key))),
    getBytes: async (key) =>
      database.read(({ records }) => {
        const content = records.get(key);
        return content && Buffer.from(content);
      }),
    set: (key, value, ttlMs, account) =>
      database.write(({ records }) => void records.put(key, [value], ttlMs, account)),
    async swap(key, expected, next, ttlMs, account) {
      // A record that replaces none starts new work.
      if (expected === undefined && account === undefined) database.assertWritable();
      return database.write(({ records }) => records.swap(key, expected, next, ttlMs, account));
    },
    remove: (key) => database.write(({ records }) => records.remove(key)),
    async assertRoom(account) {
      database.assertWritable();
      const used = database.read(({ records }) => records.bytes >= maxBytes && records.roomUsedBy(account));
      if (used) assertWithinShare(used, maxBytes);
    },
    justRecovered: false,
  };
}

export async function spendOnDisk(database: Database<RecordTables>, budget: Budget, rate: Rate): Promise<Spend> {
  const key = digest(budgetKey(budget, rate));
  /** Saves the counts unless `change` returns a number. */
  const update = <Value>(change: (counts: Count[]) => Value) =>
    database.write(({ counts: table }) => {
      const counts: Count[] = JSON.parse(table.getText(key) ?? '[]');
      const changed = change(counts);
      if (typeof changed !== 'number') table.put(key, [JSON.stringify(counts)], rate.windowMs);
      return changed;
    });
  database.assertWritable();
  const charged = await update((counts) => charge(counts, budget, rate));
  if (typeof charged === 'number') return { granted: false, retryAfterMs: charged };
  const refund = (counts: Count[]) => {
    // If the window has ended, its count has gone, and the next window gets nothing.
    const same = counts.find(
      ({ address, openedAt }) => address === charged.address && openedAt[0] === charged.openedAt[0],
    );
    if (same) same.spent--;
  };
  return { granted: true, refund: () => void update(refund).catch(ignore) };
}

export function diskUsage(database: Database<RecordTables>): UsageStore {
  // A digest is in base64url, all of which sorts before a tilde.
  const rangeOf = (day: string) => ({ start: [day], end: [day, '~'] });
  return {
    async add({ writer, serial, day, counts }) {
      database.assertWritable();
      await database.write(({ usage, usageDays, counts: lastBatches }) => {
        if (lastBatches.getText(writer) === String(serial)) return;
        lastBatches.put(writer, [String(serial)], USAGE_RETRY_MS);
        if (!usageDays.doesExist(day)) usageDays.putSync(day, true);
        for (const [key, values] of counts) {
          const id: [string, string] = [day, digest(key)];
          usage.putSync(id, [key, addCounts(usage.get(id)?.[1], values)]);
        }
      });
    },
    days: async () => database.read(({ usageDays }) => [...usageDays.getKeys()]),
    read: async (day) => database.read(({ usage }) => new Map(usage.getRange(rangeOf(day)).map(({ value }) => value))),
    remove: (day) =>
      database.write(({ usage, usageDays }) => {
        for (const id of [...usage.getKeys(rangeOf(day))]) usage.removeSync(id);
        usageDays.removeSync(day);
      }),
  };
}
