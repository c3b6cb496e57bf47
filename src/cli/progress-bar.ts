const MAX_CELLS = 30;
const REDRAW_MS = 100;
const ERASE_LINE = '\r\x1b[K';

/** Shows how many rows are done. It is drawn on stderr, and only if that is a terminal. */
export class ProgressBar {
  #started = Date.now();
  #drawnAt = 0;
  #read = { rows: 0, bytes: 0 };
  #done = 0;
  #failed = 0;

  constructor(private readonly totalBytes: number | undefined) {}

  get elapsedSeconds(): number {
    return (Date.now() - this.#started) / 1000;
  }

  noteRow(bytes: number): void {
    this.#read.rows++;
    this.#read.bytes += bytes;
  }

  /** Call this just before printing results. If they go to the same terminal, the bar is erased and redrawn below them. */
  advance(rows: number, failed: number): void {
    this.#done += rows;
    this.#failed += failed;
    if (!process.stderr.isTTY) return;
    if (process.stdout.isTTY) this.clear();
    else if (Date.now() - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = Date.now();
    // A line that wraps cannot be erased.
    const width = (process.stderr.columns || 80) - 1;
    queueMicrotask(() => process.stderr.write(ERASE_LINE + this.#line(width).slice(0, width)));
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write(ERASE_LINE);
  }

  #line(width: number): string {
    const counts = `${this.#done} done, ${this.#failed} failed, ${Math.round(this.#done / Math.max(this.elapsedSeconds, 0.1))}/s`;
    if (!this.totalBytes || this.#read.rows === 0) return counts;
    // The estimate assumes that the unread rows are as long, on average, as those read so far.
    const share = Math.min(1, (this.#done / this.#read.rows) * (this.#read.bytes / this.totalBytes));
    const cells = Math.min(MAX_CELLS, Math.floor(width / 3));
    return `${'█'.repeat(Math.round(share * cells)).padEnd(cells, '░')} ${Math.floor(share * 100)}%  ${counts}`;
  }
}
