// The store that replicas share through Redis. Its parts are in redis/.
import { ignore, singleFlight } from '../async/promises.js';
import type { Events } from '../base/events.js';
import { withLocalFallback } from './budgets.js';
import { RedisBudgets } from './redis/budgets.js';
import { RedisCache } from './redis/cache.js';
import { RedisConnection } from './redis/connection.js';
import { redisRecords, removeExpired, showsPolicy } from './redis/records.js';
import { redisUsage } from './redis/usage.js';
import type { Store, StoreLimits } from './store.js';

const SWEEP_MS = 5000;

/** Replicas of release 0.1 put the time in this sorted set about once a second. */
const OLD_REPLICAS = 'mcp-rest:replicas';

/**
 * Release 0.1 and this one do not see each other's writes, but both heed a drop of the whole cache. So while one of its
 * replicas runs, as in a rolling upgrade, each sweep drops the cache, and so does the first sweep after the last has gone.
 */
function oldReplicaCheck(redis: RedisConnection, cache: RedisCache, events: Events) {
  let wasRunning = false;
  return async () => {
    const isRunning = (await redis.run((client) => client.zcount(OLD_REPLICAS, Date.now() - SWEEP_MS, '+inf'))) > 0;
    if (isRunning && !wasRunning) {
      const message = 'A gateway of release 0.1 uses this Redis. Until it stops, the cache is dropped every 5 s.';
      events.emit('notice', { level: 'warn', message });
    }
    if (isRunning || wasRunning) await cache.drop();
    wasRunning = isRunning;
  };
}

export async function redisStore(url: string, limits: StoreLimits, events: Events): Promise<Store> {
  const redis = new RedisConnection(url, events);
  const cache = new RedisCache(redis, limits.cacheSize);
  const budgets = new RedisBudgets(redis);
  redis.onRecovery = (client) => Promise.all([cache.dropAfterOutage(client), budgets.restore(client)]);
  await redis.start();
  if (!(await showsPolicy(redis).catch(() => true))) {
    const message =
      'This Redis role may not run INFO. Make sure that maxmemory-policy is not allkeys-*, which would evict idempotency records.';
    events.emit('notice', { level: 'warn', message });
  }
  const dropBesideOldReplicas = oldReplicaCheck(redis, cache, events);
  const sweep = singleFlight(() => Promise.all([removeExpired(redis), dropBesideOldReplicas()]).catch(ignore));
  const sweeper = setInterval(sweep, SWEEP_MS).unref();
  sweep();
  return {
    shared: true,
    get reachable() {
      return redis.reachable;
    },
    get problem() {
      return redis.reachable ? undefined : 'Redis is out of reach.';
    },
    cache,
    toolLists: cache.toolLists,
    records: redisRecords(redis, limits.recordsSize),
    usage: redisUsage(redis),
    spend: withLocalFallback((budget, rate) => budgets.spend(budget, rate)),
    async close() {
      clearInterval(sweeper);
      const message = 'Redis has not heard of a purge or a write. Purge the cache once it is back.';
      if (cache.hasUnsentDrops) events.emit('notice', { level: 'error', message });
      await redis.close();
    },
  };
}
