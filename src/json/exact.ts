// Parses and serialises JSON without rounding any number. Most code passes JSON on as text (see json.ts) and needs none
// of this. It is for the few places that must take a value apart and write it again, such as cache keys and documents.
// A value from `exactValue` may hold LongNumbers, so it must be written with `exactText` or `canonicalText`.
import { randomUUID } from 'node:crypto';
import { configure } from 'safe-stable-stringify';
import { lazyRequire } from '../base/lazy.js';
import { Json, type JsonObject } from './json.js';

const lossless = lazyRequire<typeof import('lossless-json')>('lossless-json');
const sorted = configure({ deterministic: true });

/** A double may round a number with sixteen digits or a three-digit exponent. A match inside a string only costs time. */
const MAY_ROUND = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;

export const mayRound = (text: string): boolean => MAY_ROUND.test(text);

/**
 * JSON.stringify cannot write raw digits, so a LongNumber is written as a string with this prefix, and unquoted
 * afterwards. The prefix is random so that no string in the data can be mistaken for one.
 */
const NUMBER_PREFIX = `n${randomUUID()}`;
const DISGUISED_NUMBER = new RegExp(String.raw`(?<!\\)"${NUMBER_PREFIX}(-?\d[\d.eE+-]*)"`, 'g');

/** A number that a double cannot hold. Arithmetic sees the nearest double; `exactText` writes every digit. */
export class LongNumber {
  constructor(readonly digits: string) {}

  valueOf(): number {
    return Number(this.digits);
  }

  toJSON(): string {
    return disguiseNumber(this.digits);
  }
}

function parseLossless(text: string, parseNumber: (digits: string) => unknown): unknown {
  return lossless().parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function hasBackslashName(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (Array.isArray(value)) return value.some(hasBackslashName);
  return Object.keys(value).some((name) => name.includes('\\') || hasBackslashName((value as JsonObject)[name]));
}

/**
 * Works round a bug in Node 24's JSON.parse, which can read a member name such as "x\n" as "x\\" if it has parsed that
 * name before. A value that has a backslash in any name is therefore parsed again by another parser.
 */
export function withTrueNames(json: Json): Json {
  const { text, value } = json;
  return text.includes('\\') && hasBackslashName(value) ? new Json(parseLossless(text, Number), text) : json;
}

/** Returns the value with a LongNumber in place of each number that a double might round. */
export function exactValue(json: Json): unknown {
  if (!mayRound(json.text)) return withTrueNames(json).value;
  return parseLossless(json.text, (digits) => (mayRound(digits) ? new LongNumber(digits) : Number(digits)));
}

/** Serialises like JSON.stringify, but writes every digit of a LongNumber. */
export function exactText(value: unknown): string {
  return restoreNumbers(JSON.stringify(value));
}

/**
 * For a parser that rounds numbers: it reads the word that this returns as a string, which `restoreNumbers` turns back
 * into the number once the value is JSON text.
 */
export const disguiseNumber = (digits: string): string => NUMBER_PREFIX + digits;

/** A disguised number that turned out to be part of a longer string just loses its disguise. */
export const restoreNumbers = (text: string): string =>
  text.includes(NUMBER_PREFIX) ? text.replace(DISGUISED_NUMBER, '$1').replaceAll(NUMBER_PREFIX, '') : text;

/** Serialises equal values to the same text, by sorting member names. Every digit is kept. */
export function canonicalText(value: unknown, indent?: number): string {
  return restoreNumbers(sorted(value, undefined, indent) ?? 'null');
}

/** Whether two JSON texts hold the same value, to the last digit. */
export function sameValue(one: string, other: string): boolean {
  const [first, second] = [one, other].map((text) => canonicalText(exactValue(Json.parse(text))));
  return first === second;
}
