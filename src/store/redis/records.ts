// Records in Redis. A Redis under `volatile-lru`, the usual managed default, evicts any key that has a TTL. So what must
// not be lost has none: records with an account, and budgets, are fields of one hash, and our own scripts expire them by
// Redis's clock. In a cluster that hash and its indexes lie on one node, so that each script is atomic.
//
// Other records are plain keys: leases and messages, which are short-lived, OAuth grants, which never expire, and the
// records of format 1.
import { GatewayError } from '../../base/errors.js';
import { assertWithinShare } from '../room.js';
import type { Records } from '../store.js';
import { MEMORY_INFO, type RedisClient, type RedisConnection } from './connection.js';

const durableKey = (name: string) => `mcp-rest:{records}:${name}`;
const DURABLE_KEYS = ['values', 'expiries', 'sizes', 'accounts'].map(durableKey);
export const DURABLE_VALUES = durableKey('values');
/** A longer value is not returned at once, so that the fetch which follows can be given enough time. */
const SMALL_BYTES = 65_536;

/** Each script that writes begins with a removal, because a full Redis refuses only a script that begins by adding. */
const DURABLE_FUNCTIONS = `
local values, expiries, sizes, accounts = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function charge(account, bytes)
  for _, name in ipairs({'', account}) do
    if redis.call('HINCRBY', accounts, name, bytes) <= 0 then redis.call('HDEL', accounts, name) end
  end
end
local function remove(key)
  redis.call('HDEL', values, key)
  redis.call('ZREM', expiries, key)
  local bytes, account = (redis.call('HGET', sizes, key) or ''):match('^(%d+) (.*)')
  if bytes then
    redis.call('HDEL', sizes, key)
    charge(account, -bytes)
  end
end
local function isLive(key)
  return tonumber(redis.call('ZSCORE', expiries, key) or 0) > now
end
local function read(key)
  return isLive(key) and redis.call('HGET', values, key)
end
local function write(key, value, ttl, account)
  remove(key)
  redis.call('HSET', values, key, value)
  redis.call('ZADD', expiries, now + ttl, key)
  if account then
    local bytes = 300 + 3 * #key + #value
    redis.call('HSET', sizes, key, bytes .. ' ' .. account)
    charge(account, bytes)
  end
end`;

/** Runs a script that may use the functions above. */
export const evalDurable = (
  client: RedisClient,
  script: string,
  ...args: (string | number | Buffer)[]
): Promise<unknown> => client.eval(`${DURABLE_FUNCTIONS}\n${script}`, DURABLE_KEYS.length, ...DURABLE_KEYS, ...args);

/** In both swaps, an empty string stands for no record. */
const SWAP_PLAIN = `
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`;

const SWAP_DURABLE = `
if (read(ARGV[1]) or '') ~= ARGV[2] then return 0 end
if ARGV[3] == '' then remove(ARGV[1]) else write(ARGV[1], ARGV[3], ARGV[4], ARGV[5]) end
return 1`;

/** Release 0.1 refuses a record of a later format, where a missing one would make it run the write again. */
const RESERVED = '{"version":2}';
const RESERVE = `
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1`;

const GET_PLAIN = `
local length = redis.call('STRLEN', KEYS[1])
return length > ${SMALL_BYTES} and length or redis.call('GET', KEYS[1])`;

const GET_DURABLE = `
local length = redis.call('HSTRLEN', values, ARGV[1])
return length > ${SMALL_BYTES} and isLive(ARGV[1]) and length or read(ARGV[1])`;

const SWEEP_ROWS = 500;
const SWEEP = `
local keys = redis.call('ZRANGEBYSCORE', expiries, 0, now, 'LIMIT', 0, ${SWEEP_ROWS})
for _, key in ipairs(keys) do remove(key) end
return #keys`;

/** The field with no name in `accounts` holds the total. */
const ROOM = `${MEMORY_INFO}
local held = redis.call('HMGET', accounts, '', ARGV[1])
return {tonumber(held[1] or 0), tonumber(held[2] or 0), redis.call('HLEN', accounts) - 1, limit, policy}`;

/** Whether Redis tells us its memory settings. Without them, a policy that evicts records goes unnoticed. */
export async function showsPolicy(redis: RedisConnection): Promise<boolean> {
  return (await redis.run((client) => evalDurable(client, `${MEMORY_INFO}\nreturn policy`))) !== '';
}

export async function removeExpired(redis: RedisConnection): Promise<void> {
  while ((await redis.run((client) => evalDurable(client, SWEEP))) === SWEEP_ROWS);
}

export function redisRecords(redis: RedisConnection, maxBytes: number): Records {
  const plain = (key: string) => `mcp-rest:${key}`;
  type Read = (client: RedisClient) => Promise<unknown>;
  async function get(ifSmall: Read, whole: Read): Promise<string | null> {
    const found = await redis.run(ifSmall);
    return (typeof found === 'number' ? await redis.run(whole, found) : found) as string | null;
  }
  return {
    async get(key) {
      const [durable, other] = await Promise.all([
        get(
          (client) => evalDurable(client, GET_DURABLE, key),
          (client) => client.hget(DURABLE_VALUES, key),
        ),
        get(
          (client) => client.eval(GET_PLAIN, 1, plain(key)),
          (client) => client.get(plain(key)),
        ),
      ]);
      return durable ?? (other === null || other === RESERVED ? undefined : other);
    },
    getBytes: async (key, bytes) =>
      (await redis.run((client) => client.hgetBuffer(DURABLE_VALUES, key), bytes)) ?? undefined,
    async set(key, value, ttlMs, account) {
      await redis.run((client) => {
        if (ttlMs === undefined) return client.set(plain(key), value);
        if (account === undefined) return client.set(plain(key), value, 'PX', ttlMs);
        return evalDurable(client, 'write(unpack(ARGV))', key, value, ttlMs, account);
      }, value.length);
    },
    async swap(key, expected = '', next = '', ttlMs, account) {
      const swap = (client: RedisClient) =>
        account === undefined
          ? client.eval(SWAP_PLAIN, 1, plain(key), expected, next, ttlMs)
          : evalDurable(client, SWAP_DURABLE, key, expected, next, ttlMs, account);
      return (await redis.run(swap, next.length)) === 1;
    },
    async remove(key) {
      await redis.run((client) => Promise.all([evalDurable(client, 'remove(ARGV[1])', key), client.del(plain(key))]));
    },
    reserveFormatOneKey: async (key, ttlMs) =>
      (await redis.run((client) => client.eval(RESERVE, 1, plain(key), RESERVED, ttlMs))) === 1,
    async assertRoom(account) {
      const room = await redis.run((client) => evalDurable(client, ROOM, account));
      const [total, own, accounts, maxmemory, policy] = room as [number, number, number, number, string];
      if (maxmemory > 0 && policy.startsWith('allkeys')) {
        const detail = `Redis may evict any key (maxmemory-policy ${policy}), so it cannot keep the record of a job or an Idempotency-Key. Set its policy to noeviction or volatile-lru.`;
        throw new GatewayError('overloaded', detail);
      }
      assertWithinShare({ total, own, accounts }, Math.min(maxBytes, Math.ceil(maxmemory / 2) || maxBytes));
    },
    get justRecovered() {
      return redis.graceLeftMs > 0;
    },
  };
}
