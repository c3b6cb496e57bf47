// What the gateway remembers, behind one interface: cache entries, records and budgets. One contract suite holds every
// store to it.
//
// A cache entry may be evicted at any time. A record is never evicted, because a forgotten idempotency record would let
// a write run twice.
//
// Entries are dropped by stamps. The whole cache, each server and each tool has a counter of its drops, and a tool's
// stamp is those three counters together. An entry carries the stamp from before its call began, and is served only
// while that is still the tool's stamp. So a drop costs the same for any number of entries, and also catches the
// results of calls that were still running.
import type { Awaitable } from '../async/promises.js';
import type { Rate } from '../base/units.js';

/** The server and tool that an entry belongs to. */
export interface CacheScope {
  readonly server: string;
  readonly name: string;
}

export interface CacheEntry {
  /** The scope's stamp from before the call began. */
  stamp: string;
  /** When the call began. Of two overlapping calls, the result of the later one is kept. */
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

export interface CacheStore {
  /** Returns `undefined` while the store cannot tell whether its entries are current. */
  lookup(scope: CacheScope, key: string): Awaitable<CacheLookup | undefined>;
  /** Says whether the entry was kept. */
  save(scope: CacheScope, key: string, entry: CacheEntry, keepMs: number): Awaitable<boolean>;
  /** Drops everything, a server's entries or a tool's. False means that other replicas will learn of it later. */
  drop(server?: string, tool?: string): Awaitable<boolean>;
  /** In a shared store: drops a server's entries and keeps no new ones, until the function it gives is called. */
  suspend?(server: string): Promise<() => Promise<void>>;
  /** Set by the gateway. It names the servers whose entries a write can outdate, which an outage of the store drops. */
  serversWithWrites?: () => string[];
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
  readonly justRecovered: boolean;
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
