// Parsing a large result whole takes several times its size in memory, and holds up every other call. So a check reads it
// in pieces: the items of each long array a few at a time, and last what is left, in which such an array has only its
// first items. Only arrays are cut, because an object's rules, such as `required`, need all of its members.
import { setImmediate as otherWork } from 'node:timers/promises';
import { Json, pointerToken } from '../json/json.js';
import { BYTES_BETWEEN_PAUSES } from '../json/large.js';
import type { SchemaNode } from './node.js';

/** A shorter text is parsed whole, which takes a few tens of milliseconds at most. */
export const IN_PIECES_FROM_BYTES = 2 ** 21;
const PIECE_BYTES = 2 ** 16;

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** A member's name or an item's index. */
export type Step = string | number;

export interface Piece {
  /** An array of neighbouring items, or for the last piece the whole value without the items of the others. */
  json: Json;
  /** The way to the first of those items. The last piece has none. */
  path?: Step[];
}

export const stepInto = (node: SchemaNode, step: Step): SchemaNode =>
  typeof step === 'number' ? node.item(step) : node.member(step);

/** Turns a pointer into a piece into a pointer into the whole value. */
export function pointerInWhole(pointer: string, path: Step[] | undefined): string {
  if (!path) return pointer;
  const toArray = path.slice(0, -1).map((step) => `/${pointerToken(String(step))}`);
  return toArray.join('') + pointer.replace(/\d+/, (index) => String(Number(index) + Number(path.at(-1))));
}

/** An array or object that the reader is inside. */
interface Container {
  isArray: boolean;
  /** The index of the current entry, and where its text starts. */
  index: number;
  entryStart: number;
  /** The index and the position of the bracket or comma from which the items have not been given out yet. */
  runIndex: number;
  runStart: number;
}

/** `bytes` must be valid JSON. */
class Cutter {
  #at = 0;
  #inString = false;
  #open: Container[] = [];
  /** The spans that were given out as pieces, in order, less those that lie inside another. */
  #given: [start: number, end: number][] = [];

  constructor(private readonly bytes: Buffer) {}

  get isDone(): boolean {
    return this.#at >= this.bytes.length;
  }

  /** Reads on until it is time for a pause, and returns the pieces that ended on the way. */
  readOn(): Piece[] {
    const { bytes } = this;
    const end = Math.min(bytes.length, this.#at + BYTES_BETWEEN_PAUSES);
    const pieces: Piece[] = [];
    let [at, inString] = [this.#at, this.#inString];
    for (; at < end; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) inString = !inString;
      else if (inString) at += byte === BACKSLASH ? 1 : 0;
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT)
        this.#open.push({ isArray: byte === OPEN_ARRAY, index: 0, entryStart: at + 1, runIndex: 0, runStart: at });
      else if (byte === COMMA) this.#endEntry(at, false, pieces);
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.#endEntry(at, true, pieces);
    }
    [this.#at, this.#inString] = [at, inString];
    return pieces;
  }

  rest(): Piece {
    return { json: Json.parse(this.#take(0, this.bytes.length)) };
  }

  #endEntry(at: number, isLast: boolean, pieces: Piece[]): void {
    const inside = this.#open.at(-1) as Container;
    inside.index++;
    inside.entryStart = at + 1;
    if (inside.isArray && (isLast || at - inside.runStart >= PIECE_BYTES)) {
      // The first run stays where it is.
      if (inside.runIndex > 0) {
        const path = [...this.#open.slice(0, -1).map((outer) => this.#stepIn(outer)), inside.runIndex];
        pieces.push({ json: Json.parse(`[${this.#take(inside.runStart + 1, at)}]`), path });
        this.#given.push([inside.runStart, at]);
      }
      inside.runIndex = inside.index;
      inside.runStart = at;
    }
    if (isLast) this.#open.pop();
  }

  #stepIn({ isArray, index, entryStart }: Container): Step {
    if (isArray) return index;
    const { bytes } = this;
    let end = bytes.indexOf(QUOTE as number, entryStart) + 1;
    while (bytes[end] !== QUOTE) end += bytes[end] === BACKSLASH ? 2 : 1;
    return JSON.parse(bytes.toString('utf8', entryStart, end + 1));
  }

  /** The text of a span, without the pieces that were given out of it. */
  #take(start: number, end: number): string {
    let text = '';
    let until = end;
    while ((this.#given.at(-1)?.[0] ?? -1) >= start) {
      const [from, to] = this.#given.pop() as [number, number];
      text = this.bytes.toString('utf8', to, until) + text;
      until = from;
    }
    return this.bytes.toString('utf8', start, until) + text;
  }
}

/** Gives each piece of valid JSON to `check`, with pauses for other work, and stops at the first fault that it returns. */
export async function findInPieces<Fault>(
  bytes: Buffer,
  check: (piece: Piece) => Fault | undefined,
): Promise<Fault | undefined> {
  const cutter = new Cutter(bytes);
  while (!cutter.isDone) {
    for (const piece of cutter.readOn()) {
      const fault = check(piece);
      if (fault) return fault;
    }
    await otherWork();
  }
  return check(cutter.rest());
}
