// Reads JSON text without building values: to learn that it is JSON, or where a value lies in it.

export const INVALID = -1;
export const TOO_DEEP = -2;

const QUOTE = 0x22;
const COMMA = 0x2c;
const MINUS = 0x2d;
const ZERO = 0x30;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const OPEN_OBJECT = 0x7b;
/** `]` and `}` each stand two code points after their opening bracket. */
const TO_CLOSER = 2;
const ESCAPE = /["\\/bfnrt]|u[0-9a-fA-F]{4}/y;

export interface Span {
  start: number;
  end: number;
}

// Reading past the end yields NaN, which would make V8 drop its integer code for every later scan.
const codeAt = (text: string, at: number): number => (at < text.length ? text.charCodeAt(at) : -1);

export function skipSpace(text: string, from: number): number {
  let at = from;
  for (let code = codeAt(text, at); code === 32 || code === 10 || code === 13 || code === 9; )
    code = codeAt(text, ++at);
  return at;
}

function skipString(text: string, from: number): number {
  for (let at = from + 1; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > BACKSLASH) continue;
    if (code === QUOTE) return at + 1;
    if (code < 0x20) return INVALID;
    if (code !== BACKSLASH || codeAt(text, ++at) === QUOTE) continue;
    ESCAPE.lastIndex = at;
    if (!ESCAPE.test(text)) return INVALID;
  }
  return INVALID;
}

function skipDigits(text: string, from: number): number {
  let at = from;
  for (let code = codeAt(text, at); code >= ZERO && code <= ZERO + 9; ) code = codeAt(text, ++at);
  return at === from ? INVALID : at;
}

function skipNumber(text: string, from: number): number {
  let at = codeAt(text, from) === MINUS ? from + 1 : from;
  at = codeAt(text, at) === ZERO ? at + 1 : skipDigits(text, at);
  if (at > 0 && codeAt(text, at) === 0x2e) at = skipDigits(text, at + 1);
  if (at < 0 || (codeAt(text, at) | 0x20) !== 0x65) return at;
  const sign = codeAt(text, at + 1);
  return skipDigits(text, sign === MINUS || sign === 0x2b ? at + 2 : at + 1);
}

function skipScalar(text: string, at: number, code: number): number {
  if (code === QUOTE) return skipString(text, at);
  if (code < COLON) return skipNumber(text, at);
  const word = code === 0x74 ? 'true' : code === 0x66 ? 'false' : 'null';
  return text.startsWith(word, at) ? at + word.length : INVALID;
}

/** From a member's name to its value. */
function skipName(text: string, from: number): number {
  const end = codeAt(text, from) === QUOTE ? skipString(text, from) : INVALID;
  if (end < 0) return INVALID;
  const colon = skipSpace(text, end);
  return codeAt(text, colon) === COLON ? skipSpace(text, colon + 1) : INVALID;
}

/** Where the value that starts at `from` ends, or INVALID or TOO_DEEP. It uses no recursion. */
function skipValue(text: string, from: number, maxDepth: number): number {
  const open: number[] = [];
  let inside = 0;
  let at = from;
  for (;;) {
    if (inside === OPEN_OBJECT) at = skipName(text, at);
    if (at < 0) return INVALID;
    const code = codeAt(text, at);
    if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (open.length >= maxDepth) return TOO_DEEP;
      at = skipSpace(text, at + 1);
      if (codeAt(text, at) !== code + TO_CLOSER) {
        open.push(inside);
        inside = code;
        continue;
      }
      at++;
    } else {
      at = skipScalar(text, at, code);
      if (at < 0) return INVALID;
    }
    for (;;) {
      if (inside === 0) return at;
      at = skipSpace(text, at);
      const next = codeAt(text, at++);
      if (next === COMMA) break;
      if (next !== inside + TO_CLOSER) return INVALID;
      inside = open.pop() as number;
    }
    at = skipSpace(text, at);
  }
}

const NO_LIMIT = 2 ** 30 - 1;

/** Not negative when the whole text is one JSON value within `maxDepth`; else INVALID or TOO_DEEP. */
export function scan(text: string, maxDepth: number): number {
  const end = skipValue(text, skipSpace(text, 0), maxDepth);
  return end < 0 || skipSpace(text, end) === text.length ? end : INVALID;
}

export function opensContainer(text: string): boolean {
  const code = codeAt(text, skipSpace(text, 0));
  return code === OPEN_OBJECT || code === OPEN_ARRAY;
}

/** Calls `read` at each entry of a container in valid JSON; `read` says where the entry ends. Returns the end. */
function eachEntry(text: string, opening: number, read: (at: number) => number): number {
  const closer = codeAt(text, opening) + TO_CLOSER;
  let at = skipSpace(text, opening + 1);
  while (codeAt(text, at) !== closer) {
    at = skipSpace(text, read(at));
    if (codeAt(text, at) === COMMA) at = skipSpace(text, at + 1);
  }
  return at + 1;
}

/** The text at a path of member names, in one pass over valid JSON. A repeated name means its last value. */
export function textAt(text: string, path: readonly string[]): string {
  const found: Span = { start: 0, end: 0 };
  const descend = (start: number, depth: number): number => {
    if (depth < path.length && codeAt(text, start) === OPEN_OBJECT) {
      return eachEntry(text, start, (at) => {
        const name = text.slice(at + 1, skipString(text, at) - 1);
        const matches = (name.includes('\\') ? JSON.parse(`"${name}"`) : name) === path[depth];
        return matches ? descend(skipName(text, at), depth + 1) : skipValue(text, skipName(text, at), NO_LIMIT);
      });
    }
    found.start = start;
    found.end = skipValue(text, start, NO_LIMIT);
    return found.end;
  };
  descend(skipSpace(text, 0), 0);
  return text.slice(found.start, found.end);
}

/** The text of each item of a valid JSON array. */
export function itemTexts(text: string): string[] {
  const items: string[] = [];
  eachEntry(text, skipSpace(text, 0), (start) => {
    const end = skipValue(text, start, NO_LIMIT);
    items.push(text.slice(start, end));
    return end;
  });
  return items;
}
