// Makes example strings and numbers that fit a schema. Each value of `nth` gives a different one where the schema allows
// it, which a list of unique items needs.
import { LRUCache } from 'lru-cache';
import { lazyRequire } from '../base/lazy.js';
import type { JsonObject } from '../json/json.js';
import { compilePattern } from '../schema/patterns.js';

const randexp = lazyRequire<typeof import('randexp')>('randexp');

const MAX = { length: 1000, tries: 100, choices: 5000 };

const BY_FORMAT: Record<string, string> = {
  'date-time': '2026-01-01T00:00:00Z',
  date: '2026-01-01',
  time: '00:00:00Z',
  duration: 'P1D',
  email: 'user@example.com',
  hostname: 'example.com',
  ipv4: '192.0.2.1',
  ipv6: '2001:db8::1',
  uri: 'https://example.com/',
  url: 'https://example.com/',
  iri: 'https://example.com/',
  'json-pointer': '/a',
  byte: 'AA==',
  base64: 'AA==',
  uuid4: '00000000-0000-4000-8000-000000000000',
  uuid: '00000000-0000-4000-8000-000000000000',
};

export const bound = (value: unknown, otherwise: number) => (value === undefined ? otherwise : Number(value));

/** Rewrites Python's syntax as JavaScript's. Any text that matches the new pattern also matches the original. */
const fromPython = (pattern: string) =>
  pattern
    .replace(/^\(\?[imsu]+\)/, '')
    .replace(/\(\?P<\w+>/g, '(')
    .replace(/^\\A/, '^')
    .replace(/\\[Zz]$/, '$');

const LOOKAHEAD = /\(\?=([^()]*)\)/g;

/** RE2 has no lookahead, so `^(?=A)B` becomes the two patterns `^B` and `^A`. */
const withoutLookaheads = (pattern: string): string[] => [
  pattern.replace(LOOKAHEAD, ''),
  ...[...pattern.matchAll(LOOKAHEAD)].map(([, ahead]) => `^${ahead}`),
];

/** Texts for a pattern, short ones first. The choices are seeded, so that the document is the same each time. */
function* textsFor(pattern: string, least: number): Generator<string> {
  if (/\{\d{4}/.test(pattern)) return;
  const generator = new (randexp())(pattern.replace(/\\p\{L\w*\}/g, '\\w'));
  let seed = 1;
  for (let attempt = 0; attempt < MAX.tries; attempt++) {
    let choices = 0;
    generator.max = least + (attempt % 12);
    generator.randInt = (from, to) => {
      if (++choices > MAX.choices) throw new Error('The text would be too long.');
      seed = (seed * 48_271) % 2_147_483_647;
      if (attempt === 0) return least > 1 && to - from === least ? to - 1 : from;
      return from + (seed % (Math.min(to - from, MAX.length) + 1));
    };
    const text = generator.gen();
    if (text.length > 10 * MAX.length) return;
    yield text;
  }
}

/** The first of the usual texts that fits, or else one made from the patterns. */
function fittingText(patterns: string[], usual: string[], least: number, most: number, nth: number) {
  const expressions = patterns.map(compilePattern);
  const place = (pattern: string) => Number(pattern.endsWith('$')) - Number(pattern.startsWith('^'));
  const joined = patterns
    .toSorted((a, b) => place(a) - place(b))
    .map((pattern) => `(?:${pattern})`)
    .join('');
  const found = new Set<string>();
  for (const texts of [usual, ...[joined, ...patterns].map((pattern) => textsFor(pattern, least))]) {
    for (const start of texts) {
      const text = start.padEnd(least, start.at(-1) ?? 's');
      if (text.length > most || text.trim() !== text || expressions.some((one) => one?.test(text) === false)) continue;
      if (found.add(text).size > nth) return text;
    }
  }
  return undefined;
}

/** One definition can stand in many places of an example, and a search through generated texts is slow. */
const foundTexts = new LRUCache<string, string>({ max: 256 });

export function stringFor({ format, pattern, minLength, maxLength }: JsonObject, nth: number): string {
  const [least, most] = [Math.min(bound(minLength, 0), MAX.length), bound(maxLength, Infinity)];
  const formatted = Object.hasOwn(BY_FORMAT, format as string) ? BY_FORMAT[format as string] : undefined;
  const plain = `${nth || ''}string`.padEnd(least, 's').slice(0, most);
  const usual = formatted ?? plain;
  if (pattern === undefined) return usual;
  const key = JSON.stringify([pattern, usual, least, most, nth]);
  let text = foundTexts.get(key);
  try {
    const patterns = ([pattern].flat() as string[]).map(fromPython).flatMap(withoutLookaheads);
    text ??= fittingText(patterns, nth ? [] : [usual], least, most, nth);
  } catch {
    // The generator does not know the pattern's syntax, or the text would be too long.
  }
  foundTexts.set(key, text ?? usual);
  return text ?? usual;
}

export function numberFor(schema: JsonObject, whole: boolean, nth: number): number {
  const [above, below] = [bound(schema.exclusiveMinimum, -Infinity), bound(schema.exclusiveMaximum, Infinity)];
  const [least, most] = [
    Math.max(bound(schema.minimum, -Infinity), above),
    Math.min(bound(schema.maximum, Infinity), below),
  ];
  const step = bound(schema.multipleOf, whole || nth === 0 ? 1 : 0.5);
  const [up, down] = [Math.ceil(least / step), Math.floor(most / step)];
  // 3 × 0.1 would come out as 0.30000000000000004.
  const times = (count: number) => (Number.isInteger(step) ? count * step : Number((count * step).toPrecision(15)));
  const candidates = [
    ...[Math.ceil(1 / step) + nth, up + nth, up + nth + 1, down - nth, down - nth - 1].map(times),
    (least + most) / 2,
  ];
  const fits = (one: number) =>
    one >= least && one <= most && one > above && one < below && (!whole || Number.isInteger(one));
  return candidates.find(fits) ?? 1;
}
