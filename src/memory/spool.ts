// A stream whose writer never has to wait for its reader. What the memory budget has no room for waits in a temporary file.
//
// The bytes are always in this order: those in `#head`, those in the file, and those in `#tail`, which are on their way
// to the file. If the file cannot be written they stay in `#tail` and are read from there, so nothing is ever lost.
import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pace } from '../async/pacing.js';
import { ignore } from '../async/promises.js';
import type { MemoryBudget } from './budget.js';

/** This much may stay in memory even when the budget has no room, and twice this is read from the file at a time. */
const PIECE_BYTES = 131_072;
/** What a Buffer takes besides its bytes. It keeps the count true when a stream arrives a few bytes at a time. */
const CHUNK_OVERHEAD = 256;

const weightOf = (chunks: Buffer[]) => chunks.reduce((sum, { length }) => sum + length + CHUNK_OVERHEAD, 0);

/** The file is unlinked at once, so that nothing is left behind however the process ends. */
async function temporaryFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `mcp-rest-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  await unlink(path);
  return file;
}

export class Spool extends Readable {
  #head: Buffer[] = [];
  #tail: Buffer[] = [];
  #file: Promise<FileHandle> | undefined;
  #fileRead = 0;
  #fileWritten = 0;
  #isFileBroken = false;
  /** The write to the file that is in progress. */
  #flushing: Promise<void> | undefined;
  /** The chunk that the reader took last. It counts until the reader asks for another. */
  #lent: Buffer[] = [];
  #inMemory = 0;
  #backlog = 0;
  #isWanted = false;
  #ending: { error: Error | undefined } | undefined;

  /** No more than `memoryLimit` bytes stay in memory, even when the budget has room. */
  constructor(
    private readonly memory: MemoryBudget,
    private readonly memoryLimit = Infinity,
  ) {
    // With no buffer of its own, the stream asks for a chunk only when its reader is ready for one.
    super({ highWaterMark: 0 });
  }

  /** Whether the reader is behind. A writer that can wait should do so until `drain`, as with a Writable. */
  get writableNeedDrain(): boolean {
    return this.#backlog > PIECE_BYTES;
  }

  get isEmpty(): boolean {
    return this.#backlog === 0 && this.readableLength === 0;
  }

  /** Whether bytes are piling up in memory on their way to the file. */
  get isCrowded(): boolean {
    return this.writableNeedDrain && weightOf(this.#tail) > 2 * PIECE_BYTES;
  }

  write(data: Buffer | string): void {
    if (this.destroyed || this.#ending || data.length === 0) return;
    const chunk = typeof data === 'string' ? Buffer.from(data) : data;
    const total = this.#inMemory + chunk.length;
    const fits = total <= PIECE_BYTES || (total <= this.memoryLimit && this.memory.hasRoomToBuffer(chunk.length));
    const isNext = this.#tail.length === 0 && this.#fileRead === this.#fileWritten;
    (fits && isNext ? this.#head : this.#tail).push(chunk);
    this.#backlog += chunk.length;
    this.#count(weightOf([chunk]));
    this.#advance();
  }

  /** The reader gets all that was written, and then the end of the stream or `error`. */
  end(error?: Error): void {
    this.#ending ??= { error };
    this.#advance();
  }

  /** Resolves when the bytes that are on their way to the file have got there. */
  async flushed(): Promise<void> {
    while (this.#flushing) await this.#flushing;
  }

  override _read(): void {
    this.#count(-weightOf(this.#lent.splice(0)));
    this.#isWanted = true;
    this.#advance();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.flushed().then(() => {
      [this.#head, this.#tail, this.#lent] = [[], [], []];
      this.#count(-this.#inMemory);
      this.memory.onDisk -= this.#fileWritten;
      this.#file?.then((file) => file.close()).catch(ignore);
    });
    done(error);
  }

  #advance(): void {
    if (this.destroyed) return;
    if (this.#isWanted) this.#serveReader();
    if (this.#tail.length > 0 && !this.#flushing && !this.#isFileBroken && this.memory.hasRoomOnDisk) {
      this.#flushing = this.#flush().then(() => {
        this.#flushing = undefined;
        this.#advance();
      });
    }
  }

  #serveReader(): void {
    if (this.#head.length > 0) return this.#lend(this.#head.shift() as Buffer);
    if (this.#fileRead < this.#fileWritten) return void this.#readFile().catch((error) => this.destroy(error));
    if (this.#flushing) return;
    // A chunk that the reader takes is held for as long as the reader likes, so it goes by way of the file if it can.
    if (this.#tail.length > 0 && (this.#isFileBroken || !this.memory.hasRoomOnDisk))
      return this.#lend(this.#tail.shift() as Buffer);
    if (this.#tail.length > 0 || !this.#ending) return;
    this.#isWanted = false;
    if (this.#ending.error) this.destroy(this.#ending.error);
    else this.push(null);
  }

  #lend(chunk: Buffer): void {
    const wasBehind = this.writableNeedDrain;
    this.#isWanted = false;
    this.#backlog -= chunk.length;
    this.#lent.push(chunk);
    this.push(chunk);
    if (wasBehind && !this.writableNeedDrain) this.emit('drain');
  }

  async #readFile(): Promise<void> {
    this.#isWanted = false;
    const length = Math.min(2 * PIECE_BYTES, this.#fileWritten - this.#fileRead);
    await pace(length);
    const file = (await this.#file) as FileHandle;
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, this.#fileRead);
    if (this.destroyed) return;
    this.#fileRead += bytesRead;
    const chunk = buffer.subarray(0, bytesRead);
    this.#count(weightOf([chunk]));
    this.#lend(chunk);
  }

  async #flush(): Promise<void> {
    // Once the reader has caught up, the file is written again from its start.
    if (this.#fileRead === this.#fileWritten) {
      this.memory.onDisk -= this.#fileWritten;
      [this.#fileRead, this.#fileWritten] = [0, 0];
    }
    const chunks = [...this.#tail];
    const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    this.#file ??= temporaryFile();
    const written = await this.#file.then((file) => file.writev(chunks, this.#fileWritten)).catch(ignore);
    this.#isFileBroken = written?.bytesWritten !== length;
    if (this.#isFileBroken) return;
    this.#fileWritten += length;
    this.memory.onDisk += length;
    this.#count(-weightOf(this.#tail.splice(0, chunks.length)));
  }

  #count(bytes: number): void {
    this.#inMemory += bytes;
    this.memory.countBuffered(bytes);
  }
}
