// Large responses that wait for their readers. They wait in memory while the budget has room and in temporary files after
// that, so a slow reader costs the others nothing, and a reader that makes progress is never cut off.
import type { FastifyReply } from 'fastify';
import { RefCount } from '../async/ref-count.js';
import type { MemoryBudget } from '../memory/budget.js';
import { Spool } from '../memory/spool.js';
import { onResponseEnd } from './delivery.js';

/**
 * The kernel reports progress only when a third of a socket's buffer is free, which can be more than a megabyte. With a
 * shorter limit than this, a reader on a very slow link would look like one that has stopped.
 */
const READER_TIMEOUT_MS = 300_000;

/** Closes the connection if bytes wait for the reader and it takes none. Silence with nothing to send is in order. */
export function closeIfReaderStops({ raw }: FastifyReply): void {
  raw.setTimeout(READER_TIMEOUT_MS, () => raw.writableLength > 0 && raw.destroy());
}

export class UnsentResponses {
  /** The readers of each body. The hits on one cache entry share their bytes, which are therefore counted once. */
  #readers = new WeakMap<Buffer, RefCount>();

  /** `inProgress` is what a shutdown waits for. */
  constructor(
    private readonly memory: MemoryBudget,
    private readonly inProgress: RefCount,
  ) {}

  /** Takes charge of `body` until the response is over, and returns what to send. */
  hold(reply: FastifyReply, body: Buffer): Buffer | Spool {
    // A view keeps alive the message that it is a part of. The rest of a larger buffer is untouched, and takes no memory.
    const size = Math.min(body.buffer.byteLength, 2 * body.length);
    const readers =
      this.#readers.get(body) ?? (this.memory.hasRoomToBuffer(size) ? this.#count(body, size) : undefined);
    this.#retainUntilSent(reply, readers ? [readers, this.inProgress] : [this.inProgress]);
    closeIfReaderStops(reply);
    if (readers) return body;
    const spool = new Spool(this.memory, 0);
    spool.write(body);
    spool.end();
    reply.header('content-length', body.length);
    return spool;
  }

  #count(body: Buffer, size: number): RefCount {
    const readers = new RefCount(() => {
      this.#readers.delete(body);
      this.memory.countBuffered(-size);
    });
    this.#readers.set(body, readers);
    this.memory.countBuffered(size);
    return readers;
  }

  #retainUntilSent(reply: FastifyReply, counts: RefCount[]): void {
    for (const count of counts) count.retain();
    onResponseEnd(reply, () => {
      for (const count of counts) count.release();
    });
  }
}
