import { lazyRequire } from './lazy.js';

const levenshtein = lazyRequire<typeof import('fastest-levenshtein')>('fastest-levenshtein');
const decoder = new TextDecoder('utf-8', { fatal: true });

/** Drops a byte order mark. Bytes that are not UTF-8 give `undefined`, since replacing them would alter data. */
export function utf8(bytes: Uint8Array): string | undefined {
  try {
    return decoder.decode(bytes);
  } catch {
    return undefined;
  }
}

export function clip(text: string, length = 500): string {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}

export const quote = (name: string): string => JSON.stringify(clip(name, 120));

/** Keeps text from moving the cursor, recolouring or reordering a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) =>
    /\s/.test(char) ? ' ' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export const percentEncode = (text: string): string => encodeURIComponent(text.toWellFormed());

export const shellQuote = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Returns the candidate that `name` is most likely a misspelling of. */
export function nearest(name: string, candidates: Iterable<string>): string | undefined {
  if (name.length > 128) return undefined;
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(name.length / 3)) + 1;
  for (const candidate of candidates) {
    if (Math.abs(candidate.length - name.length) >= bestDistance) continue;
    const distance = levenshtein().distance(name.toLowerCase(), candidate.toLowerCase());
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

export function didYouMean(name: string, candidates: Iterable<string>): string | undefined {
  const match = nearest(name, candidates);
  return match === undefined ? undefined : `Did you mean ${quote(match)}?`;
}

/** The characters that RFC 9110 §5.1 allows in the name of a header. */
export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

/** Few paths hold an escape, and looking for one costs less than decoding. */
export const percentDecoded = (text: string): string => (text.includes('%') ? decodeURIComponent(text) : text);
