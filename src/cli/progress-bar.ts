// Progress is drawn on stderr, and only if that is a terminal.
import type { ReadStream } from 'node:fs';
import type { InputFile } from './input.js';

const MAX_CELLS = 30;
const REDRAW_MS = 100;
const ERASE_LINE = '\r\x1b[K';

/** One line that is redrawn in place. */
export class ProgressLine {
  #startedAt = performance.now();
  #drawnAt = -Infinity;
  #isShown = false;

  /** `text` gives the line for a width. */
  constructor(private readonly text: (width: number) => string) {}

  get seconds(): string {
    return ((performance.now() - this.#startedAt) / 1000).toFixed(1);
  }

  perSecond(count: number): number {
    return Math.round(count / Math.max(Number(this.seconds), 0.1));
  }

  /** Call this just before printing results. If they go to the same terminal, the line is erased and redrawn below them. */
  draw(): void {
    if (!process.stderr.isTTY) return;
    if (process.stdout.isTTY) this.clear();
    else if (performance.now() - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = performance.now();
    this.#isShown = true;
    // A line that wraps cannot be erased.
    const width = (process.stderr.columns || 80) - 1;
    queueMicrotask(() => this.#isShown && process.stderr.write(ERASE_LINE + this.text(width).slice(0, width)));
  }

  clear(): void {
    if (this.#isShown) process.stderr.write(ERASE_LINE);
    this.#isShown = false;
  }
}

/** Shows how many rows of an input are done, and what share of a file that is. */
export class ProgressBar extends ProgressLine {
  #read = 0;
  #done = 0;
  #failed = 0;

  constructor(private readonly input: InputFile) {
    super((width) => this.#line(width));
  }

  noteRead(rows: number): void {
    this.#read += rows;
  }

  noteDone(succeeded: boolean): void {
    this.#done++;
    if (!succeeded) this.#failed++;
  }

  #line(width: number): string {
    const { size, stream } = this.input;
    const counts = `${this.#done} done, ${this.#failed} failed, ${this.perSecond(this.#done)}/s`;
    if (!size || this.#read === 0) return counts;
    // The estimate assumes that the unread rows are as long, on average, as those read so far.
    const bytesTaken = (stream as ReadStream).bytesRead - stream.readableLength;
    const share = Math.min(1, (this.#done / this.#read) * (bytesTaken / size));
    const cells = Math.min(MAX_CELLS, Math.floor(width / 3));
    return `${'█'.repeat(Math.round(share * cells)).padEnd(cells, '░')} ${Math.floor(share * 100)}%  ${counts}`;
  }
}
