// Cache entries in Redis, with copies in this process's memory. Every lookup asks Redis for the scope's stamp and the
// entry's head (all of it but the result), so a drop or a refresh on one replica is seen by the next call on any other.
// The copy only saves transferring the result again.
//
// During an outage, any replica may have run a write that it could not report, and may have died since. So a process
// that comes through an outage drops the entries of every server that has a write, before it uses the cache again.
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import { CLOCK_TOLERANCE_MS } from '../clock.js';
import { EntryCache, readyBody } from '../entries.js';
import {
  type CacheEntry,
  type CacheLookup,
  type CacheScope,
  type CacheStore,
  scopeName,
  scopeNames,
  TOOL_LIST_MS,
  type ToolLists,
} from '../store.js';
import { MARK_KEPT_MS, markWrite } from '../write-marks.js';
import { MEMORY_INFO, type RedisClient, type RedisConnection } from './connection.js';
import { DURABLE_VALUES, evalDurable } from './records.js';

const DROPS = 'mcp-rest:drops';

/** Entries and tool lists stay out of the last quarter of `maxmemory`, which leaves room for records. */
const HAS_ROOM = `${MEMORY_INFO}
local function hasRoom(bytes) return limit == 0 or used + bytes <= limit * 0.75 end`;

/** Saves an entry, unless the one there comes from a later call. This is `isNewer` of ../entries.ts, in Lua. */
const SAVE = `${HAS_ROOM}
local existing = redis.call('HGET', KEYS[1], 'head')
if existing then
  local theirs, ours = cjson.decode(existing), cjson.decode(ARGV[1])
  local isPast = theirs.storedAt <= tonumber(ARGV[5]) + ${CLOCK_TOLERANCE_MS}
  if theirs.stamp == ours.stamp and theirs.askedAt > ours.askedAt and isPast then return 0 end
  redis.call('DEL', KEYS[1])
end
if not hasRoom(#ARGV[2] + #ARGV[3]) then return 0 end
redis.call('HSET', KEYS[1], 'head', ARGV[1], 'body', ARGV[2], 'result', ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[4])`;

const SAVE_TOOL_LIST = `${HAS_ROOM}
if hasRoom(#ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1], 'PX', ${TOOL_LIST_MS}) end`;

const MARK_WRITE = `
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, ARGV[3])
redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])`;

/**
 * Raises a drop counter to at least the current time, so that it cannot repeat a value after Redis has lost data. The
 * HDEL removes nothing: a full Redis runs a script only if its first write is a removal.
 */
const INCREMENT = `
redis.call('HDEL', KEYS[1], '')
local count = math.max(tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) + 1, tonumber(ARGV[2]))
redis.call('HSET', KEYS[1], ARGV[1], string.format('%d', count))
return count`;

type Head = Omit<CacheEntry, 'body' | 'result'> & { bytes: number };

/** The number is the format, so the entries of a release with another format are never found. */
const entryKey = (key: string) => `mcp-rest:cache:2:${digest(key)}`;
const toolListKey = (key: string) => `mcp-rest:tools:1:${digest(key)}`;
const marksKey = (server: string) => `mcp-rest:writes:${server}`;
const denialKey = (credential: string) => `denied:${credential}`;

/** The size of a tool list is not known beforehand, so fetching one is given the time for this many bytes. */
const TOOL_LIST_BYTES = 2 ** 22;

export class RedisCache implements CacheStore {
  serversWithWrites?: () => string[];
  #copies;
  #unsentDrops = new Set<string>();
  /** How long to keep each denial that Redis has not heard of, by its credential. */
  #unsentDenials = new Map<string, number>();
  #highestCounts = new Map<string, number>();
  #nextLookups = new Map<string, Promise<CacheLookup | undefined>>();

  constructor(
    private readonly redis: RedisConnection,
    maxBytes: number,
  ) {
    this.#copies = new EntryCache(maxBytes);
  }

  readonly toolLists: ToolLists = {
    get: async (key) =>
      (await this.redis.run((client) => client.get(toolListKey(key)), TOOL_LIST_BYTES).catch(ignore)) ?? undefined,
    set: (key, text) =>
      this.redis
        .run((client) => client.eval(SAVE_TOOL_LIST, 1, toolListKey(key), text), text.length)
        .then(ignore, ignore),
  };

  get bytes(): number {
    return this.#copies.bytes;
  }

  get hasUnsentDrops(): boolean {
    return this.#unsentDrops.size > 0;
  }

  /** Lookups of one key in one turn of the event loop share a read, which starts after the last of them asked. */
  lookup(scope: CacheScope, key: string) {
    if (!this.redis.reachable) return undefined;
    let lookup = this.#nextLookups.get(key);
    if (!lookup) {
      lookup = nextTurn().then(() => {
        this.#nextLookups.delete(key);
        return this.#read(scope, key).catch(() => undefined);
      });
      this.#nextLookups.set(key, lookup);
    }
    return lookup;
  }

  async save(scope: CacheScope, key: string, entry: CacheEntry, keepMs: number): Promise<boolean> {
    const { body, result, ...rest } = entry;
    const head: Head = { ...rest, bytes: body.length + result.length };
    try {
      const [stamp, overlappingWrites] = await Promise.all([
        this.#stampOf(scope),
        this.redis.run((client) => client.zcount(marksKey(scope.server), entry.askedAt, '+inf')),
      ]);
      if (entry.stamp !== stamp || overlappingWrites > 0) return false;
      const values = [JSON.stringify(head), body, result, Math.max(1, keepMs), Date.now()];
      const kept = await this.redis.run((client) => client.eval(SAVE, 1, entryKey(key), ...values), head.bytes);
      if (kept) this.#copies.set(key, entry);
      return kept === 1;
    } catch {
      return false;
    }
  }

  async drop(server?: string, tool?: string): Promise<boolean> {
    const name = scopeName(server, tool);
    try {
      await this.redis.run((client) => this.#increment(client, name));
      return true;
    } catch {
      this.#unsentDrops.add(name);
      return false;
    }
  }

  async dropCredential(credential: string, keepMs: number): Promise<void> {
    await this.redis
      .run((client) => this.#deny(client, credential, keepMs))
      .catch(() => this.#unsentDenials.set(credential, keepMs));
  }

  beginWrite(server: string, holdMs: number) {
    const [key, id] = [marksKey(server), randomUUID()];
    // The mark is in place whenever the stamp changes, so that a read which sees the new stamp also meets the mark.
    return markWrite(holdMs, async ({ until, drop }) => {
      const mark = (client: RedisClient) => client.eval(MARK_WRITE, 1, key, id, until ?? 0, Date.now() - MARK_KEPT_MS);
      if (until !== undefined) await this.redis.run(mark).catch(ignore);
      if (drop) await this.drop(server);
      if (until === undefined) await this.redis.run((client) => client.zrem(key, id)).catch(ignore);
    });
  }

  /** Replicas have the same config. */
  isCached(): boolean {
    return false;
  }

  async #read(scope: CacheScope, key: string): Promise<CacheLookup> {
    const stored = entryKey(key);
    const [stamp, headText] = await Promise.all([
      this.#stampOf(scope),
      this.redis.run((client) => client.hget(stored, 'head')),
    ]);
    const head: Head | undefined = headText ? JSON.parse(headText) : undefined;
    if (head?.stamp !== stamp) return { stamp, entry: undefined };
    const copy = this.#copies.get(key);
    if (copy?.stamp === stamp && copy.storedAt === head.storedAt && copy.etag === head.etag)
      return { stamp, entry: copy };
    const [sameHead, body, result] = await this.redis.run(
      (client) => client.hmgetBuffer(stored, 'head', 'body', 'result'),
      head.bytes,
    );
    if (sameHead?.toString() !== headText) return this.#read(scope, key);
    const entry = { ...head, body: readyBody(body as Buffer), result: String(result) };
    this.#copies.set(key, entry);
    return { stamp, entry };
  }

  async #stampOf(scope: CacheScope): Promise<string> {
    const { credential } = scope;
    const [drops, denial] = await Promise.all([
      this.#dropsOf(scope),
      credential && this.redis.run((client) => client.hget(DURABLE_VALUES, denialKey(credential))),
    ]);
    return denial ? `${drops}.${denial}` : drops;
  }

  async #dropsOf(scope: CacheScope): Promise<string> {
    const names = scopeNames(scope);
    const known = names.map((name) => this.#highestCounts.get(name) ?? 0);
    const counts = (await this.redis.run((client) => client.hmget(DROPS, ...names))).map(Number);
    // Redis is new, or came back from an older snapshot and has forgotten drops that this process saw.
    const forgotten = names.filter((_, index) => (counts[index] as number) < (known[index] as number));
    if (forgotten.length > 0 || counts[0] === 0) {
      await this.redis.run(async (client) => {
        await Promise.all(forgotten.map((name) => this.#increment(client, name)));
        await client.hsetnx(DROPS, scopeName(), Date.now());
      });
      return this.#dropsOf(scope);
    }
    for (const [index, name] of names.entries()) this.#rememberCount(name, counts[index] as number);
    return counts.join('.');
  }

  async #increment(client: RedisClient, name: string): Promise<void> {
    const atLeast = Math.max(Date.now(), (this.#highestCounts.get(name) ?? 0) + 1);
    this.#rememberCount(name, (await client.eval(INCREMENT, 1, DROPS, name, atLeast)) as number);
  }

  #rememberCount(name: string, count: number): void {
    if (count > (this.#highestCounts.get(name) ?? 0)) this.#highestCounts.set(name, count);
  }

  async #deny(client: RedisClient, credential: string, keepMs: number): Promise<void> {
    await evalDurable(client, 'write(unpack(ARGV))', denialKey(credential), randomUUID(), keepMs);
  }

  async dropAfterOutage(client: RedisClient): Promise<void> {
    for (const [credential, keepMs] of this.#unsentDenials) {
      await this.#deny(client, credential, keepMs);
      this.#unsentDenials.delete(credential);
    }
    for (const name of this.serversWithWrites?.().map((server) => scopeName(server)) ?? [scopeName()]) {
      this.#unsentDrops.add(name);
    }
    for (const name of this.#unsentDrops) {
      this.#unsentDrops.delete(name);
      await this.#increment(client, name).catch((error) => {
        this.#unsentDrops.add(name);
        throw error;
      });
    }
  }
}
