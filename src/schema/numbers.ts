// The validator sees numbers as doubles, while the tool gets every digit. Rounding can make a valid value look invalid
// in only two ways: by moving it onto an exclusive bound, or by making it equal to another item. The keywords here give
// the benefit of the doubt in just those cases, to just the numbers that were rounded. All else is checked as usual.
import type { FuncKeywordDefinition } from 'ajv';
import { lazyRequire } from '../base/lazy.js';
import { canonicalText, mayRound } from '../json/exact.js';
import type { Json } from '../json/json.js';

const lossless = lazyRequire<typeof import('lossless-json')>('lossless-json');

/** Digits inside a string match too, which at worst leaves one more number to the tool. */
const NUMBER = /-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** Knows which numbers of the value that is being checked were rounded. It reads the text only if it is asked. */
export class RoundedNumbers {
  #source: Json | undefined;
  #rounded: Set<unknown> | undefined;

  set source(json: Json | undefined) {
    this.#source = json;
    this.#rounded = undefined;
  }

  /** Whether the value is such a number, or holds one. */
  areIn(value: unknown): boolean {
    if (typeof value === 'object' && value !== null) return Object.values(value).some((inner) => this.areIn(inner));
    if (typeof value !== 'number') return false;
    this.#rounded ??= this.#find(this.#source?.text ?? '');
    // Past the safe integers, the bound in the schema may be the number that was rounded.
    return this.#rounded.has(value) || Math.abs(value) > Number.MAX_SAFE_INTEGER;
  }

  #find(text: string): Set<unknown> {
    const found = new Set();
    if (!mayRound(text)) return found;
    for (const [digits] of text.matchAll(NUMBER))
      if (mayRound(digits) && !lossless().isSafeNumber(digits)) found.add(Number(digits));
    return found;
  }
}

/** In doubles, 19.99 / 0.01 is not a whole number, so the test allows for an error that grows with the amount. */
function isMultiple(step: number, value: number): boolean {
  const count = value / step;
  return !(Math.abs(count - Math.round(count)) > Math.abs(count) * 4 * Number.EPSILON);
}

/** Ajv's own test compares every item with every other, which takes minutes for a long list. */
function hasUniqueItems(items: unknown[], rounded: RoundedNumbers): boolean {
  const seen = new Set<string>();
  return items.every((item) => seen.size < seen.add(canonicalText(item)).size || rounded.areIn(item));
}

export function numberKeywords(rounded: RoundedNumbers): (FuncKeywordDefinition & { keyword: string })[] {
  return [
    {
      keyword: 'exclusiveMinimum',
      type: 'number',
      validate: (bound: number, value: number) => value > bound || (value === bound && rounded.areIn(value)),
      error: { message: ({ schema }) => `must be > ${schema}` },
    },
    {
      keyword: 'exclusiveMaximum',
      type: 'number',
      validate: (bound: number, value: number) => value < bound || (value === bound && rounded.areIn(value)),
      error: { message: ({ schema }) => `must be < ${schema}` },
    },
    {
      keyword: 'multipleOf',
      type: 'number',
      validate: isMultiple,
      error: { message: ({ schema }) => `must be a multiple of ${schema}` },
    },
    {
      keyword: 'uniqueItems',
      type: 'array',
      validate: (required: boolean, items: unknown[]) => !required || hasUniqueItems(items, rounded),
      error: { message: 'must not have duplicate items' },
    },
  ];
}
