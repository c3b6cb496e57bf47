import { ByteCollector } from './byte-collector.js';

const NEWLINE = 0x0a;

export interface LineSink {
  line(bytes: Buffer): void;
  /** A line has passed the limit. `head` is what it began with; the rest is not kept. */
  overflow(head: Buffer): void;
  /** Each further piece of that line, with the line's length so far and whether it has ended. */
  discarded?(piece: Buffer, length: number, ended: boolean): void;
}

/** Cuts a byte stream into lines, joining the pieces of each line once and holding `maxBytes` at most. */
export class LineSplitter {
  #pieces: ByteCollector;
  #length = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly sink: LineSink,
  ) {
    this.#pieces = new ByteCollector(maxBytes);
  }

  /** The size of the part of a line that is being kept until its end arrives. */
  get heldBytes(): number {
    return this.#pieces.length;
  }

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.add(chunk.subarray(start, end), true);
      start = end + 1;
    }
    if (start < chunk.length) this.add(chunk.subarray(start), false);
  }

  /** Delivers a last line that has no line break. */
  end(): void {
    if (this.#length > 0) this.add(Buffer.alloc(0), true);
  }

  /** For a caller that finds the ends of lines by a rule of its own. */
  add(piece: Buffer, ended: boolean): void {
    const before = this.#length;
    const length = before + piece.length;
    this.#length = ended ? 0 : length;
    if (length > this.maxBytes) {
      if (before <= this.maxBytes) this.sink.overflow(this.#pieces.head() ?? piece);
      this.#pieces.clear();
      this.sink.discarded?.(piece, length, ended);
    } else if (ended && before === 0) this.sink.line(piece);
    else {
      this.#pieces.add(piece);
      if (ended) this.sink.line(this.#pieces.take());
    }
  }
}
