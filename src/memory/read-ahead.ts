// Stands between an upstream's stream and its reader. While the reader is paused for want of memory, the stream is still
// read, into a temporary file. Otherwise results from a slow vendor would have to arrive one after another, and most
// would time out after they had been paid for. The stream itself is paused only briefly, to let other work go on, or if
// the file cannot keep up.
import { pace } from '../async/pacing.js';
import type { MemoryBudget } from './budget.js';
import { Spool } from './spool.js';

/** A socket gives chunks of this size only in the middle of a large message. */
export const LARGE_CHUNK_BYTES = 32_768;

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
    if (spool) spool.write(chunk);
    else this.reader.data(chunk);
    const turn = chunk.length >= LARGE_CHUNK_BYTES ? pace(chunk.length) : undefined;
    if (turn || spool?.isCrowded) this.#holdSource(turn, spool);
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

  async #holdSource(turn: Promise<void> | undefined, spool: Spool | undefined): Promise<void> {
    this.source.pause();
    await turn;
    if (spool?.isCrowded) await spool.flushed();
    // The file could not take the bytes, so only the reader can make room.
    if (spool?.isCrowded) spool.once('drain', () => this.source.resume());
    else this.source.resume();
  }
}
