import type { Awaitable } from '../async/promises.js';
import type { Rate } from '../base/units.js';

/** One tool's share of the cache. */
export interface CacheScope {
  readonly server: string;
  readonly name: string;
}

export interface CacheEntry {
  /** The scope's stamp from before the call began. The entry is dead once the scope has another. */
  stamp: string;
  /** When the call began. Of two overlapping calls, the later one's answer is the one to keep. */
  askedAt: number;
  storedAt: number;
  etag: string;
  body: string | Buffer;
  /** The MCP result as it came. */
  result: string;
  omitted: string | undefined;
}

export interface CacheLookup {
  stamp: string;
  entry: CacheEntry | undefined;
}

/** Results that may be evicted at any time. Dropping changes a stamp, so it costs the same for any number of entries. */
export interface CacheStore {
  /** `undefined` while the store cannot vouch for its entries. */
  lookup(scope: CacheScope, key: string): Awaitable<CacheLookup | undefined>;
  /** Says whether the entry was kept. */
  save(scope: CacheScope, key: string, entry: CacheEntry, keepMs: number): Awaitable<boolean>;
  /** Drops everything, a server's entries or a tool's. False means that other replicas will learn of it later. */
  drop(server?: string, tool?: string): Awaitable<boolean>;
  /** In a shared store: drops a server's entries and keeps no new ones, until the function it gives is called. */
  suspend?(server: string): Promise<() => Promise<void>>;
  readonly bytes: number;
}

/** Text that stays until it expires or is removed. Every method rejects with `overloaded` if the store is out of reach. */
export interface Records {
  get(key: string): Promise<string | undefined>;
  set(key: string, value: string, ttlMs?: number): Promise<void>;
  /** Replaces `expected` by `next` in one step, where `undefined` means no record. */
  swap(key: string, expected: string | undefined, next: string | undefined, ttlMs: number): Promise<boolean>;
  /** Throws if new work should not start. Work that has started can always record its end. */
  assertRoom(): void;
  /** The store has only just come back, so live processes may not have renewed their leases yet. */
  readonly settling: boolean;
}

export type Spend = { granted: true; refund(): void } | { granted: false; retryAfterMs: number };

export interface Store {
  /** Whether other processes see the same state. */
  readonly shared: boolean;
  readonly reachable: boolean;
  readonly cache: CacheStore;
  readonly records: Records;
  /** Takes one call from a budget. */
  spend(budget: string, rate: Rate): Awaitable<Spend>;
  close(): Promise<void>;
}

/** The names of the three counters that make up a stamp, widest first. */
export function scopeName(server?: string, tool?: string): string {
  return JSON.stringify([server, tool].filter((part) => part !== undefined));
}

export const scopeNames = ({ server, name }: CacheScope): string[] => [
  scopeName(),
  scopeName(server),
  scopeName(server, name),
];
