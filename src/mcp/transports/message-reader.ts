import { ignore } from '../../async/promises.js';
import { utf8 } from '../../base/text.js';
import { Json } from '../../json/json.js';
import { LARGE_BYTES, readLargeJson } from '../../json/large.js';
import { opensContainer } from '../../json/scan.js';
import type { Arrival, MemoryBudget } from '../../memory/budget.js';
import type { Pausable } from '../../memory/read-ahead.js';

/** Receives a message, or `undefined` for bytes that are not a JSON object or array in UTF-8. */
export type MessageHandler = (message: Json | undefined, bytes: Buffer) => void;

/**
 * Turns the bytes of one stream's messages into JSON. A small message is parsed at once. A large one stays as bytes: it
 * counts against the memory budget while it arrives, which may pause the stream, and it is checked in slices so that
 * other calls go on meanwhile. Whoever reports the stream's end must first wait for `reading`.
 */
export class MessageReader {
  /** Settles when the large messages that have arrived have been handled. It is absent while there are none. */
  reading: Promise<void> | undefined;
  isPaused = false;
  #arrival: Arrival | undefined;
  #counted = 0;

  constructor(
    private readonly memory: MemoryBudget,
    private readonly source: Pausable,
  ) {}

  /** Call this after each chunk, with the size so far of the message that is still incomplete. */
  holding(bytes: number): void {
    if (bytes < this.#counted) this.#detachArrival()?.end();
    if (bytes < LARGE_BYTES || this.#count(bytes)) return;
    this.isPaused = true;
    this.source.pause();
  }

  read(bytes: Buffer, handle: MessageHandler): void {
    if (bytes.length < LARGE_BYTES) {
      const text = utf8(bytes);
      return handle(text !== undefined && opensContainer(text) ? Json.tryParse(text) : undefined, bytes);
    }
    this.#count(bytes.length);
    const arrival = this.#detachArrival();
    const handled = readLargeJson(bytes)
      .then((message) => handle(message, bytes))
      .finally(() => arrival?.end());
    const reading = Promise.all([this.reading, handled]).then(() => {
      if (this.reading === reading) this.reading = undefined;
    }, ignore);
    this.reading = reading;
  }

  #count(bytes: number): boolean {
    this.#arrival ??= this.memory.arrival(() => {
      this.isPaused = false;
      this.source.resume();
    });
    const added = Math.max(0, bytes - this.#counted);
    this.#counted += added;
    return this.#arrival.add(added);
  }

  #detachArrival(): Arrival | undefined {
    const arrival = this.#arrival;
    this.#arrival = undefined;
    this.#counted = 0;
    return arrival;
  }
}
