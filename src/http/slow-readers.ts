import type { ServerResponse } from 'node:http';
import { Usage } from '../base/waiting.js';

/** A socket takes this much at once, whether or not anyone reads it. */
const SOCKET_BUFFER_BYTES = 32_768;
export const STALL_MS = 60_000;

/** Bounds the memory that answers take while they wait to be read, by dropping the readers that are longest behind. */
export class SlowReaders {
  readonly usage = new Usage();
  #waiting = new Map<ServerResponse, number>();
  #bytes = 0;

  constructor(private readonly maxBytes: number) {}

  watch(response: ServerResponse, bytes: number): void {
    if (bytes < SOCKET_BUFFER_BYTES || response.destroyed) return;
    for (const oldest of this.#waiting.keys()) {
      if (this.#bytes + bytes <= this.maxBytes) break;
      this.#forget(oldest.destroy());
    }
    this.#waiting.set(response, bytes);
    this.#bytes += bytes;
    this.usage.enter();
    response.setTimeout(STALL_MS).on('close', () => this.#forget(response));
  }

  #forget(response: ServerResponse): void {
    this.#bytes -= this.#waiting.get(response) ?? 0;
    if (this.#waiting.delete(response)) this.usage.leave();
  }
}
