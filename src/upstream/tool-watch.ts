import { setTimeout as sleep } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import { singleFlight } from '../async/promises.js';
import { digest } from '../base/digest.js';
import type { ToolList } from '../catalog/catalog.js';
import type { Connection, Listing } from '../mcp/connection.js';

/** A list is read at most this often, whatever the server says. */
const LEAST_MS = 200;
/** For a server that says "always stale": listing before each call would double its load. */
const ALWAYS_STALE_MS = 5000;
/** For a server that gives no hint, or that promises to tell us and might not get through. */
const USUAL_MS = 300_000;
const RETRY_MS = 2000;

function freshForMs({ ttlMs }: Listing, { announcesChanges }: Connection): number {
  if (ttlMs) return Math.max(ttlMs, LEAST_MS);
  return ttlMs === 0 && !announcesChanges ? ALWAYS_STALE_MS : USUAL_MS;
}

export interface ListSource {
  /** Runs `work` on the connection, if there is one. */
  connected(work: (connection: Connection, cancellation: Cancellation) => Promise<void>): Promise<void>;
  /** Lets callers with equal lists share one copy. */
  intern(list: ToolList): ToolList;
  changed(): void;
  failed(error: unknown): void;
}

/** One session's tool list, kept current by notifications and by its time to live. The last good list always stands. */
export class ToolWatch {
  list: ToolList | undefined;
  /** The server says that the list is for this credential alone. */
  private = false;
  #readAt = 0;
  #staleAt = 0;
  #changes = 0;

  constructor(private readonly source: ListSource) {}

  get stale(): boolean {
    return Date.now() >= this.#staleAt;
  }

  async read(connection: Connection, cancellation: Cancellation): Promise<void> {
    const changes = this.#changes;
    const listing = await connection.list('tools/list', 'tools', { cancellation });
    const { info } = connection;
    const texts = listing.items.map(({ text }) => text);
    const list = this.source.intern({ info, items: listing.items, digest: digest(JSON.stringify(info) + texts) });
    const changed = list.digest !== this.list?.digest;
    if (changed) this.list = list;
    this.private = listing.private;
    this.#readAt = Date.now();
    // A change that was announced during the read may not be in it.
    this.#staleAt = changes === this.#changes ? this.#readAt + freshForMs(listing, connection) : 0;
    if (changed) this.source.changed();
  }

  invalidate(): void {
    this.#changes++;
    this.#staleAt = 0;
    this.refresh();
  }

  /** Never rejects. */
  refresh = singleFlight(async () => {
    const changes = this.#changes;
    await sleep(Math.max(0, this.#readAt + LEAST_MS - Date.now()));
    try {
      await this.source.connected((connection, cancellation) => this.read(connection, cancellation));
      if (changes !== this.#changes && this.stale) setImmediate(this.refresh);
    } catch (error) {
      this.#staleAt = Date.now() + RETRY_MS;
      this.source.failed(error);
    }
  });
}
