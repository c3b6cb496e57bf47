// Turns a program's values into JSON text and back. JSON's own functions would change some of them in silence.
import { violationError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { disguiseNumber, restoreNumbers } from '../json/exact.js';
import { pointerToken } from '../json/json.js';

const lossless = lazyRequire<typeof import('lossless-json')>('lossless-json');

/** Only an integer of sixteen digits or more can be past 2^53. A match inside a string only costs time. */
const MAY_BE_UNSAFE = /(?<![\d.])\d{16}/;

function parseNumber(digits: string): number | bigint {
  const number = Number(digits);
  return Number.isSafeInteger(number) || !/^-?\d+$/.test(digits) ? number : BigInt(digits);
}

export function parseValue(text: string): unknown {
  if (!MAY_BE_UNSAFE.test(text)) return JSON.parse(text);
  return lossless().parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function exactly(name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return disguiseNumber(String(value));
  const isLost = typeof value === 'number' ? !Number.isFinite(value) : value instanceof Map || value instanceof Set;
  if (!isLost) return value;
  const detail = `is ${typeof value === 'number' ? value : 'a Map or a Set'}, which JSON cannot hold`;
  throw violationError('invalid-arguments', 'The arguments are not JSON', [
    { pointer: `/${pointerToken(name)}`, detail },
  ]);
}

export const argumentsText = (args: object): string => restoreNumbers(JSON.stringify(args, exactly));
