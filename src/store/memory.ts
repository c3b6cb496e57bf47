// The store of one process. Everything in it ends with the process.
import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';
import type { Limits } from '../config/schema.js';
import { LocalBudgets } from './budgets.js';
import { entryCache } from './entries.js';
import {
  type CacheEntry,
  type CacheScope,
  type CacheStore,
  type Records,
  type Store,
  scopeName,
  scopeNames,
} from './store.js';

const RECORD_OVERHEAD = 200;
const SWEEP_MS = 10_000;

class MemoryCache implements CacheStore {
  #entries;
  #drops = new Map<string, number>();
  #stamps = new WeakMap<CacheScope, string>();

  constructor(maxBytes: number) {
    this.#entries = entryCache(maxBytes);
  }

  get bytes(): number {
    return this.#entries.calculatedSize;
  }

  lookup(scope: CacheScope, key: string) {
    const stamp = this.#stampOf(scope);
    const entry = this.#entries.get(key);
    return { stamp, entry: entry?.stamp === stamp ? entry : undefined };
  }

  save(scope: CacheScope, key: string, entry: CacheEntry): boolean {
    const { stamp, entry: existing } = this.lookup(scope, key);
    if (entry.stamp !== stamp || (existing && existing.askedAt > entry.askedAt)) return false;
    return this.#entries.set(key, entry).has(key);
  }

  drop(server?: string, tool?: string): boolean {
    const name = scopeName(server, tool);
    this.#drops.set(name, (this.#drops.get(name) ?? 0) + 1);
    this.#stamps = new WeakMap();
    if (server === undefined) this.#entries.clear();
    return true;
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

/** Nothing is evicted: a forgotten idempotency record would let a write run twice. A full store refuses new work. */
class MemoryRecords implements Records {
  #records = new Map<string, { value: string; expiresAt: number }>();
  #bytes = 0;
  readonly justRecovered = false;
  readonly sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();

  constructor(private readonly maxBytes: number) {}

  async get(key: string) {
    return this.#read(key);
  }

  async set(key: string, value: string, ttlMs = Number.POSITIVE_INFINITY) {
    this.#write(key, value, ttlMs);
  }

  async swap(key: string, expected: string | undefined, next: string | undefined, ttlMs: number) {
    if (this.#read(key) !== expected) return false;
    this.#write(key, next, ttlMs);
    return true;
  }

  assertRoom(): void {
    if (this.#bytes < this.maxBytes) return;
    const detail = `Job and idempotency records fill ${formatSize(this.maxBytes)}. Raise limits.recordsSize or set redis.`;
    throw new GatewayError('overloaded', detail, { retryAfterMs: SWEEP_MS });
  }

  #read(key: string): string | undefined {
    const record = this.#records.get(key);
    return record && record.expiresAt > Date.now() ? record.value : undefined;
  }

  #write(key: string, value: string | undefined, ttlMs: number): void {
    const sizeOf = (text: string | undefined) => (text === undefined ? 0 : RECORD_OVERHEAD + key.length + text.length);
    this.#bytes += sizeOf(value) - sizeOf(this.#records.get(key)?.value);
    if (value === undefined) this.#records.delete(key);
    else this.#records.set(key, { value, expiresAt: Date.now() + ttlMs });
  }

  #sweep(): void {
    const now = Date.now();
    for (const [key, { expiresAt }] of this.#records) if (expiresAt <= now) this.#write(key, undefined, 0);
  }
}

export function memoryStore(limits: Pick<Limits, 'cacheSize' | 'recordsSize'>): Store {
  const records = new MemoryRecords(limits.recordsSize);
  const budgets = new LocalBudgets();
  return {
    shared: false,
    reachable: true,
    cache: new MemoryCache(limits.cacheSize),
    records,
    spend: (budget, rate) => budgets.spend(budget, rate),
    close: async () => clearInterval(records.sweeper),
  };
}
