// Usage in Redis: a hash for each day, with a field for each counter of each row. None has a TTL, so none is evicted.
import { USAGE_COUNTERS, USAGE_RETRY_MS, type UsageCounts, type UsageStore } from '../store.js';
import type { RedisConnection } from './connection.js';

/** The 1 is the format. The braces keep all of these keys on one node of a cluster. */
const named = (name: string) => `mcp-rest:{usage}:1:${name}`;
const DAYS = named('days');

const ADD = `
if redis.call('GET', KEYS[3]) == ARGV[1] then return end
redis.call('SET', KEYS[3], ARGV[1], 'PX', ${USAGE_RETRY_MS})
redis.call('SADD', KEYS[1], ARGV[2])
for field, value in pairs(cjson.decode(ARGV[3])) do redis.call('HINCRBYFLOAT', KEYS[2], field, value) end`;

export function redisUsage(redis: RedisConnection): UsageStore {
  return {
    async add({ writer, serial, day, counts }) {
      const fields = [...counts].flatMap(([key, values]) =>
        values.flatMap((value, index) => (value === 0 ? [] : [[`${index}${key}`, String(value)]])),
      );
      const text = JSON.stringify(Object.fromEntries(fields));
      await redis.run((client) => client.eval(ADD, 3, DAYS, named(day), named(writer), serial, day, text), text.length);
    },
    days: () => redis.run((client) => client.smembers(DAYS)),
    async read(day) {
      const counts: UsageCounts = new Map();
      // A scan reads a large day in pieces, none of which holds Redis up.
      let cursor = '0';
      do {
        const [next, found] = await redis.run((client) => client.hscan(named(day), cursor, 'COUNT', 2000));
        cursor = next;
        for (let at = 0; at < found.length; at += 2) {
          const field = found[at] as string;
          const values = counts.get(field.slice(1)) ?? USAGE_COUNTERS.map(() => 0);
          counts.set(field.slice(1), values.with(Number(field[0]), Number(found[at + 1])));
        }
      } while (cursor !== '0');
      return counts;
    },
    async remove(day) {
      await redis.run((client) => Promise.all([client.unlink(named(day)), client.srem(DAYS, day)]));
    },
  };
}
