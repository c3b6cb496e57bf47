// `pull --since` passes the greatest value that earlier whole pulls saw, so that each run fetches only what is new. That
// value is a mark. It belongs to a server, a tool and its other arguments, and moves only once the output is whole.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { digest } from '../base/digest.js';
import { UsageError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { clip, quote } from '../base/text.js';
import { isObject, Json } from '../json/json.js';
import { Outline } from '../json/outline.js';

const writeFileAtomic = lazyRequire<typeof import('write-file-atomic')>('write-file-atomic');

const VERSION = 1;

interface Mark {
  /** JSON text, so that every digit is kept. */
  value: string;
  /** The digests of the rows that had this value. A vendor that reads "since" as "at or after" sends those again. */
  rows: string[];
}

interface State {
  version: typeof VERSION;
  marks: Record<string, Mark>;
  /** Marks that count only if the output is the file with this inode. The two files cannot be replaced in one step. */
  pending?: { output: string; inode: string; marks: Record<string, Mark> };
}

const DECIMAL = /^(-?\d+)(?:\.(\d+))?(?:[eE]([+-]?\d{1,3}))?$/;
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:[.,](\d+))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$/i;

/** A value in a form that can be compared. A number is `digits` × 10^`exponent`, and a date is its seconds in that form. */
type Rank = { kind: 'number' | 'date'; digits: bigint; exponent: number } | { kind: 'text'; text: string };

function rankOf(value: Outline): Rank {
  const text = value.string ?? value.text;
  const [, whole, fraction = '', exponent = 0] = DECIMAL.exec(text) ?? [];
  if (whole !== undefined)
    return { kind: 'number', digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
  const [, day, time = '00:00', part = '', zone = 'Z'] = ISO_DATE.exec(text) ?? [];
  const offset = zone
    .toUpperCase()
    .replace('UTC', 'Z')
    .replace(/^([+-]\d\d):?(\d\d)?$/, (_, hours, minutes) => `${hours}:${minutes ?? '00'}`);
  // A date that names its month, as in an email's header, can be read in only one way too.
  const ms = day
    ? Date.parse(`${day}T${time}${offset}`)
    : /\b[a-z]{3,9},? .*\b\d{4}\b/i.test(text)
      ? Date.parse(text)
      : Number.NaN;
  if (!Number.isNaN(ms))
    return {
      kind: 'date',
      digits: BigInt(Math.floor(ms / 1000)) * 10n ** BigInt(part.length) + BigInt(part),
      exponent: -part.length,
    };
  if (value.type !== 'string' || /^\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b/.test(text))
    throw new Error(
      `--since cannot put ${clip(value.text, 100)} in order. It needs numbers, ISO 8601 dates, or text that sorts.`,
    );
  return { kind: 'text', text };
}

/** Returns a positive number if `one` is the greater, and 0 if they are equal. */
function compare(one: Rank, other: Rank): number {
  if (one.kind === 'text' && other.kind === 'text')
    return Number(one.text > other.text) - Number(one.text < other.text);
  if (one.kind === 'text' || other.kind === 'text' || one.kind !== other.kind)
    throw new Error(`--since met both a ${one.kind} and a ${other.kind} at its pointer, and cannot compare them.`);
  const least = Math.min(one.exponent, other.exponent);
  const [first, second] = [one, other].map(({ digits, exponent }) => digits * 10n ** BigInt(exponent - least));
  return Math.sign(Number((first as bigint) - (second as bigint)));
}

/** Whether a value is a time between `beganAt` and now, as a date or as seconds or milliseconds since 1970. */
function isSince(rank: Rank, beganAt: number): boolean {
  const value = rank.kind === 'text' ? Number.NaN : Number(`${rank.digits}e${rank.exponent}`);
  return [value, value * 1000].some((ms) => ms > beganAt && ms <= Date.now());
}

const inodeOf = (path: string) => statSync(path, { bigint: true, throwIfNoEntry: false })?.ino.toString();

/** Follows the rows of one pull, to find its mark. */
export class MarkTracker {
  #greatest: { value: string; rank: Rank; rows: string[] } | undefined;
  #earlier: { rank: Rank; rows: Set<string> } | undefined;
  #rowsSeen = 0;

  constructor(
    private readonly pointer: string,
    readonly before: Mark | undefined,
  ) {
    this.#earlier = before && { rank: rankOf(new Outline(before.value)), rows: new Set(before.rows) };
  }

  /**
   * Notes a row. It returns false for one that an earlier pull has written already. `beganAt` is when the pull began, for a
   * row of any page but the first.
   */
  accept(row: string, beganAt: number | undefined): boolean {
    const value = new Outline(row).at(this.pointer);
    if (!value || value.text === 'null' || value.text === '""') return ++this.#rowsSeen > 0;
    const rank = rankOf(value);
    if (this.#earlier && compare(rank, this.#earlier.rank) === 0 && this.#earlier.rows.has(digest(row))) return false;
    const order = this.#greatest ? compare(rank, this.#greatest.rank) : 1;
    // A row of an earlier page may have changed just before this one did, and the mark would pass that change for good.
    if (order > 0 && beganAt !== undefined && isSince(rank, beganAt)) return true;
    if (order > 0) this.#greatest = { value: value.text, rank, rows: [] };
    if (order >= 0) this.#greatest?.rows.push(digest(row));
    return true;
  }

  /** The mark after this pull. It never moves back. */
  get after(): Mark | undefined {
    const { before } = this;
    const greatest = this.#greatest;
    if (!greatest && !before && this.#rowsSeen > 0)
      throw new Error(`No row has a value at ${quote(this.pointer)}, which --since names.`);
    if (!greatest) return before;
    const order = this.#earlier ? compare(greatest.rank, this.#earlier.rank) : 1;
    return order < 0
      ? before
      : { value: greatest.value, rows: [...(order === 0 ? (before?.rows ?? []) : []), ...greatest.rows] };
  }
}

/** The file of marks. */
export class Marks {
  #before: Record<string, Mark>;
  #after: Record<string, Mark> = {};

  constructor(
    private readonly path: string,
    private readonly pointer: string,
  ) {
    this.#before = this.#read();
  }

  /** `key` stands for the server, the tool and its other arguments. */
  track(key: string): MarkTracker {
    return new MarkTracker(this.pointer, this.#before[key]);
  }

  finish(key: string, { after }: MarkTracker): void {
    if (after) this.#after[key] = after;
  }

  /** Call this just before `replacement` is renamed to `output`. The marks then move if and when that happens. */
  prepare(output: string, replacement: string): void {
    this.#write({
      marks: this.#read(),
      pending: { output: resolve(output), inode: inodeOf(replacement) as string, marks: this.#after },
    });
  }

  commit(): void {
    this.#write({ marks: { ...this.#read(), ...this.#after } });
  }

  #read(): Record<string, Mark> {
    if (!existsSync(this.path)) return {};
    const state = Json.tryParse(readFileSync(this.path, 'utf8'))?.fields;
    if (state?.version !== VERSION || !isObject(state.marks))
      throw new UsageError(
        `${this.path} is not a state file that this release can read. Name another with --state, or delete it to pull everything again.`,
      );
    const { marks, pending } = state as unknown as State;
    return pending && inodeOf(pending.output) === pending.inode ? { ...marks, ...pending.marks } : marks;
  }

  #write(state: Omit<State, 'version'>): void {
    writeFileAtomic().sync(this.path, `${JSON.stringify({ version: VERSION, ...state }, null, 2)}\n`);
  }
}
