// Writes the log to stderr without ever waiting for it. When stderr is on a full disk, or is a pipe that nobody reads,
// lines are dropped and counted, so that the gateway keeps serving and can still be stopped.
import { ignore, settlesWithin } from '../async/promises.js';

const MAX_UNWRITTEN_BYTES = 4 * 2 ** 20;
const LAST_WRITE_MS = 1000;

/** There is one stderr, so these are the whole process's. */
export const droppedLines = { total: 0, unreported: 0 };

export class LogOutput {
  #lines: string[] = [];
  #lastWriteFailed = false;

  /** `onRecovery` is told how many lines were lost, once the log can be written again. */
  constructor(private readonly onRecovery: (dropped: number) => void) {
    // Each write's callback sees the error too. Without a listener, it would end the process.
    process.stderr.on('error', ignore);
    process.on('exit', () => this.#flush());
  }

  /** The lines of one turn of the event loop are written together. */
  write(line: string): void {
    if (this.#lines.push(line) === 1) setImmediate(() => this.#flush());
  }

  /** Waits briefly for the last lines to be written. */
  async finish(): Promise<void> {
    this.#flush();
    await settlesWithin(new Promise((resolve) => process.stderr.write('', resolve)), LAST_WRITE_MS);
  }

  #flush(): void {
    const count = this.#lines.length;
    // A write that failed may have left half a line.
    const text = (this.#lastWriteFailed ? '\n' : '') + this.#lines.splice(0).join('');
    if (count === 0) return;
    if (process.stderr.writableLength > MAX_UNWRITTEN_BYTES) return this.#drop(count);
    process.stderr.write(text, (error) => {
      this.#lastWriteFailed = Boolean(error);
      if (error) return this.#drop(count);
      const { unreported } = droppedLines;
      if (unreported === 0 || process.stderr.writableLength > 0) return;
      droppedLines.unreported = 0;
      this.onRecovery(unreported);
    });
  }

  #drop(count: number): void {
    droppedLines.total += count;
    droppedLines.unreported += count;
  }
}
