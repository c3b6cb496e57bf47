import { setImmediate as nextTurn } from 'node:timers/promises';
import { digest } from '../base/digest.js';
import { entryCache, readyBody } from './entries.js';
import type { RedisClient, RedisLink } from './redis-link.js';
import { Roll } from './redis-roll.js';
import { isBeingWritten, markWrite } from './redis-writes.js';
import { type CacheEntry, type CacheLookup, type CacheScope, type CacheStore, scopeName, scopeNames } from './store.js';

const DROPS = 'mcp-rest:drops';

/**
 * Entries stay out of the last quarter of `maxmemory`. A full Redis would evict or refuse idempotency and job records,
 * whatever its policy.
 */
const SAVE = `
local memory = tostring(redis.pcall('INFO', 'memory'))
local used = tonumber(memory:match('used_memory:(%d+)') or 0)
local most = tonumber(memory:match('maxmemory:(%d+)') or 0)
local rival = redis.call('HGET', KEYS[1], 'head')
if rival then
  local theirs, ours = cjson.decode(rival), cjson.decode(ARGV[1])
  if theirs.stamp == ours.stamp and theirs.askedAt > ours.askedAt then return 0 end
  redis.call('DEL', KEYS[1])
end
if most > 0 and used + #ARGV[2] + #ARGV[3] > most * 0.75 then return 0 end
redis.call('HSET', KEYS[1], 'head', ARGV[1], 'body', ARGV[2], 'result', ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[4])`;

/** A counter moves to the time of the drop at least, so that it never repeats a value from before a data loss. */
const COUNT = `
local count = math.max(tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) + 1, tonumber(ARGV[2]))
redis.call('HSET', KEYS[1], ARGV[1], string.format('%d', count))
return count`;

type Head = Omit<CacheEntry, 'body' | 'result'> & { bytes: number };

/** The 1 is the entry's format: another release's entries are simply missed. */
const entryKey = (key: string) => `mcp-rest:cache:1:${digest(key)}`;

/**
 * Entries in Redis, with copies in memory. Each lookup asks Redis for the stamp and the entry's head, so a drop or a
 * refresh on one replica is seen by the very next call on any other; a copy saves moving the body.
 */
export class RedisCache implements CacheStore {
  readonly roll: Roll;
  #copies;
  #unsentDrops = new Set<string>();
  #highestCounts = new Map<string, number>();
  #nextLookups = new Map<string, Promise<CacheLookup | undefined>>();

  constructor(
    private readonly link: RedisLink,
    maxBytes: number,
  ) {
    this.#copies = entryCache(maxBytes);
    this.roll = new Roll(link, () => this.drop());
    link.onRecovery = (client) => this.#sendDrops(client);
  }

  get bytes(): number {
    return this.#copies.calculatedSize;
  }

  get owesDrops(): boolean {
    return this.#unsentDrops.size > 0;
  }

  /** Lookups of one key in one turn of the event loop share a read, which starts after the last of them asked. */
  lookup(scope: CacheScope, key: string) {
    if (!this.link.reachable || !this.roll.complete) return undefined;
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
      const [stamp, written] = await Promise.all([this.#stampOf(scope), isBeingWritten(this.link, scope.server)]);
      if (entry.stamp !== stamp || written) return false;
      const values = [JSON.stringify(head), body, result, Math.max(1, keepMs)];
      const kept = await this.link.run((client) => client.eval(SAVE, 1, entryKey(key), ...values), head.bytes);
      if (kept) this.#copies.set(key, entry);
      return kept === 1;
    } catch {
      return false;
    }
  }

  async drop(server?: string, tool?: string): Promise<boolean> {
    const name = scopeName(server, tool);
    try {
      await this.link.run((client) => this.#count(client, name));
      return true;
    } catch {
      this.#unsentDrops.add(name);
      return false;
    }
  }

  async suspend(server: string): Promise<() => Promise<void>> {
    // In this order, no read can find the new stamp without the mark.
    const resume = await markWrite(this.link, server);
    await this.drop(server);
    return resume;
  }

  async #read(scope: CacheScope, key: string): Promise<CacheLookup> {
    const stored = entryKey(key);
    const [stamp, headText] = await Promise.all([
      this.#stampOf(scope),
      this.link.run((client) => client.hget(stored, 'head')),
    ]);
    const head: Head | undefined = headText ? JSON.parse(headText) : undefined;
    if (head?.stamp !== stamp) return { stamp, entry: undefined };
    const copy = this.#copies.get(key);
    if (copy?.stamp === stamp && copy.storedAt === head.storedAt && copy.etag === head.etag)
      return { stamp, entry: copy };
    const [sameHead, body, result] = await this.link.run(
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
    const counts = (await this.link.run((client) => client.hmget(DROPS, ...names))).map(Number);
    // Redis is new, or came back from an older snapshot and has forgotten drops that this process saw.
    const forgotten = names.filter((_, index) => (counts[index] as number) < (known[index] as number));
    if (forgotten.length > 0 || counts[0] === 0) {
      await this.link.run(async (client) => {
        await Promise.all(forgotten.map((name) => this.#count(client, name)));
        await client.hsetnx(DROPS, scopeName(), Date.now());
      });
      return this.#stampOf(scope);
    }
    for (const [index, name] of names.entries()) this.#note(name, counts[index] as number);
    return counts.join('.');
  }

  async #count(client: RedisClient, name: string): Promise<void> {
    const atLeast = Math.max(Date.now(), (this.#highestCounts.get(name) ?? 0) + 1);
    this.#note(name, (await client.eval(COUNT, 1, DROPS, name, atLeast)) as number);
  }

  #note(name: string, count: number): void {
    if (count > (this.#highestCounts.get(name) ?? 0)) this.#highestCounts.set(name, count);
  }

  async #sendDrops(client: RedisClient): Promise<void> {
    for (const name of this.#unsentDrops) {
      this.#unsentDrops.delete(name);
      await this.#count(client, name).catch((error) => {
        this.#unsentDrops.add(name);
        throw error;
      });
    }
  }
}
