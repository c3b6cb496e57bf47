// Turns a program's values into JSON text and back. JSON's own functions would change some of them in silence.
import { GatewayError, messageOf, violationError } from '../base/errors.js';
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

/** Describes a value that JSON.stringify would drop, or turn into null or {}. A dropped filter would give other rows. */
function lostValue(value: unknown, holder: Record<string, unknown>, name: string): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (holder[name] instanceof Date && value === null) return 'an invalid Date';
  // In an object, undefined is the usual way to leave a member out. In an array it would be sent as null.
  if (value === undefined) return Array.isArray(holder) ? 'undefined' : undefined;
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  return /^(Object|Array|String|Boolean|Null)$/.test(kind) ? undefined : `of the type ${kind}`;
}

function notJson(pointer: string, detail: string): GatewayError {
  return violationError('invalid-arguments', 'The arguments are not JSON', [{ pointer, detail }]);
}

function exactly(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return disguiseNumber(String(value));
  const lost = typeof value === 'string' ? undefined : lostValue(value, this, name);
  if (lost) throw notJson(name && `/${pointerToken(name)}`, `is ${lost}, which JSON cannot hold`);
  return value;
}

export function argumentsText(args: object): string {
  try {
    return restoreNumbers(JSON.stringify(args, exactly));
  } catch (error) {
    throw error instanceof GatewayError ? error : notJson('', messageOf(error));
  }
}
