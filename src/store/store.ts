// What the gateway remembers, behind one interface: cache entries, tool lists, records, budgets and usage. One contract
// suite holds every store to it. keys.ts says whom each of them belongs to.
//
// A cache entry may be evicted at any time. A record is never evicted, because a forgotten idempotency record would let
// a write run twice.
//
// Entries are dropped by stamps. The whole cache, each server and each tool has a counter of its drops, and a tool's
// stamp is those three counters together. An entry carries the stamp from before its call began, and is served only
// while that is still the tool's stamp. So a drop costs the same for any number of entries, and also catches the
// results of calls that were still running.
import type { Awaitable } from '../async/promises.js';
import type { Outcome } from '../base/errors.js';
import type { Rate } from '../base/units.js';

/** The server and tool that an entry belongs to. */
export interface CacheScope {
  /** A `serverId`. */
  readonly server: string;
  readonly name: string;
  /** A digest that names the server and the upstream credential, where an upstream may come to deny that credential. */
  readonly credential?: string;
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

/** Reports how a write ended. */
export type EndWrite = (outcome: Outcome) => Awaitable<void>;

/** No method rejects. */
export interface CacheStore {
  /** Returns `undefined` while the store cannot tell whether its entries are current. */
  lookup(scope: CacheScope, key: string): Awaitable<CacheLookup | undefined>;
  /** Says whether the entry was kept. */
  save(scope: CacheScope, key: string, entry: CacheEntry, keepMs: number): Awaitable<boolean>;
  /** Drops everything, a server's entries or a tool's. False means that other processes will learn of it later. */
  drop(server?: string, tool?: string): Awaitable<boolean>;
  /** Drops the entries of one credential. `keepMs` is the longest that any of them is kept. */
  dropCredential(credential: string, keepMs: number): Awaitable<void>;
  /**
   * No process stores a read of this server that overlaps the write, and its entries are dropped unless the write was
   * not run. A write whose outcome is unknown, or whose process dies, may still land, so it counts for `holdMs` longer.
   */
  beginWrite(server: string, holdMs: number): Awaitable<EndWrite>;
  /** Whether a process with another config may hold entries of this server, which our writes must then drop. */
  isCached(server: string): boolean;
  /** Set by the gateway. It names the servers whose entries a write can outdate, which an outage of the store drops. */
  serversWithWrites?: () => string[];
  /** What the entries take of this process's memory. */
  readonly bytes: number;
}

/** Tool lists, so that a start during an outage can serve hits and documents. They may be evicted. No method rejects. */
export interface ToolLists {
  get(key: string): Awaitable<string | undefined>;
  set(key: string, text: string): Awaitable<void>;
}

export const TOOL_LIST_MS = 30 * 86_400_000;

/**
 * Text that stays until it expires or is removed. Every method rejects with `overloaded` if the store is unreachable.
 * A record with an `account` counts toward that account's share of the room, and is always written with the same one.
 */
export interface Records {
  get(key: string): Promise<string | undefined>;
  /** For a record with an account, which has about so many bytes. */
  getBytes(key: string, bytes: number): Promise<Buffer | undefined>;
  set(key: string, value: string | Buffer, ttlMs?: number, account?: string): Promise<void>;
  /** Replaces `expected` by `next` in one step, where `undefined` means no record. */
  swap(
    key: string,
    expected: string | undefined,
    next: string | undefined,
    ttlMs: number,
    account?: string,
  ): Promise<boolean>;
  remove(key: string): Promise<void>;
  /**
   * Only in a store that replicas of release 0.1 may share. They cannot see our records, so this takes the key under which
   * they would look, and makes them refuse the request. Resolves to false if one of them has a record there already.
   */
  reserveFormatOneKey?(key: string, ttlMs: number): Promise<boolean>;
  /** Rejects if the account should start no new work. Work that has started can always record its end. */
  assertRoom(account: string): Promise<void>;
  /** The store has only just come back, so live processes may not have renewed their leases yet. */
  readonly justRecovered: boolean;
}

/**
 * A budget that spans servers. Each call is charged to one `address`, and the limit applies to the sum over `addresses`.
 * So gateways with other servers do not share it, and adding a server to the config does not start it afresh.
 */
export interface Budget {
  readonly name: string;
  readonly address: string;
  readonly addresses: ReadonlySet<string>;
}

export type Spend = { granted: true; refund(): void } | { granted: false; retryAfterMs: number };

export const USAGE_COUNTERS = ['calls', 'upstreamCalls', 'cost', 'saved'] as const;

/** The values of USAGE_COUNTERS, in that order, by a text that says whose they are. */
export type UsageCounts = Map<string, number[]>;

export const addCounts = (sums: number[] | undefined, values: number[]): number[] =>
  values.map((value, index) => value + (sums?.[index] ?? 0));

export interface UsageBatch {
  /** A batch is sent again after a failure. These two let the store see that it has added it already. */
  writer: string;
  serial: number;
  day: string;
  counts: UsageCounts;
}

/** How long a store remembers a writer's last batch. */
export const USAGE_RETRY_MS = 3_600_000;

/** Counts by day (YYYY-MM-DD). Every method rejects with `overloaded` if the store is unreachable. */
export interface UsageStore {
  add(batch: UsageBatch): Promise<void>;
  days(): Promise<string[]>;
  read(day: string): Promise<UsageCounts>;
  remove(day: string): Promise<void>;
}

export interface Store {
  /** Whether other processes see the same state. */
  readonly shared: boolean;
  readonly reachable: boolean;
  /** Why the store cannot be used in full, and what to do about it. */
  readonly problem?: string | undefined;
  readonly cache: CacheStore;
  readonly toolLists: ToolLists;
  readonly records: Records;
  readonly usage: UsageStore;
  /** Takes one call from a budget. Rejects with `overloaded` if the store is unreachable and the window is long. */
  spend(budget: Budget | string, rate: Rate): Awaitable<Spend>;
  close(): Promise<void>;
}

export interface StoreLimits {
  cacheSize: number;
  recordsSize: number;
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
