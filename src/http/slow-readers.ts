import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import type { RefCount } from '../async/ref-count.js';
import { IdTable } from '../base/id-table.js';
import { onResponseEnd } from './delivery.js';

/** A socket takes this much at once, whether or not anyone reads it. */
const SOCKET_BUFFER_BYTES = 32_768;
export const STALL_MS = 60_000;

/** Bounds the memory that responses take while they wait to be read, by dropping the readers that are longest behind. */
export class SlowReaders {
  #waiting = new IdTable<{ id: number; response: ServerResponse; bytes: number }>();
  #nextId = 0;
  #bytes = 0;

  /** `refs` is what a shutdown waits for. */
  constructor(
    private readonly maxBytes: number,
    private readonly refs: RefCount,
  ) {}

  watch(reply: FastifyReply, bytes: number): void {
    const response = reply.raw;
    if (bytes < SOCKET_BUFFER_BYTES || response.destroyed) return;
    this.#makeRoom(bytes);
    const id = this.#nextId++;
    this.#waiting.add(id, { id, response, bytes });
    this.#bytes += bytes;
    this.refs.retain();
    response.setTimeout(STALL_MS);
    onResponseEnd(reply, () => this.#forget(id));
  }

  #makeRoom(bytes: number): void {
    const fits = () => this.#bytes + bytes <= this.maxBytes;
    if (fits()) return;
    for (const { id, response } of this.#waiting.values()) {
      response.destroy();
      this.#forget(id);
      if (fits()) return;
    }
  }

  #forget(id: number): void {
    const reader = this.#waiting.get(id);
    if (!reader) return;
    this.#waiting.delete(id);
    this.#bytes -= reader.bytes;
    this.refs.release();
  }
}
