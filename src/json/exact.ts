// The slow path, for the few places that must rebuild JSON which holds numbers that a double would round.
import { randomUUID } from 'node:crypto';
import { configure } from 'safe-stable-stringify';
import { lazyRequire } from '../base/lazy.js';
import { Json, type JsonObject } from './json.js';

const lossless = lazyRequire<typeof import('lossless-json')>('lossless-json');
const sorted = configure({ deterministic: true });

/** Sixteen digits or a three-digit exponent. A match inside a string only costs time. */
const MAY_ROUND = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;

export const mayRound = (text: string): boolean => MAY_ROUND.test(text);

/** Unguessable, so that no string in the data can pass for a number. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]+)"`, 'g');

/** A number that a double cannot hold. Arithmetic sees the nearest double; `exactText` writes every digit. */
export class LongNumber {
  constructor(readonly digits: string) {}

  valueOf(): number {
    return Number(this.digits);
  }

  toJSON(): string {
    return MARK + this.digits;
  }
}

function parseSlowly(text: string, parseNumber: (digits: string) => unknown): unknown {
  return lossless().parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function hasBackslashName(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (Array.isArray(value)) return value.some(hasBackslashName);
  return Object.keys(value).some((name) => name.includes('\\') || hasBackslashName((value as JsonObject)[name]));
}

/** Node 24's JSON.parse can read a name with an escape as one with a backslash that it has seen before. */
export function withTrueNames(json: Json): Json {
  const { text, value } = json;
  return text.includes('\\') && hasBackslashName(value) ? new Json(parseSlowly(text, Number), text) : json;
}

export function exactValue(json: Json): unknown {
  if (!mayRound(json.text)) return withTrueNames(json).value;
  return parseSlowly(json.text, (digits) => (mayRound(digits) ? new LongNumber(digits) : Number(digits)));
}

const unmark = (text: string): string => (text.includes(MARK) ? text.replace(MARKED, '$1') : text);

export function exactText(value: unknown): string {
  return unmark(JSON.stringify(value));
}

/** One spelling for equal values: names sorted, no spaces, every digit kept. */
export function canonicalText(value: unknown, indent?: number): string {
  return unmark(sorted(value, undefined, indent) ?? 'null');
}
