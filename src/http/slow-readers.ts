import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import type { RefCount } from '../async/ref-count.js';
import { onResponseEnd } from './delivery.js';

/** A socket takes this much at once, whether or not anyone reads it. */
const SOCKET_BUFFER_BYTES = 32_768;
export const STALL_MS = 60_000;

/** Bounds the memory that responses take while they wait to be read, by dropping the readers that are longest behind. */
export class SlowReaders {
  #waiting = new Map<ServerResponse, number>();
  #bytes = 0;

  /** `refs` is what a shutdown waits for. */
  constructor(
    private readonly maxBytes: number,
    private readonly refs: RefCount,
  ) {}

  watch(reply: FastifyReply, bytes: number): void {
    const response = reply.raw;
    if (bytes < SOCKET_BUFFER_BYTES || response.destroyed) return;
    for (const oldest of this.#waiting.keys()) {
      if (this.#bytes + bytes <= this.maxBytes) break;
      this.#forget(oldest.destroy());
    }
    this.#waiting.set(response.setTimeout(STALL_MS), bytes);
    this.#bytes += bytes;
    this.refs.retain();
    onResponseEnd(reply, () => this.#forget(response));
  }

  #forget(response: ServerResponse): void {
    this.#bytes -= this.#waiting.get(response) ?? 0;
    if (this.#waiting.delete(response)) this.refs.release();
  }
}
