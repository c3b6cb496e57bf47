// A pull's output file appears only when it is whole. Until then its rows collect in `<output>.partial`, and a line in
// `<output>.resume` follows each page. A line is written after its rows, so whenever the process dies, every whole line
// describes rows that are there. Rows past the last line are dropped on resuming, and fetched again.
import fs from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { messageOf, UsageError } from '../base/errors.js';
import { Json } from '../json/json.js';
import type { MemoryBudget } from '../memory/budget.js';
import { FORMATS, type Format, ndjsonOf } from './formats.js';
import { linesOf } from './lines.js';
import type { Position } from './pull.js';

const VERSION = 1;
const SCRATCH_BYTES = 2 ** 22;

/** What is recorded of one page. */
export interface Checkpoint {
  /** Stands for the arguments of the pull that the page belongs to. */
  key: string;
  rows: number;
  /** It is absent on the last page of that pull. */
  position?: Position | undefined;
}

function isRunning(pid: unknown): boolean {
  try {
    return typeof pid === 'number' && pid !== process.pid && process.kill(pid, 0);
  } catch {
    return false;
  }
}

export class PartialOutput {
  /** The pages that an earlier run saved, in order. */
  readonly saved: Checkpoint[] = [];
  readonly #rowsPath: string;
  readonly #journalPath: string;
  #rows: number;
  #journal: number;
  #bytes = 0;
  #pages = 0;
  #scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);

  /** `command` stands for all that decides what is pulled. A run can be resumed only by the same command. */
  constructor(
    readonly path: string,
    command: string,
    resume: boolean,
  ) {
    this.#rowsPath = `${path}.partial`;
    this.#journalPath = `${path}.resume`;
    const [head, ...lines] = fs.existsSync(this.#journalPath)
      ? fs.readFileSync(this.#journalPath, 'utf8').split('\n').slice(0, -1)
      : [];
    const earlier = Json.tryParse(head ?? '')?.fields;
    if (isRunning(earlier?.pid))
      throw new UsageError(
        `Process ${earlier?.pid} is pulling into ${path}. If it is not, delete ${this.#journalPath}.`,
      );
    if (resume && lines.length > 0 && (earlier?.version !== VERSION || earlier.command !== command))
      throw new UsageError(
        `The unfinished pull into ${path} was another command's. Repeat that command, or leave out --resume to start again.`,
      );
    const size = fs.statSync(this.#rowsPath, { throwIfNoEntry: false })?.size ?? -1;
    const kept = resume ? this.#takeSaved(lines, size) : [];
    try {
      if (fs.statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not a regular file');
      const journal = [JSON.stringify({ version: VERSION, command, pid: process.pid }), ...kept];
      fs.writeFileSync(`${this.#journalPath}.new`, ndjsonOf(journal));
      fs.renameSync(`${this.#journalPath}.new`, this.#journalPath);
      this.#journal = fs.openSync(this.#journalPath, 'a');
      this.#rows = fs.openSync(this.#rowsPath, 'a');
      fs.truncateSync(this.#rowsPath, this.#bytes);
    } catch (error) {
      throw new UsageError(`Cannot write ${path}: ${messageOf(error)}`);
    }
  }

  /** After a power cut the journal may be ahead of the rows, so only the lines that they cover are kept. */
  #takeSaved(lines: string[], size: number): string[] {
    for (const line of lines) {
      const { bytes, ...checkpoint } = Json.tryParse(line)?.fields ?? {};
      if (typeof bytes !== 'number' || bytes > size) break;
      this.saved.push(checkpoint as unknown as Checkpoint);
      this.#bytes = bytes;
    }
    this.#pages = this.saved.length;
    return lines.slice(0, this.#pages);
  }

  /** Yields the rows that have been saved so far, several at a time. */
  rows(): AsyncGenerator<string[]> {
    return linesOf(fs.createReadStream(this.#rowsPath));
  }

  add(rows: readonly string[], key: string, position: Position | undefined): void {
    const bytes = this.#encoded(ndjsonOf(rows));
    fs.writeFileSync(this.#rows, bytes);
    this.#bytes += bytes.length;
    this.#pages++;
    fs.writeFileSync(this.#journal, `${JSON.stringify({ key, rows: rows.length, position, bytes: this.#bytes })}\n`);
  }

  /** Using one buffer for every page is three times as quick as measuring each text and allocating its own. */
  #encoded(text: string): Buffer {
    const surelyFits = text.length * 3 <= SCRATCH_BYTES;
    return surelyFits ? this.#scratch.subarray(0, this.#scratch.write(text)) : Buffer.from(text);
  }

  /** Call this after a failure. It returns whether there is anything to resume, and otherwise leaves no file behind. */
  keepForResume(): boolean {
    if (this.#pages > 0 && fs.existsSync(this.#journalPath)) return true;
    for (const path of [this.#rowsPath, this.#journalPath]) fs.rmSync(path, { force: true });
    return false;
  }

  /** Puts the output in place. `beforeRename` gets the finished file while it still has its temporary name. */
  async publish(how: {
    format: Format;
    append: boolean;
    memory: MemoryBudget;
    beforeRename(whole: string): void;
  }): Promise<void> {
    const { format, append, memory } = how;
    const isReady = format === 'ndjson' && !append;
    const whole = isReady ? this.#rowsPath : `${this.path}.new`;
    if (append) {
      fs.copyFileSync(this.path, whole, fs.constants.COPYFILE_FICLONE);
      if (!endsWithLineBreak(whole)) fs.appendFileSync(whole, '\n');
      await pipeline(fs.createReadStream(this.#rowsPath), fs.createWriteStream(whole, { flags: 'a' }));
    } else if (!isReady) await pipeline(FORMATS[format].write(this.rows(), memory), fs.createWriteStream(whole));
    const file = fs.openSync(whole, 'r+');
    fs.fsyncSync(file);
    for (const descriptor of [file, this.#rows, this.#journal]) fs.closeSync(descriptor);
    // A file that only its owner could read stays so.
    if (fs.existsSync(this.path)) fs.chmodSync(whole, fs.statSync(this.path).mode);
    how.beforeRename(whole);
    // The journal goes first. If it outlived the rename, a resumed run would append the same rows a second time.
    fs.rmSync(this.#journalPath);
    fs.renameSync(whole, this.path);
    fs.rmSync(this.#rowsPath, { force: true });
  }
}

function endsWithLineBreak(path: string): boolean {
  const { size } = fs.statSync(path);
  const last = Buffer.from('\n');
  const file = fs.openSync(path, 'r');
  if (size > 0) fs.readSync(file, last, 0, 1, size - 1);
  fs.closeSync(file);
  return last[0] === 0x0a;
}
