// The store of one process. Everything in it ends with the process.
import { LRUCache } from 'lru-cache';
import { asBudget, LocalBudgets } from './budgets.js';
import { type Moment, msSince, thisMoment } from './clock.js';
import { EntryCache, isNewer, readyBody } from './entries.js';
import { assertWithinShare } from './room.js';
import {
  addCounts,
  type CacheEntry,
  type CacheScope,
  type CacheStore,
  type EndWrite,
  type Records,
  type Store,
  type StoreLimits,
  scopeName,
  scopeNames,
  type UsageCounts,
  type UsageStore,
} from './store.js';

const RECORD_OVERHEAD = 300;
const SWEEP_MS = 10_000;
/** A session keeps the list that it uses. These are only the lists of sessions that have ended. */
const TOOL_LISTS_BYTES = 16 * 2 ** 20;

class MemoryCache implements CacheStore {
  #entries;
  #drops = new Map<string, number>();
  #stamps = new WeakMap<CacheScope, string>();
  /** For each credential that was denied, a number that no denial has had before. */
  #denials = new Map<string, { serial: number; deniedAt: Moment; keepMs: number }>();
  #lastDenial = 0;
  #writes = new Map<string, { running: number; heldUntil: number }>();

  constructor(maxBytes: number) {
    this.#entries = new EntryCache(maxBytes);
  }

  get bytes(): number {
    return this.#entries.bytes;
  }

  lookup(scope: CacheScope, key: string) {
    const denial = scope.credential && this.#denials.get(scope.credential)?.serial;
    const stamp = denial ? `${this.#stampOf(scope)}.${denial}` : this.#stampOf(scope);
    const entry = this.#entries.get(key);
    return { stamp, entry: entry?.stamp === stamp ? entry : undefined };
  }

  save(scope: CacheScope, key: string, entry: CacheEntry): boolean {
    const writes = this.#writes.get(scope.server);
    if (writes && (writes.running > 0 || entry.askedAt < writes.heldUntil)) return false;
    const { stamp, entry: existing } = this.lookup(scope, key);
    return entry.stamp === stamp && !isNewer(existing, entry) && this.#entries.set(key, entry);
  }

  drop(server?: string, tool?: string): boolean {
    const name = scopeName(server, tool);
    this.#drops.set(name, (this.#drops.get(name) ?? 0) + 1);
    this.#stamps = new WeakMap();
    if (server === undefined) this.#entries.clear();
    return true;
  }

  dropCredential(credential: string, keepMs: number): void {
    this.#denials.set(credential, { serial: ++this.#lastDenial, deniedAt: thisMoment(), keepMs });
  }

  sweep(): void {
    for (const [credential, { deniedAt, keepMs }] of this.#denials) {
      if (msSince(deniedAt) >= keepMs) this.#denials.delete(credential);
    }
  }

  beginWrite(server: string, holdMs: number): EndWrite {
    const writes = this.#writes.get(server) ?? { running: 0, heldUntil: 0 };
    this.#writes.set(server, writes);
    writes.running++;
    return (outcome) => {
      writes.running--;
      if (outcome === 'unknown') writes.heldUntil = Math.max(writes.heldUntil, Date.now() + holdMs);
      if (outcome !== 'not-run') this.drop(server);
    };
  }

  isCached(): boolean {
    return false;
  }

  #stampOf(scope: CacheScope): string {
    let stamp = this.#stamps.get(scope);
    if (stamp === undefined) {
      stamp = scopeNames(scope)
        .map((name) => this.#drops.get(name) ?? 0)
        .join('.');
      this.#stamps.set(scope, stamp);
    }
    return stamp;
  }
}

interface MemoryRecord {
  /** A large value is kept as bytes, outside the heap. */
  value: string | Buffer;
  bytes: number;
  writtenAt: Moment;
  ttlMs: number;
  account: string | undefined;
}

const hasExpired = ({ writtenAt, ttlMs }: MemoryRecord) => msSince(writtenAt) >= ttlMs;

class MemoryRecords implements Records {
  #records = new Map<string, MemoryRecord>();
  #accounts = new Map<string, number>();
  #bytes = 0;
  readonly justRecovered = false;

  constructor(private readonly maxBytes: number) {}

  async get(key: string) {
    return this.#read(key)?.toString();
  }

  async getBytes(key: string) {
    const value = this.#read(key);
    return typeof value === 'string' ? Buffer.from(value) : value;
  }

  async set(key: string, value: string | Buffer, ttlMs = Number.POSITIVE_INFINITY, account?: string) {
    this.#remove(key);
    const bytes = RECORD_OVERHEAD + key.length + Buffer.byteLength(value);
    const record = { value: readyBody(value), bytes, writtenAt: thisMoment(), ttlMs, account };
    this.#records.set(key, record);
    this.#charge(account, bytes);
  }

  async swap(key: string, expected: string | undefined, next: string | undefined, ttlMs: number, account?: string) {
    if (this.#read(key)?.toString() !== expected) return false;
    await (next === undefined ? this.remove(key) : this.set(key, next, ttlMs, account));
    return true;
  }

  async remove(key: string) {
    this.#remove(key);
  }

  async assertRoom(account: string) {
    const used = { total: this.#bytes, own: this.#accounts.get(account) ?? 0, accounts: this.#accounts.size };
    assertWithinShare(used, this.maxBytes);
  }

  #read(key: string): string | Buffer | undefined {
    const record = this.#records.get(key);
    return record && !hasExpired(record) ? record.value : undefined;
  }

  #remove(key: string): void {
    const record = this.#records.get(key);
    if (record) this.#charge(record.account, -record.bytes);
    this.#records.delete(key);
  }

  #charge(account: string | undefined, bytes: number): void {
    if (account === undefined) return;
    this.#bytes += bytes;
    const held = (this.#accounts.get(account) ?? 0) + bytes;
    if (held > 0) this.#accounts.set(account, held);
    else this.#accounts.delete(account);
  }

  sweep(): void {
    for (const [key, record] of this.#records) if (hasExpired(record)) this.#remove(key);
  }
}

function memoryUsage(): UsageStore {
  const days = new Map<string, UsageCounts>();
  return {
    async add({ day, counts }) {
      const sums: UsageCounts = days.get(day) ?? new Map();
      days.set(day, sums);
      for (const [key, values] of counts) sums.set(key, addCounts(sums.get(key), values));
    },
    days: async () => [...days.keys()],
    read: async (day) => new Map(days.get(day)),
    remove: async (day) => void days.delete(day),
  };
}

export function memoryStore(limits: StoreLimits): Store {
  const records = new MemoryRecords(limits.recordsSize);
  const cache = new MemoryCache(limits.cacheSize);
  const sweeper = setInterval(() => {
    cache.sweep();
    records.sweep();
  }, SWEEP_MS).unref();
  const budgets = new LocalBudgets();
  const toolLists = new LRUCache<string, string>({
    maxSize: TOOL_LISTS_BYTES,
    sizeCalculation: (text, key) => RECORD_OVERHEAD + key.length + 2 * text.length,
  });
  return {
    shared: false,
    reachable: true,
    cache,
    toolLists: { get: (key) => toolLists.get(key), set: (key, text) => void toolLists.set(key, text) },
    records,
    usage: memoryUsage(),
    spend: (budget, rate) => budgets.spend(asBudget(budget), rate),
    close: async () => clearInterval(sweeper),
  };
}
