// Stands between an upstream's stream and its reader. While the reader is paused for want of memory, the stream is still
// read, into a temporary file. Otherwise results from a slow vendor would have to arrive one after another, and most
// would time out after they had been paid for. The stream itself is paused only if the file cannot keep up.
import type { MemoryBudget } from './budget.js';
import { Spool } from './spool.js';

export interface Pausable {
  pause(): void;
  resume(): void;
}

export interface ChunkReader {
  data(chunk: Buffer): void;
  /** `error` is set only if the temporary file could not be read back. */
  end(error?: Error): void;
}

export class ReadAhead implements Pausable {
  /** It exists from the first pause until the reader has caught up. */
  #spool: Spool | undefined;

  constructor(
    private readonly memory: MemoryBudget,
    private readonly source: Pausable,
    private readonly reader: ChunkReader,
  ) {}

  write(chunk: Buffer): void {
    if (this.#spool?.isEmpty && !this.#spool.isPaused()) this.destroy();
    const spool = this.#spool;
    if (!spool) return this.reader.data(chunk);
    spool.write(chunk);
    if (!spool.isCrowded) return;
    this.source.pause();
    spool.flushed().then(() => {
      if (spool.isCrowded) spool.once('drain', () => this.source.resume());
      else this.source.resume();
    });
  }

  /** The reader gets its `end` after the last chunk. */
  end(): void {
    if (this.#spool) this.#spool.end();
    else this.reader.end();
  }

  pause(): void {
    this.#spool ??= new Spool(this.memory, 0)
      .on('data', (chunk) => this.reader.data(chunk))
      .on('end', () => this.reader.end())
      .on('error', (error) => this.reader.end(error));
    this.#spool.pause();
  }

  resume(): void {
    this.#spool?.resume();
  }

  /** Drops what the reader has not had yet. */
  destroy(): void {
    this.#spool?.destroy();
    this.#spool = undefined;
  }
}
