// The kinds of value that settings take, each with the message that a wrong one gets.

import * as z from 'zod';
import { HEADER_NAME } from '../../base/text.js';
import { parseDuration, parseRate, parseSize } from '../../base/units.js';
import { exactText } from '../../json/exact.js';

/** Node's timers overflow at about 24.8 days. */
const LONGEST_MS = 24 * 86_400_000;

function parsed<Value>(parse: (text: string) => Value | undefined, error: string) {
  return z.string({ error }).transform((text, context) => {
    const value = parse(text);
    if (value === undefined) context.issues.push({ code: 'custom', message: error, input: text });
    return value as Value;
  });
}

const NEEDS_UNIT = 'must be a duration with a unit, such as "500ms", "30s", "5m", "1h" or "1d"';

export const duration = parsed(parseDuration, NEEDS_UNIT);

export const timeLimit = duration.refine((ms) => ms > 0 && ms <= LONGEST_MS, 'must be more than 0 and at most "24d"');

export const size = parsed(
  (text) => parseSize(text) || undefined,
  'must be a size with a unit, such as "512KiB" or "16MiB"',
);

export const rate = parsed(parseRate, 'must be calls per period, such as "600/1m" or "10000/1d"').refine(
  ({ windowMs }) => windowMs <= LONGEST_MS,
  'must have a period of at most "24d"',
);

/** Digits in a string are accepted too, because that is what `${PORT}` expands to. */
export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER) {
  const error = `must be a whole number ${max < Number.MAX_SAFE_INTEGER ? `from ${min} to ${max}` : `of ${min} or more`}`;
  return z
    .union([z.int({ error }), z.string().regex(/^\d+$/, error).transform(Number)], { error })
    .refine((value) => value >= min && value <= max, error);
}

const NEEDS_AMOUNT = 'must be a number of 0 or more, such as 0.002';

export const amount = z.union(
  [
    z.number().min(0, NEEDS_AMOUNT),
    z
      .string()
      .regex(/^\d+(\.\d+)?$/, NEEDS_AMOUNT)
      .transform(Number),
  ],
  NEEDS_AMOUNT,
);

export const flag = z.union([z.boolean(), z.enum(['true', 'false']).transform((text) => text === 'true')], {
  error: 'must be true or false',
});

export const text = z.string({ error: ({ input }) => (input === undefined ? 'is required' : 'must be a string') });

export const word = text.min(1, 'must not be empty');

export const words = z.array(word, { error: 'must be a list of strings' });

export function url(...protocols: string[]) {
  const error = `must be a URL that starts with ${protocols.map((protocol) => `${protocol}://`).join(' or ')}`;
  return text.trim().refine((value) => protocols.includes(URL.parse(value)?.protocol.slice(0, -1) ?? ''), error);
}

export const webUrl = url('http', 'https');

/** RFC 6901. The empty pointer stands for the whole value. */
export const pointer = text.regex(/^(\/([^~/]|~[01])*)*$/, 'must be a JSON pointer, such as "/data/items"');

/** Takes any JSON value and gives its text, so that a long number keeps every digit. */
export const jsonText = z
  .unknown()
  .refine((value) => /^(string|number|boolean|object)$/.test(typeof value), 'must be a JSON value')
  .transform(exactText);

export const jsonSchema = z.record(z.string(), z.unknown());

export const headerName = text.regex(HEADER_NAME, 'is not a valid header name');

export const headers = z.record(
  headerName,
  text.trim().regex(/^[\t\x20-\x7e\xa0-\xff]*$/, 'holds a line break or another character that a header cannot carry'),
);
