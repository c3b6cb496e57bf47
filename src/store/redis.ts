// The store that replicas share through Redis. Its parts are in redis/.
import type { Events } from '../base/events.js';
import type { Limits } from '../config/schema.js';
import { RedisBudgets } from './redis/budgets.js';
import { RedisCache } from './redis/cache.js';
import { RedisConnection } from './redis/connection.js';
import type { Records, Store } from './store.js';

/** Compare and swap. An empty string stands for no record. */
const SWAP = `
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`;

/** For a large record this returns the length instead, so that the fetch which follows can be given enough time. */
const GET_IF_SMALL = `
local length = redis.call('STRLEN', KEYS[1])
return length > 65536 and length or redis.call('GET', KEYS[1])`;

function redisRecords(redis: RedisConnection): Records {
  const named = (key: string) => `mcp-rest:${key}`;
  return {
    async get(key) {
      const found = (await redis.run((client) => client.eval(GET_IF_SMALL, 1, named(key)))) as string | number | null;
      return (
        (typeof found === 'number' ? await redis.run((client) => client.get(named(key)), found) : found) ?? undefined
      );
    },
    async set(key, value, ttlMs) {
      await redis.run(
        (client) => (ttlMs === undefined ? client.set(named(key), value) : client.set(named(key), value, 'PX', ttlMs)),
        value.length,
      );
    },
    swap: async (key, expected = '', next = '', ttlMs) =>
      (await redis.run((client) => client.eval(SWAP, 1, named(key), expected, next, ttlMs), next.length)) === 1,
    get justRecovered() {
      return redis.justRecovered;
    },
    assertRoom() {
      if (!redis.reachable) throw redis.unreachable();
    },
  };
}

export async function redisStore(url: string, limits: Pick<Limits, 'cacheSize'>, events: Events): Promise<Store> {
  const redis = new RedisConnection(url, events);
  const cache = new RedisCache(redis, limits.cacheSize);
  const budgets = new RedisBudgets(redis);
  await redis.start();
  return {
    shared: true,
    get reachable() {
      return redis.reachable;
    },
    cache,
    records: redisRecords(redis),
    spend: (budget, rate) => budgets.spend(budget, rate),
    async close() {
      const message = 'Redis has not heard of a purge or a write. Purge the cache once it is back.';
      if (cache.hasUnsentDrops) events.emit('notice', { level: 'error', message });
      await redis.close();
    },
  };
}
