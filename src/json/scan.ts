// Reads JSON text without building any value, to check that it is JSON or to find where a value lies in it. `scan`
// accepts exactly the texts that JSON.parse accepts. The other functions assume that their text is valid JSON.
// A function named `skip…` takes the position where something starts and returns the position just after it.

export const INVALID = -1;
export const TOO_DEEP = -2;

export const NO_DEPTH_LIMIT = 2 ** 30 - 1;

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
/** `]` and `}` each stand two code points after their opening bracket. */
const TO_CLOSER = 2;

// V8 runs a regular expression several times faster than a loop over characters, so the flat parts of the grammar are
// regular expressions, and `skipValue` follows only the nesting. Each repeated group has an upper bound, because every
// repetition takes room on the engine's stack.
const SPACE = String.raw`[ \t\n\r]*`;
const PLAIN = String.raw`[^"\\\x00-\x1f]*`;
const CHARACTERS = String.raw`${PLAIN}(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})${PLAIN}){0,16}`;
const SCALAR = String.raw`"${CHARACTERS}"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null`;

/** Builds a pattern for up to 32 entries of a container. It ends at the next entry's value, or at the closing bracket. */
function entries(value: string, name: string, closer: string): string {
  return `(?:(?:${value})${SPACE}(?:,${SPACE}${name}(?![\\s${closer}])|(?=${closer}))){0,32}`;
}

const NAME = `"${CHARACTERS}"${SPACE}:${SPACE}`;
const FLAT_VALUE = String.raw`${SCALAR}|\[${SPACE}${entries(SCALAR, '', '\\]')}\]`;
const FLAT_MEMBERS = String.raw`${NAME}(?![\s}])${entries(FLAT_VALUE, NAME, '\\}')}`;
const FLAT_ITEM = String.raw`${SCALAR}|\{${SPACE}${FLAT_MEMBERS}\}`;

const SCALAR_VALUE = new RegExp(SCALAR, 'y');
const STRING_PIECE = new RegExp(CHARACTERS, 'y');
/** MEMBERS and ITEMS skip the flat entries of an object or an array, and stop at an entry that nests further. */
const MEMBERS = new RegExp(FLAT_MEMBERS, 'y');
const ITEMS = new RegExp(`(?!\\])${entries(FLAT_ITEM, '', '\\]')}`, 'y');
/** An entry that they skip nests at most this deep. */
export const FLAT_DEPTH = 2;

function skipMatch(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : INVALID;
}

// Reading past the end yields NaN, which would make V8 drop its integer code for every later scan.
const codeAt = (text: string, at: number): number => (at < text.length ? text.charCodeAt(at) : -1);

export function skipSpace(text: string, from: number): number {
  let at = from;
  for (let code = codeAt(text, at); code === 32 || code === 10 || code === 13 || code === 9; )
    code = codeAt(text, ++at);
  return at;
}

function skipString(text: string, opening: number): number {
  for (let at = opening + 1; ; ) {
    const end = skipMatch(STRING_PIECE, text, at);
    if (codeAt(text, end) === QUOTE) return end + 1;
    if (end === at) return INVALID;
    at = end;
  }
}

/** Skips a member's name and the colon after it. */
export function skipName(text: string, from: number): number {
  const end = codeAt(text, from) === QUOTE ? skipString(text, from) : INVALID;
  if (end < 0) return INVALID;
  const colon = skipSpace(text, end);
  return codeAt(text, colon) === COLON ? skipSpace(text, colon + 1) : INVALID;
}

/** Skips one value, or returns INVALID or TOO_DEEP. It does not recurse, so no input can overflow the stack. */
export function skipValue(text: string, from: number, maxDepth = NO_DEPTH_LIMIT): number {
  // `inside` is the opening bracket of the current container, or 0 at the top. `open` holds those of the outer ones.
  const open: number[] = [];
  let inside = 0;
  let at = from;
  for (;;) {
    const afterFlat =
      inside && open.length + FLAT_DEPTH <= maxDepth
        ? skipMatch(inside === OPEN_OBJECT ? MEMBERS : ITEMS, text, at)
        : INVALID;
    if (afterFlat >= 0) at = afterFlat;
    else if (inside === OPEN_OBJECT) at = skipName(text, at);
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
    } else if (afterFlat < 0 || code !== inside + TO_CLOSER) {
      at = code === QUOTE ? skipString(text, at) : skipMatch(SCALAR_VALUE, text, at);
      if (at < 0) return INVALID;
    }
    // A value has ended here. Close each container that ends with it.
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

/** Returns a position, never negative, if the whole text is one JSON value within `maxDepth`. Else INVALID or TOO_DEEP. */
export function scan(text: string, maxDepth: number): number {
  const end = skipValue(text, skipSpace(text, 0), maxDepth);
  return end < 0 || skipSpace(text, end) === text.length ? end : INVALID;
}

export function opensContainer(text: string): boolean {
  const code = codeAt(text, skipSpace(text, 0));
  return code === OPEN_OBJECT || code === OPEN_ARRAY;
}

/** Everything up to the next brace that is not in a string. It checks nothing, and so is quicker than `skipValue`. */
const UP_TO_BRACE = /[^"{}]*(?:"[^"\\]*(?:\\.[^"\\]*){0,16}"[^"{}]*){0,64}/y;

/** Skips one value of valid JSON. */
export function skipValid(text: string, from: number): number {
  if (codeAt(text, from) !== OPEN_OBJECT) return skipValue(text, from);
  let at = from + 1;
  for (let depth = 1; depth > 0; ) {
    at = skipMatch(UP_TO_BRACE, text, at);
    const code = codeAt(text, at);
    if (code === QUOTE) at = skipString(text, at);
    else {
      depth += code === OPEN_OBJECT ? 1 : -1;
      at++;
    }
  }
  return at;
}

/** Skips as many flat items of an array as it can at once. It ends at the start of an item, or at the closing bracket. */
export const skipFlatItems = (text: string, from: number): number => Math.max(from, skipMatch(ITEMS, text, from));

/** Calls `read` at the start of each entry of a container, and returns the container's end. `read` skips the entry. */
export function eachEntry(text: string, opening: number, read: (at: number) => number): number {
  const closer = codeAt(text, opening) + TO_CLOSER;
  let at = skipSpace(text, opening + 1);
  while (codeAt(text, at) !== closer) {
    at = skipSpace(text, read(at));
    if (codeAt(text, at) === COMMA) at = skipSpace(text, at + 1);
  }
  return at + 1;
}

export function nameAt(text: string, opening: number): string {
  const name = text.slice(opening + 1, skipString(text, opening) - 1);
  return name.includes('\\') ? JSON.parse(`"${name}"`) : name;
}

/** Like `eachEntry`, for an object. `read` gets a member's name and the start of its value. */
export function eachMember(text: string, opening: number, read: (name: string, at: number) => number): number {
  return eachEntry(text, opening, (at) => read(nameAt(text, at), skipName(text, at)));
}

/** Returns the text at a path of member names, in one pass. Of a repeated name, the last counts, as in JSON.parse. */
export function textAt(text: string, path: readonly string[]): string {
  const found = { start: 0, end: 0 };
  const descend = (start: number, depth: number): number => {
    if (depth < path.length && codeAt(text, start) === OPEN_OBJECT) {
      return eachMember(text, start, (name, at) =>
        name === path[depth] ? descend(at, depth + 1) : skipValid(text, at),
      );
    }
    found.start = start;
    found.end = skipValid(text, start);
    return found.end;
  };
  descend(skipSpace(text, 0), 0);
  return text.slice(found.start, found.end);
}

/** Returns the text of each item of an array. */
export function itemTexts(text: string): string[] {
  const items: string[] = [];
  eachEntry(text, skipSpace(text, 0), (start) => {
    const end = skipValid(text, start);
    items.push(text.slice(start, end));
    return end;
  });
  return items;
}

/** Returns the path of the first name that one object holds twice. It recurses, so check the text's depth first. */
export function repeatedPath(text: string): string[] | undefined {
  const path: string[] = [];
  let found: string[] | undefined;
  const visit = (start: number): number => {
    const code = codeAt(text, start);
    if (code !== OPEN_OBJECT && code !== OPEN_ARRAY) return skipValue(text, start);
    const names = code === OPEN_OBJECT ? new Set<string>() : undefined;
    let index = 0;
    return eachEntry(text, start, (at) => {
      const name = names ? nameAt(text, at) : String(index++);
      path.push(name);
      if (names?.has(name)) found ??= [...path];
      names?.add(name);
      const end = visit(names ? skipName(text, at) : at);
      path.pop();
      return end;
    });
  };
  visit(skipSpace(text, 0));
  return found;
}

/**
 * Returns an upper bound on the number of member names. Every name is followed by a colon that stands after a quote or
 * white space. Such a colon inside a string is counted too, which is why the count may be too high.
 */
export function namesAtMost(text: string): number {
  let count = 0;
  for (let at = text.indexOf(':'); at >= 0; at = text.indexOf(':', at + 1)) {
    if (codeAt(text, at - 1) <= QUOTE) count++;
  }
  return count;
}
