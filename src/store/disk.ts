// The default store: two LMDB databases in the state folder, which all of a user's gateways and commands on one machine
// share. Its parts are in disk/.
import { join } from 'node:path';
import { ignore, singleFlight } from '../async/promises.js';
import type { Events } from '../base/events.js';
import { withLocalFallback } from './budgets.js';
import { DiskCache, openCacheTables } from './disk/cache.js';
import { Database } from './disk/database.js';
import { diskRecords, diskUsage, openRecordTables, spendOnDisk } from './disk/records.js';
import type { Table } from './disk/table.js';
import type { Store, StoreLimits } from './store.js';

const SWEEP_MS = 1000;
/** Expired rows are removed so many to a commit, so that calls are served in between. */
const SWEEP_ROWS = 500;

/** Says whether more may have expired. Most sweeps find nothing, and so take no lock. */
async function removeExpired<Tables extends object>(
  database: Database<Tables>,
  pick: (tables: Tables) => Table[],
): Promise<boolean> {
  if (database.failure || !database.read((tables) => pick(tables).some((table) => table.expiredKeys(1).length > 0))) {
    return false;
  }
  await database.write((tables) => {
    for (const table of pick(tables)) for (const key of table.expiredKeys(SWEEP_ROWS)) table.remove(key);
  });
  return true;
}

export function diskStore(stateDir: string, limits: StoreLimits & { diskCacheSize: number }, events: Events): Store {
  const recordsDatabase = new Database(
    {
      path: join(stateDir, 'records'),
      bytes: limits.recordsSize,
      holds: 'its idempotency records, jobs, budgets and usage',
      meanwhile: 'Until then, jobs and calls with an Idempotency-Key or under a quota are refused. Other calls go on.',
      openTables: openRecordTables,
    },
    events,
  );
  const cacheDatabase = new Database(
    {
      path: join(stateDir, 'cache'),
      bytes: limits.diskCacheSize,
      holds: 'only cached results and tool lists',
      meanwhile: 'Until then, no results are cached.',
      openTables: openCacheTables,
    },
    events,
  );
  const cache = new DiskCache(cacheDatabase, limits.cacheSize, limits.diskCacheSize);

  let closing = false;
  const sweepOnce = async () => {
    const more = await Promise.all([
      removeExpired(recordsDatabase, ({ records, counts }) => [records, counts]),
      removeExpired(cacheDatabase, ({ entries, toolLists, denials }) => [entries, toolLists, denials]),
    ]);
    return more.includes(true);
  };
  const sweep = singleFlight(async () => {
    await Promise.all([recordsDatabase.check(), cacheDatabase.check(), cache.retryDrops()]);
    while ((await sweepOnce()) && !closing);
  });
  const sweeper = setInterval(() => sweep().catch(ignore), SWEEP_MS).unref();
  // A command may end before the timer fires, and a user who runs only commands needs expired data removed too.
  sweep().catch(ignore);

  return {
    shared: true,
    get problem() {
      return recordsDatabase.problem ?? cacheDatabase.problem;
    },
    get reachable() {
      return this.problem === undefined;
    },
    cache,
    toolLists: cache.toolLists,
    records: diskRecords(recordsDatabase, limits.recordsSize),
    usage: diskUsage(recordsDatabase),
    spend: withLocalFallback((budget, rate) => spendOnDisk(recordsDatabase, budget, rate)),
    async close() {
      closing = true;
      clearInterval(sweeper);
      await cache.retryDrops();
      const message =
        'A purge or a write could not be recorded. Run `mcp-rest purge` once the state folder can be written.';
      if (cache.hasUnsavedDrops) events.emit('notice', { level: 'error', message });
      await Promise.all([recordsDatabase.close(), cacheDatabase.close()]);
    },
  };
}
