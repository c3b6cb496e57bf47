import type { Events } from '../base/events.js';
import type { Limits } from '../config/schema.js';
import { RedisBudgets } from './redis-budgets.js';
import { RedisCache } from './redis-cache.js';
import { RedisLink } from './redis-link.js';
import type { Records, Store } from './store.js';

/** An empty string stands for no record. */
const SWAP = `
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`;

/** For a large record this gives its length instead, so that fetching it can be allowed the time that it takes. */
const GET_IF_SMALL = `
local length = redis.call('STRLEN', KEYS[1])
return length > 65536 and length or redis.call('GET', KEYS[1])`;

function redisRecords(link: RedisLink): Records {
  const named = (key: string) => `mcp-rest:${key}`;
  return {
    async get(key) {
      const found = (await link.run((client) => client.eval(GET_IF_SMALL, 1, named(key)))) as string | number | null;
      return (
        (typeof found === 'number' ? await link.run((client) => client.get(named(key)), found) : found) ?? undefined
      );
    },
    async set(key, value, ttlMs) {
      await link.run(
        (client) => (ttlMs === undefined ? client.set(named(key), value) : client.set(named(key), value, 'PX', ttlMs)),
        value.length,
      );
    },
    swap: async (key, expected = '', next = '', ttlMs) =>
      (await link.run((client) => client.eval(SWAP, 1, named(key), expected, next, ttlMs), next.length)) === 1,
    get settling() {
      return link.settling;
    },
    assertRoom() {
      if (!link.reachable) throw link.unreachable();
    },
  };
}

export async function redisStore(url: string, limits: Pick<Limits, 'cacheSize'>, events: Events): Promise<Store> {
  const link = new RedisLink(url, events);
  const cache = new RedisCache(link, limits.cacheSize);
  const budgets = new RedisBudgets(link);
  await link.start();
  await cache.roll.answer();
  return {
    shared: true,
    get reachable() {
      return link.reachable;
    },
    cache,
    records: redisRecords(link),
    spend: (budget, rate) => budgets.spend(budget, rate),
    async close() {
      const message = 'Redis has not heard of a purge or a write. Purge the cache once it is back.';
      if (cache.owesDrops) events.emit('notice', { level: 'error', message });
      await cache.roll.leave();
      await link.close();
    },
  };
}
