// Cache entries on disk, with copies of the hot ones in memory. Every change to the cache raises one counter on disk, and
// every lookup reads it. While it stands still, a copy is current and a hit costs that one read. So a write, purge or
// refresh in one process is seen by the next call in any other.
import { randomUUID } from 'node:crypto';
import type { Database as Lmdb, RootDatabase } from 'lmdb';
import { LRUCache } from 'lru-cache';
import { ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import { EntryCache, isNewer, OWN_BUFFER_BYTES } from '../entries.js';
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
import type { Database } from './database.js';
import { Table } from './table.js';

const CHANGES = 'changes';
/** Entries leave a tenth of the disk free, up to this much, so that they never take the room that records need. */
const RESERVED_BYTES = 2 ** 28;
/** One save evicts no more rows than this, so that it cannot stall the process. Later saves evict the rest. */
const EVICTIONS_PER_SAVE = 1000;
/**
 * The parts of the cache's size on disk that all rows, the tool lists among them, and the rows of one commit may take. The
 * rest of the file is free pages: LMDB reuses a page only two commits later, and a large row needs its pages in one run.
 */
const ROWS_SHARE = 0.45;
const TOOL_LISTS_SHARE = 1 / 16;
const COMMIT_SHARE = 1 / 32;
/** A commit copies the pages of the index that each of its rows changes. */
const INDEX_PAGES_BYTES = 8192;

export function openCacheTables(root: RootDatabase) {
  return {
    entries: new Table(root, 'entries'),
    toolLists: new Table(root, 'toolLists'),
    denials: new Table(root, 'denials'),
    /** CHANGES, the counters of drops, and a row for each server that some process caches. */
    counters: root.openDB('counters', { encoding: 'ordered-binary' }) as Lmdb<number, string>,
    writeMarks: root.openDB('writeMarks', { encoding: 'ordered-binary' }) as Lmdb<true, [string, number, string]>,
  };
}

export type CacheTables = ReturnType<typeof openCacheTables>;

/** `checkedAt` is the value of CHANGES at which the row with this `serial` was last seen to be current. */
type Copy = CacheEntry & { serial: number; checkedAt: number };

const raise = ({ counters }: CacheTables, name: string) => counters.putSync(name, (counters.get(name) ?? 0) + 1);

function dropIn(tables: CacheTables, name: string): void {
  raise(tables, digest(name));
  raise(tables, CHANGES);
}

function stampIn({ counters, denials }: CacheTables, scope: CacheScope): string {
  const drops = scopeNames(scope).map((name) => counters.get(digest(name)) ?? 0);
  const denial = scope.credential && denials.serialOf(digest(scope.credential));
  return (denial ? [...drops, denial] : drops).join('.');
}

/** A row is a line of JSON with these fields, then the body, then the result. */
type Fields = [
  stamp: string,
  askedAt: number,
  storedAt: number,
  etag: string,
  omitted: string | null,
  bodyBytes: number,
];

function encode({ stamp, askedAt, storedAt, etag, omitted, body, result }: CacheEntry): (string | Buffer)[] {
  const fields: Fields = [stamp, askedAt, storedAt, etag, omitted ?? null, Buffer.byteLength(body)];
  return [`${JSON.stringify(fields)}\n`, body, result];
}

/** A large body is left as a view of the row, which is valid only until the next read. */
function decode(row: Buffer, serial: number): Copy {
  const bodyAt = row.indexOf(10) + 1;
  const [stamp, askedAt, storedAt, etag, omitted, bodyBytes]: Fields = JSON.parse(row.toString('utf8', 0, bodyAt));
  const resultAt = bodyAt + bodyBytes;
  const body = bodyBytes < OWN_BUFFER_BYTES ? row.toString('utf8', bodyAt, resultAt) : row.subarray(bodyAt, resultAt);
  const result = row.toString('utf8', resultAt);
  return { stamp, askedAt, storedAt, etag, omitted: omitted ?? undefined, body, result, serial, checkedAt: -1 };
}

export class DiskCache implements CacheStore {
  #copies: EntryCache<Copy>;
  #nextChanges: Promise<number | undefined> | undefined;
  #stamps = { changes: -1, byScope: new WeakMap<CacheScope, string>() };
  /** Drops that the disk has refused. Until it takes them, this process does not use the cache. */
  #unsavedDrops = new Map<string, (tables: CacheTables) => void>();
  /** Large bodies that may still be on their way to a caller, by serial. Hits share one even if it is too large for a copy. */
  #largeBodies = new LRUCache<number, WeakRef<Buffer>>({ max: 64 });
  #cachedServers = new Set<string>();
  #addingBytes = 0;
  #lastAdd: Promise<unknown> | undefined;

  constructor(
    private readonly database: Database<CacheTables>,
    memoryBytes: number,
    private readonly diskBytes: number,
  ) {
    this.#copies = new EntryCache(memoryBytes);
  }

  readonly toolLists: ToolLists = {
    get: (key) => this.#tryRead(({ toolLists }) => toolLists.getText(digest(key))),
    set: async (key, text) => {
      await this.#tryAdd(text.length, (tables) => {
        tables.toolLists.put(digest(key), [text], TOOL_LIST_MS);
        this.#evict(tables);
      });
    },
  };

  get bytes(): number {
    return this.#copies.bytes;
  }

  get hasUnsavedDrops(): boolean {
    return this.#unsavedDrops.size > 0;
  }

  /** The lookups of calls that start together share a read of CHANGES, which is made after the last of them has asked. */
  lookup(scope: CacheScope, key: string): Promise<CacheLookup | undefined> {
    this.#nextChanges ??= Promise.resolve().then(() => {
      this.#nextChanges = undefined;
      return this.hasUnsavedDrops ? undefined : this.#tryRead(({ counters }) => counters.get(CHANGES) ?? 0);
    });
    return this.#nextChanges.then((changes) => {
      if (changes === undefined) return undefined;
      const copy = this.#copies.get(key);
      if (copy?.checkedAt === changes) return { stamp: copy.stamp, entry: copy };
      return this.#tryRead((tables) => this.#lookUpOnDisk(tables, scope, key, copy));
    });
  }

  async save(scope: CacheScope, key: string, entry: CacheEntry, keepMs: number): Promise<boolean> {
    const id = digest(key);
    const { server } = scope;
    const serial = await this.#tryAdd(entry.body.length + entry.result.length, (tables) => {
      const { entries, writeMarks } = tables;
      const [mark] = writeMarks.getKeys({ start: [server, entry.askedAt], end: [server, Number.MAX_VALUE], limit: 1 });
      if (mark || entry.stamp !== stampIn(tables, scope)) return undefined;
      const existing = entries.serialOf(id);
      if (existing && isNewer(decode(entries.contentOf(id, existing), existing), entry)) return undefined;
      const serial = entries.put(id, encode(entry), Math.max(1, keepMs));
      this.#evict(tables);
      raise(tables, CHANGES);
      return serial;
    });
    if (serial === undefined) {
      // A denial that expires changes a stamp without raising CHANGES, so what is remembered of it may be wrong.
      this.#copies.delete(key);
      this.#stamps.byScope.delete(scope);
      return false;
    }
    const { stamp, askedAt, storedAt, etag, omitted, body, result } = entry;
    this.#copies.set(key, { stamp, askedAt, storedAt, etag, omitted, body, result, serial, checkedAt: -1 });
    return true;
  }

  drop(server?: string, tool?: string): Promise<boolean> {
    const name = scopeName(server, tool);
    if (server === undefined) this.#copies.clear();
    return this.#drop(name, (tables) => dropIn(tables, name));
  }

  async dropCredential(credential: string, keepMs: number): Promise<void> {
    await this.#drop(credential, (tables) => {
      tables.denials.put(digest(credential), [], keepMs);
      raise(tables, CHANGES);
    });
  }

  beginWrite(server: string, holdMs: number) {
    const id = randomUUID();
    let markedUntil: number | undefined;
    const moveMark = ({ writeMarks }: CacheTables, until: number | undefined) => {
      if (markedUntil !== undefined) writeMarks.removeSync([server, markedUntil, id]);
      if (until !== undefined) writeMarks.putSync([server, until, id], true);
      markedUntil = until;
      const old = writeMarks.getKeys({ start: [server], end: [server, Date.now() - MARK_KEPT_MS], limit: 2 });
      for (const mark of [...old]) writeMarks.removeSync(mark);
    };
    // The two writes share a commit.
    return markWrite(holdMs, ({ until, drop }) =>
      Promise.all([this.database.write((tables) => moveMark(tables, until)).catch(ignore), drop && this.drop(server)]),
    );
  }

  isCached(server: string): boolean {
    // A cache that cannot be read may hold anything.
    if (this.database.failure) return !this.database.isAbsent;
    return this.#cachedServers.has(server) || !!this.#tryRead(({ counters }) => counters.get(`cached:${server}`));
  }

  /** Only in a write. Brings the cache toward its size on disk. */
  #evict({ entries, toolLists }: CacheTables): void {
    toolLists.evict(this.diskBytes * TOOL_LISTS_SHARE, EVICTIONS_PER_SAVE);
    entries.evict(this.diskBytes * ROWS_SHARE - toolLists.bytes, EVICTIONS_PER_SAVE);
  }

  async retryDrops(): Promise<void> {
    if (!this.hasUnsavedDrops || this.database.problem) return;
    await Promise.all([...this.#unsavedDrops].map(([name, work]) => this.#drop(name, work)));
  }

  /** A drop is tried even on a full disk, where LMDB can nearly always make it in pages that it has freed. */
  async #drop(name: string, work: (tables: CacheTables) => void): Promise<boolean> {
    try {
      await this.database.write(work);
      this.#unsavedDrops.delete(name);
      return true;
    } catch {
      if (!this.database.isAbsent) this.#unsavedDrops.set(name, work);
      return this.database.isAbsent;
    }
  }

  #lookUpOnDisk(tables: CacheTables, scope: CacheScope, key: string, copy: Copy | undefined): CacheLookup {
    const changes = tables.counters.get(CHANGES) ?? 0;
    const stamp = this.#stampAt(changes, tables, scope);
    const id = digest(key);
    const serial = tables.entries.serialOf(id);
    if (serial === undefined) return { stamp, entry: undefined };
    const entry = copy?.serial === serial ? copy : this.#load(tables, id, serial);
    if (entry.stamp !== stamp) return { stamp, entry: undefined };
    entry.checkedAt = changes;
    if (entry !== copy) this.#copies.set(key, entry);
    return { stamp, entry };
  }

  #load({ entries }: CacheTables, id: string, serial: number): Copy {
    const copy = decode(entries.contentOf(id, serial), serial);
    if (typeof copy.body === 'string') return copy;
    const body = this.#largeBodies.get(serial)?.deref() ?? Buffer.from(copy.body);
    this.#largeBodies.set(serial, new WeakRef(body));
    copy.body = body;
    return copy;
  }

  #stampAt(changes: number, tables: CacheTables, scope: CacheScope): string {
    if (this.#stamps.changes !== changes) this.#stamps = { changes, byScope: new WeakMap() };
    let stamp = this.#stamps.byScope.get(scope);
    if (stamp === undefined) {
      stamp = stampIn(tables, scope);
      this.#stamps.byScope.set(scope, stamp);
      this.#announce(tables, scope.server);
    }
    return stamp;
  }

  /** Tells the processes that have no cache settings for this server that their writes must drop its entries too. */
  #announce({ counters }: CacheTables, server: string): void {
    if (this.#cachedServers.has(server)) return;
    this.#cachedServers.add(server);
    const name = `cached:${server}`;
    if (counters.get(name)) return;
    this.database.write((tables) => raise(tables, name)).catch(() => this.#cachedServers.delete(server));
  }

  #tryRead<Value>(work: (tables: CacheTables) => Value): Value | undefined {
    try {
      return this.database.failure ? undefined : this.database.read(work);
    } catch {
      return undefined;
    }
  }

  /** Makes a write that adds about so many bytes, once a commit has room for them. It is skipped if the disk has none. */
  async #tryAdd<Value>(contentBytes: number, work: (tables: CacheTables) => Value): Promise<Value | undefined> {
    const bytes = contentBytes + INDEX_PAGES_BYTES;
    const mostBytes = this.diskBytes * COMMIT_SHARE;
    if (bytes > mostBytes) return undefined;
    while (this.#addingBytes + bytes > mostBytes) await this.#lastAdd;
    this.#addingBytes += bytes;
    const adding = this.#add(bytes, work).finally(() => {
      this.#addingBytes -= bytes;
    });
    this.#lastAdd = adding;
    return adding;
  }

  async #add<Value>(bytes: number, work: (tables: CacheTables) => Value): Promise<Value | undefined> {
    try {
      if (this.database.problem) return undefined;
      const { free, total } = this.database.space;
      return free - bytes < Math.min(RESERVED_BYTES, total / 10) ? undefined : await this.database.write(work);
    } catch {
      return undefined;
    }
  }
}
