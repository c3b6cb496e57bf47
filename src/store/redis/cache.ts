// Cache entries in Redis, with copies in this process's memory. Every lookup asks Redis for the scope's stamp and the
// entry's head (all of it but the result), so a drop or a refresh on one replica is seen by the next call on any other.
// The copy only saves transferring the result again.
//
// During an outage, any replica may have run a write that it could not report, and may have died since. So a process
// that comes through an outage drops the entries of every server that has a write, before it uses the cache again.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { digest } from '../../base/digest.js';
import { entryCache, readyBody } from '../entries.js';
import {
  type CacheEntry,
  type CacheLookup,
  type CacheScope,
  type CacheStore,
  scopeName,
  scopeNames,
} from '../store.js';
import type { RedisClient, RedisConnection } from './connection.js';
import { isBeingWritten, markWrite } from './running-writes.js';

const DROPS = 'mcp-rest:drops';

/**
 * Saves an entry, unless the one there comes from a later call. Entries stay out of the last quarter of `maxmemory`,
 * because a full Redis would evict or refuse idempotency and job records.
 */
const SAVE = `
local memory = tostring(redis.pcall('INFO', 'memory'))
local used = tonumber(memory:match('used_memory:(%d+)') or 0)
local limit = tonumber(memory:match('maxmemory:(%d+)') or 0)
local existing = redis.call('HGET', KEYS[1], 'head')
if existing then
  local theirs, ours = cjson.decode(existing), cjson.decode(ARGV[1])
  if theirs.stamp == ours.stamp and theirs.askedAt > ours.askedAt then return 0 end
  redis.call('DEL', KEYS[1])
end
if limit > 0 and used + #ARGV[2] + #ARGV[3] > limit * 0.75 then return 0 end
redis.call('HSET', KEYS[1], 'head', ARGV[1], 'body', ARGV[2], 'result', ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[4])`;

/** Raises a drop counter to at least the current time, so that it cannot repeat a value after Redis has lost data. */
const INCREMENT = `
local count = math.max(tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) + 1, tonumber(ARGV[2]))
redis.call('HSET', KEYS[1], ARGV[1], string.format('%d', count))
return count`;

type Head = Omit<CacheEntry, 'body' | 'result'> & { bytes: number };

/** The 1 is the entry's format, so the entries of a release with another format are never found. */
const entryKey = (key: string) => `mcp-rest:cache:1:${digest(key)}`;

export class RedisCache implements CacheStore {
  serversWithWrites?: () => string[];
  #copies;
  #unsentDrops = new Set<string>();
  #highestCounts = new Map<string, number>();
  #nextLookups = new Map<string, Promise<CacheLookup | undefined>>();

  constructor(
    private readonly redis: RedisConnection,
    maxBytes: number,
  ) {
    this.#copies = entryCache(maxBytes);
    redis.onRecovery = (client) => this.#dropAfterOutage(client);
  }

  get bytes(): number {
    return this.#copies.calculatedSize;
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
      const [stamp, written] = await Promise.all([this.#stampOf(scope), isBeingWritten(this.redis, scope.server)]);
      if (entry.stamp !== stamp || written) return false;
      const values = [JSON.stringify(head), body, result, Math.max(1, keepMs)];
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

  async suspend(server: string): Promise<() => Promise<void>> {
    // The mark comes first, so that a read which sees the new stamp also sees that a write is running.
    const resume = await markWrite(this.redis, server);
    await this.drop(server);
    return resume;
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
      (client) => client.hmget(stored, 'head', 'body', 'result'),
      head.bytes,
    );
    if (sameHead !== headText) return this.#read(scope, key);
    const entry = { ...head, body: readyBody(body as string), result: result as string };
    this.#copies.set(key, entry);
    return { stamp, entry };
  }

  async #stampOf(scope: CacheScope): Promise<string> {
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
      return this.#stampOf(scope);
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

  async #dropAfterOutage(client: RedisClient): Promise<void> {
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
