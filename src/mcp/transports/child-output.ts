import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { deferred, ignore } from '../../async/promises.js';
import { LineSplitter } from '../../base/line-splitter.js';
import { clip } from '../../base/text.js';
import type { Json } from '../../json/json.js';
import { ReadAhead } from '../../memory/read-ahead.js';
import type { ConnectionHost } from '../connection.js';
import { oversized } from '../failures.js';
import { type MessageHandler, MessageReader } from './message-reader.js';

export const STDERR_LEAD = 'Its last stderr:';

const STDERR = { lines: 12, lineBytes: 8192 };
/** Once a pipe has delivered this much noise (output that settles no request) in one period, it is paused for one. */
const FLOOD = { periodMs: 100, lines: 2000, bytes: 2 ** 21 };
const NOISE_LOGS_PER_SECOND = 20;
const STACK_FRAME = /^\s+at /;
const EDGE_BYTES = 200;
const OPENS_OBJECT = /^\s*\{/;

export interface OutputListener {
  /** Returns false for a line that settled no request. */
  message(message: Json): boolean;
  /** Whether a call is running, so that stray output may be a caller's data. */
  busy(): boolean;
  /** A line that cannot be read, with its first and (once it has ended) last bytes. Returns true when dealt with. */
  unreadable(what: string, edges: { head: string; tail?: string; endless?: boolean }): boolean;
}

const headOf = (bytes: Buffer) => bytes.toString('latin1', 0, EDGE_BYTES);
const tailOf = (bytes: Buffer) => bytes.toString('latin1', Math.max(0, bytes.length - EDGE_BYTES));

/** Slows down a pipe that delivers noise, so that it cannot take the event loop from other servers. */
function noiseThrottle(pipe: Readable): (bytes: number) => void {
  let period = { until: 0, lines: 0, bytes: 0 };
  return (bytes) => {
    if (pipe.isPaused()) return;
    const now = performance.now();
    if (now > period.until) period = { until: now + FLOOD.periodMs, lines: 0, bytes: 0 };
    period.bytes += bytes;
    if (++period.lines < FLOOD.lines && period.bytes < FLOOD.bytes) return;
    pipe.pause();
    setTimeout(() => pipe.resume(), FLOOD.periodMs).unref();
  };
}

/** Reads a child's two pipes, whatever it writes to them. */
export class ChildOutput {
  #messages: MessageReader | undefined;
  #stdoutEnded = deferred();
  #recentLog: Buffer[] = [];
  #logged = { second: 0, lines: 0 };

  constructor(
    private readonly host: ConnectionHost,
    private readonly listener: OutputListener,
  ) {}

  stderrTail(): string | undefined {
    const lines = this.#recentLog.map((bytes) => this.#clean(bytes));
    return lines.length > 0 ? `${STDERR_LEAD} ${lines.join(' | ')}` : undefined;
  }

  get isPaused(): boolean {
    return this.#messages?.isPaused === true;
  }

  /** Treats stdout as ended. A descendant of the child may hold the pipe open for ever. */
  stopReading(): void {
    this.#stdoutEnded.resolve();
  }

  /** Resolves when stdout has ended and all of its messages have been handled. */
  async readMessages(stdout: Readable): Promise<void> {
    const { listener, host } = this;
    const countNoise = noiseThrottle(stdout);
    const caughtUp = deferred();
    const readAhead = new ReadAhead(host.memory, stdout, {
      data: (chunk) => {
        lines.push(chunk);
        messages.holding(lines.heldBytes);
      },
      end: () => caughtUp.resolve(),
    });
    const messages = new MessageReader(host.memory, readAhead);
    this.#messages = messages;
    const handle: MessageHandler = (message, bytes) => {
      if (message && listener.message(message)) return;
      countNoise(bytes.length);
      // A JSON object is a notification or a late response, which needs no warning.
      if (bytes.length > 1 && !(message && OPENS_OBJECT.test(headOf(bytes)))) this.#skip(bytes);
    };
    let long = { head: '', tail: '', handled: false };
    const lines = new LineSplitter(host.limits.resultSize, {
      line: (bytes) => messages.read(bytes, handle),
      overflow: (first) => {
        const head = headOf(first);
        long = { head, tail: '', handled: listener.unreadable(oversized(host), { head }) };
      },
      discarded: (piece, length, ended) => {
        long.tail = (long.tail + tailOf(piece)).slice(-EDGE_BYTES);
        const endless = length > 2 * host.limits.resultSize + 2 ** 24;
        if (endless || (ended && !long.handled)) listener.unreadable(oversized(host), { ...long, endless });
        if (endless) stdout.destroy();
      },
    });
    const write = (chunk: Buffer) => readAhead.write(chunk);
    await Promise.race([finished(stdout.on('data', write)).catch(ignore), this.#stdoutEnded.promise]);
    stdout.off('data', write);
    readAhead.end();
    await caughtUp.promise;
    lines.end();
    messages.holding(0);
    await messages.reading;
  }

  #skip(bytes: Buffer): void {
    const head = headOf(bytes);
    if (OPENS_OBJECT.test(head)) {
      this.listener.unreadable(`a message that is not ${isUtf8(bytes) ? 'JSON' : 'UTF-8'}`, {
        head,
        tail: tailOf(bytes),
      });
    }
    if (!this.#mayLog()) return;
    const shown = this.listener.busy() ? `${bytes.length} bytes` : this.#clean(bytes);
    this.host.notice('warn', `Skipped a line on stdout that is not a message: ${shown}`);
  }

  readLog(stderr: Readable): Promise<void> {
    const countNoise = noiseThrottle(stderr);
    const keep = (bytes: Buffer) => {
      countNoise(bytes.length);
      if (bytes.length === 0) return;
      // The frames of a stack trace would push out the line that says what went wrong.
      if (!STACK_FRAME.test(headOf(bytes)) && this.#recentLog.push(bytes) > STDERR.lines) this.#recentLog.shift();
      if (this.#mayLog()) this.host.notice('debug', `stderr: ${this.#clean(bytes)}`);
    };
    const discarded = (piece: Buffer) => countNoise(piece.length);
    const lines = new LineSplitter(STDERR.lineBytes, { line: keep, overflow: keep, discarded });
    return finished(stderr.on('data', (chunk) => lines.push(chunk))).then(() => lines.end(), ignore);
  }

  #clean(bytes: Buffer): string {
    return clip(this.host.redact(bytes.toString('utf8', 0, STDERR.lineBytes)).trim(), 300);
  }

  #mayLog(): boolean {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#logged.second) this.#logged = { second, lines: 0 };
    return ++this.#logged.lines <= NOISE_LOGS_PER_SECOND;
  }
}
