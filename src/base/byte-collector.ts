/** Up to this size the chunks are kept and joined at the end, which is quickest. */
const JOIN_BYTES = 2 ** 21;
const GROWTH = 8;
const EMPTY = Buffer.alloc(0);

/**
 * Gathers the chunks of one message. Joining those of a large one would hold it twice and stall the event loop, so they
 * are copied into one buffer as they come. That buffer is generous, because pages that are never written take no memory.
 */
export class ByteCollector {
  length = 0;
  /** The message's size, where its sender has declared it. */
  declaredBytes = 0;
  #chunks: Buffer[] = [];
  #whole: Buffer | undefined;

  constructor(private readonly maxBytes: number) {}

  add(chunk: Buffer): void {
    const length = this.length + chunk.length;
    if (length <= JOIN_BYTES) this.#chunks.push(chunk);
    else chunk.copy(this.#withRoomFor(length), this.length);
    this.length = length;
  }

  /** Returns the first bytes, without joining the rest. */
  head(): Buffer | undefined {
    return this.#whole?.subarray(0, this.length) ?? this.#chunks[0];
  }

  /** Returns all that was added, and starts afresh. */
  take(): Buffer {
    const bytes = this.#chunks.length > 1 ? Buffer.concat(this.#chunks, this.length) : (this.head() ?? EMPTY);
    this.clear();
    return bytes;
  }

  clear(): void {
    this.length = 0;
    this.#chunks = [];
    this.#whole = undefined;
  }

  #withRoomFor(length: number): Buffer {
    if (this.#whole && length <= this.#whole.length) return this.#whole;
    const guess = length <= this.maxBytes ? Math.min(length * GROWTH, this.maxBytes) : length * 2;
    const capacity = length <= this.declaredBytes ? this.declaredBytes : guess;
    const larger = Buffer.allocUnsafeSlow(capacity);
    let at = this.#whole?.copy(larger, 0, 0, this.length) ?? 0;
    for (const chunk of this.#chunks.splice(0)) at += chunk.copy(larger, at);
    this.#whole = larger;
    return larger;
  }
}
