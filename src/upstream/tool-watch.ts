// Keeps one session's tool list current, by the server's notifications and by the list's time to live. When a listing
// fails, the last good list stays in use.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import { singleFlight } from '../async/promises.js';
import { digest } from '../base/digest.js';
import type { ToolList } from '../catalog/catalog.js';
import type { Connection, Listing } from '../mcp/connection.js';

/** A list is read at most this often, whatever the server says. */
const MIN_INTERVAL_MS = 200;
/** A server may say that its list is always stale, but listing before each call would double its load. */
const ALWAYS_STALE_MS = 5000;
/** This also holds for a server that announces its changes, because a notification can be lost. */
const DEFAULT_TTL_MS = 300_000;
const RETRY_MS = 2000;

function freshForMs({ ttlMs }: Listing, { announcesChanges }: Connection): number {
  if (ttlMs) return Math.max(ttlMs, MIN_INTERVAL_MS);
  return ttlMs === 0 && !announcesChanges ? ALWAYS_STALE_MS : DEFAULT_TTL_MS;
}

export interface ListSource {
  /** Runs `work` on the connection, if there is one. */
  connected(work: (connection: Connection, cancellation: Cancellation) => Promise<void>): Promise<void>;
  /** Lets sessions with equal lists share one copy. */
  intern(list: ToolList): ToolList;
  /** The list has been read. `isNew` says whether it differs from the one before. */
  listed(isNew: boolean): void;
  failed(error: unknown): void;
}

export class ToolWatch {
  list: ToolList | undefined;
  #readAt = 0;
  #staleAt = 0;
  #changes = 0;

  constructor(private readonly source: ListSource) {}

  get stale(): boolean {
    return performance.now() >= this.#staleAt;
  }

  async read(connection: Connection, cancellation: Cancellation): Promise<void> {
    const changes = this.#changes;
    const listing = await connection.list('tools/list', 'tools', { cancellation });
    const { info } = connection;
    const { items, private: isPrivate } = listing;
    const texts = items.map(({ text }) => text);
    const list = this.source.intern({
      info,
      items,
      isPrivate,
      digest: digest(JSON.stringify([info, isPrivate]) + texts),
    });
    const changed = list.digest !== this.list?.digest;
    if (changed) this.list = list;
    this.#readAt = performance.now();
    // A change that was announced during the read may not be in it.
    this.#staleAt = changes === this.#changes ? this.#readAt + freshForMs(listing, connection) : 0;
    this.source.listed(changed);
  }

  invalidate(): void {
    this.#changes++;
    this.#staleAt = 0;
    this.refresh();
  }

  /** Reads the list again. It never rejects: a failure is reported to the source. */
  refresh = singleFlight(async () => {
    const changes = this.#changes;
    await sleep(Math.max(0, this.#readAt + MIN_INTERVAL_MS - performance.now()));
    try {
      await this.source.connected((connection, cancellation) => this.read(connection, cancellation));
      if (changes !== this.#changes && this.stale) setImmediate(this.refresh);
    } catch (error) {
      this.#staleAt = performance.now() + RETRY_MS;
      this.source.failed(error);
    }
  });
}
