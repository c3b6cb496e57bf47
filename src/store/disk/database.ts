// One LMDB database, which any number of processes use at once. A read sees every commit that was made before it, by any
// process. A write is a transaction that resolves only once it is on the disk.
//
// A database that cannot be opened, or turns out to be damaged, is never repaired or replaced. It says once what is wrong
// and what to do, and from then on every read and write throws `overloaded` with that message.
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { constants as system } from 'node:os';
import type { RootDatabase, RootDatabaseOptionsWithPath } from 'lmdb';
import { type Deferred, deferred, settlesWithin } from '../../async/promises.js';
import { GatewayError, messageOf } from '../../base/errors.js';
import type { Events } from '../../base/events.js';
import { lazyRequire } from '../../base/lazy.js';
import { beginUnlessExiting } from '../exit.js';
import { Damage, Folder, LaterFormat } from './folder.js';
import { assertOwnProcessId, checkAfterCrash, SameProcessId } from './processes.js';
import { Table } from './table.js';

const lmdb = lazyRequire<typeof import('lmdb')>('lmdb');

/** A write that takes longer is given up, because the disk hangs or a stopped process holds the lock. */
const WRITE_TIMEOUT_MS = 10_000;
/** With less free space than this no new work starts, so that the work which has started can record its end. */
const MIN_FREE_BYTES = 2 ** 20;
const SPACE_CHECK_MS = 20;
const FULL = 'is on a disk that is full. Free some space there, or set stateDir to a folder on another disk.';

/** A program that embeds the gateway may open a folder several times. */
const usedFolders = new Set<string>();

export interface DatabaseSetup<Tables> {
  path: string;
  /** About how large it may grow. */
  bytes: number;
  /** What is lost with it, to complete "…, and with it". */
  holds: string;
  /** What the gateway does while it cannot be used. */
  meanwhile: string;
  openTables(root: RootDatabase): Tables;
}

interface QueuedWrite<Tables> {
  work: (tables: Tables) => unknown;
  done: Deferred<unknown>;
}

export class Database<Tables extends object> {
  /** Why it cannot be used for the rest of this process's life. */
  failure: string | undefined;
  /** Whether the folder is known to hold no data at all. */
  isAbsent = false;
  #folder: Folder;
  #open: { root: RootDatabase; tables: Tables; inode: number } | undefined;
  #queue: QueuedWrite<Tables>[] = [];
  #committing: Promise<void> | undefined;
  #space = { free: 0, total: 0, checkedAt: -Infinity };
  #wasFull = false;

  constructor(
    private readonly setup: DatabaseSetup<Tables>,
    private readonly events: Events,
  ) {
    this.#folder = new Folder(setup.path);
    try {
      this.#openFiles();
    } catch (error) {
      this.isAbsent = this.#folder.isAbsent();
      this.#fail(error);
    }
  }

  /** What keeps it from taking new work, if anything does. */
  get problem(): string | undefined {
    return this.failure ?? (this.#isFull() ? this.#describe(FULL) : undefined);
  }

  /** The free space on its disk, and the disk's size. */
  get space(): { free: number; total: number } {
    const now = performance.now();
    if (now - this.#space.checkedAt > SPACE_CHECK_MS) this.#space = { ...this.#folder.space(), checkedAt: now };
    return this.#space;
  }

  assertWritable(): void {
    const { problem } = this;
    if (problem) throw refusal(problem);
  }

  read<Value>(work: (tables: Tables) => Value): Value {
    if (this.failure || !this.#open) throw refusal(this.failure as string);
    try {
      this.#open.root.resetReadTxn();
      return work(this.#open.tables);
    } catch (error) {
      throw refusal(this.#fail(error));
    }
  }

  /** Runs `work` while no other process writes. Writes run in the order of their calls, and many share one commit. */
  write<Value>(work: (tables: Tables) => Value): Promise<Value> {
    if (this.failure) return Promise.reject(refusal(this.failure));
    const done = deferred<unknown>();
    this.#queue.push({ work, done });
    this.#committing ??= this.#commitAll();
    return done.promise as Promise<Value>;
  }

  /**
   * Records the file's size, and notices a folder that was removed under this process, which would otherwise go on with
   * a file that nobody shares.
   */
  async check(): Promise<void> {
    if (this.failure) return;
    try {
      const file = statSync(this.#folder.dataFile, { throwIfNoEntry: false });
      if (!file || file.ino !== this.#open?.inode) return void this.#fail(new Replaced());
      // This takes the processes that have died off the list of readers.
      this.#open.root.readerCheck();
      if (file.size <= this.#folder.recordedBytes || this.#isFull()) return;
      // While this process has the lock, no other is halfway through a commit, so all of the file is on the disk.
      this.#folder.recordSize(
        await this.write(() => statSync(this.#folder.dataFile, { throwIfNoEntry: false })?.size ?? 0),
      );
    } catch {
      // The next check tries again.
    }
  }

  async close(): Promise<void> {
    await this.#committing;
    await this.check();
    this.failure ??= 'The gateway is shutting down.';
    await this.#committing;
    if (this.#open) await settlesWithin(this.#open.root.close(), 1000);
  }

  #openFiles(): void {
    const { path, bytes, openTables } = this.setup;
    this.#folder.prepare();
    accessSync(path, constants.W_OK);
    // LMDB maps its lock file, and touching a page for which the disk has no room kills the process.
    if (!existsSync(this.#folder.dataFile) && this.space.free < MIN_FREE_BYTES) throw new NoSpace();
    const isFirstUse = !usedFolders.has(path);
    usedFolders.add(path);
    if (isFirstUse) checkAfterCrash(path);
    const root = lmdb().open({
      path,
      noSubdir: false,
      permissionsMode: 0o600,
      maxDbs: 32,
      maxReaders: 1024,
      // This is address space, which spares remapping as the file grows. Windows would make the file as large.
      ...(process.platform !== 'win32' && { mapSize: Math.ceil(bytes / 2 ** 30) * 2 ** 31 }),
      // With either of these, a commit that fails on a full disk kills the process.
      overlappingSync: false,
      eventTurnBatching: false,
    } as RootDatabaseOptionsWithPath);
    if (isFirstUse) assertOwnProcessId(root);
    const tables = root.transactionSync(() => openTables(root));
    // The first read puts this process on the list of readers.
    root.doesExist('any key');
    this.#open = { root, tables, inode: statSync(this.#folder.dataFile).ino };
  }

  /** One commit is in flight at a time. It takes every write that was queued by the time it has the lock. */
  async #commitAll(): Promise<void> {
    const { root, tables } = this.#open as { root: RootDatabase; tables: Tables };
    do {
      let batch: QueuedWrite<Tables>[] | undefined;
      const takeBatch = () => (batch ??= this.#queue.splice(0));
      let givenUp = false;
      const commit = beginUnlessExiting(() =>
        root.childTransaction(() => (givenUp ? [] : runWrites(takeBatch(), tables))),
      );
      try {
        givenUp = !(await settlesWithin(commit, WRITE_TIMEOUT_MS));
        if (givenUp)
          throw refusal(this.#describe('does not answer. Its disk hangs, or a stopped process has it locked.'));
        const results = await commit;
        for (const [index, { done }] of takeBatch().entries()) done.resolve(results[index]);
      } catch (error) {
        const refused = await this.#explain(error);
        for (const { done } of takeBatch()) done.reject(refused);
      }
    } while (this.#queue.length > 0);
    this.#committing = undefined;
  }

  /** A commit that the disk refused may succeed later. Any other failure of a transaction is damage. */
  async #explain(error: unknown): Promise<GatewayError> {
    if (error instanceof GatewayError) return error;
    const { commitError } = error as { commitError?: Promise<never> };
    if (!commitError) return refusal(this.#fail(error));
    let cause: unknown = error;
    await settlesWithin(
      commitError.catch((reason) => {
        cause = reason;
      }),
      100,
    );
    if (/MDB_(CORRUPTED|PAGE_NOTFOUND|PANIC)/.test(messageOf(cause))) return refusal(this.#fail(cause));
    return refusal(this.problem ?? this.#describe(`could not be written (${messageOf(cause)}). Check its disk.`));
  }

  #isFull(): boolean {
    let full: boolean;
    try {
      full = this.space.free < MIN_FREE_BYTES;
    } catch {
      // The folder has gone, which `check` reports.
      return false;
    }
    if (full !== this.#wasFull) {
      const message = full ? `${this.#describe(FULL)} ${this.setup.meanwhile}` : this.#describe('has room again.');
      this.events.emit('notice', { level: full ? 'error' : 'info', message });
    }
    this.#wasFull = full;
    return full;
  }

  #describe(state: string): string {
    return `The state folder ${this.setup.path} ${state}`;
  }

  #fail(error: unknown): string {
    if (this.failure) return this.failure;
    this.failure = this.#describe(remedyFor(error, this.setup.holds));
    this.events.emit('notice', { level: 'error', message: `${this.failure} ${this.setup.meanwhile}` });
    return this.failure;
  }
}

/** If a write throws, LMDB takes back the totals with the rest of the transaction, and none stay behind in memory. */
function runWrites<Tables extends object>(writes: QueuedWrite<Tables>[], tables: Tables): unknown[] {
  try {
    return writes.map(({ work }) => work(tables));
  } finally {
    for (const table of Object.values(tables)) if (table instanceof Table) table.saveTotals();
  }
}

class Replaced extends Error {}
class NoSpace extends Error {}

const refusal = (detail: string) => new GatewayError('overloaded', detail, { retryAfterMs: 5000 });

function remedyFor(error: unknown, holds: string): string {
  const { code, syscall } = error as { code?: string | number; syscall?: string };
  const reason = messageOf(error).split('\n')[0];
  const ELSEWHERE = 'or set store to memory (MCP_REST_STORE=memory).';
  if (error instanceof Replaced) return 'was removed or replaced while the gateway ran. Restart the gateway.';
  if (error instanceof SameProcessId) {
    return 'is in use by another container, whose process has the same id as this one. Give each container its own volume, let them share a PID namespace, or use Redis. Then restart.';
  }
  if (error instanceof LaterFormat) return `${reason}. Upgrade the gateway, or set another stateDir.`;
  if (error instanceof NoSpace || code === 'ENOSPC' || code === system.errno.ENOSPC) return `${FULL} Then restart.`;
  // LMDB's own errors have negative codes, and a value that cannot be decoded has none.
  if (error instanceof Damage || code === undefined || (typeof code === 'number' && code < 0)) {
    return `is damaged (${reason}), and has been left as it is. Stop the gateways that use it, and restore it from a backup or move it away, which loses ${holds}.`;
  }
  // On a read-only file system, Node's recursive mkdir reports a missing folder, which would mislead.
  const cause = syscall === 'mkdir' && code === 'ENOENT' ? 'it cannot be created there' : reason;
  return `cannot be written (${cause}). Set stateDir (MCP_REST_STATE_DIR) to a writable folder, such as a volume, ${ELSEWHERE}`;
}
