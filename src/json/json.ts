// JSON.parse rounds 64-bit integers and long decimals, so the gateway never serialises a parsed value in order to pass
// it on. It keeps each value together with its source text: code decides by looking at the value, and forwards the text.
import {
  eachMember,
  itemTexts,
  namesAtMost,
  repeatedPath,
  scan,
  skipSpace,
  skipValid,
  TOO_DEEP,
  textAt,
} from './scan.js';

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const jsonType = (value: unknown): string =>
  value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;

/** A parsed value together with the text that it came from. */
export class Json<Value = unknown> {
  readonly #value: Value;
  #source: string;
  /** Where the value lies in `#source`. Finding it takes a pass over the source, so that waits until `text` is read. */
  #path: readonly string[] | undefined;

  constructor(value: Value, source: string, path?: readonly string[]) {
    this.#value = value;
    this.#source = source;
    this.#path = path;
  }

  static parse(text: string): Json {
    return new Json(JSON.parse(text), text);
  }

  static tryParse(text: string): Json | undefined {
    try {
      return Json.parse(text);
    } catch {
      return undefined;
    }
  }

  get value(): Value {
    return this.#value;
  }

  get text(): string {
    if (this.#path) {
      this.#source = textAt(this.#source, this.#path);
      this.#path = undefined;
    }
    return this.#source;
  }

  /** The members of an object; any other value has none. */
  get fields(): JsonObject {
    return isObject(this.value) ? this.value : {};
  }

  member(name: string): Json | undefined {
    const { fields } = this;
    if (!Object.hasOwn(fields, name)) return undefined;
    return new Json(fields[name], this.#source, this.#path ? [...this.#path, name] : [name]);
  }

  /** Returns every member of an object, in one pass over its text. */
  members(): [name: string, value: Json][] {
    if (!isObject(this.value)) return [];
    const { text, fields } = this;
    const members = new Map<string, Json>();
    eachMember(text, skipSpace(text, 0), (name, start) => {
      const end = skipValid(text, start);
      members.set(name, new Json(fields[name], text.slice(start, end)));
      return end;
    });
    return [...members];
  }

  items(): Json[] {
    const { value } = this;
    return Array.isArray(value) ? itemTexts(this.text).map((text, index) => new Json(value[index], text)) : [];
  }
}

export function nestsDeeperThan(text: string, maxDepth: number): boolean {
  if (text.length <= maxDepth) return false;
  // Most texts have too few brackets to nest that deep, and counting those is far quicker than a scan.
  let brackets = 0;
  for (const bracket of '[{') {
    for (let at = text.indexOf(bracket); at >= 0 && brackets <= maxDepth; at = text.indexOf(bracket, at + 1))
      brackets++;
  }
  return brackets > maxDepth && scan(text, maxDepth) === TOO_DEEP;
}

function memberCount(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  let count = 0;
  if (Array.isArray(value)) for (const item of value) count += memberCount(item);
  else for (const name in value) count += 1 + memberCount((value as JsonObject)[name]);
  return count;
}

/**
 * Returns the pointer to a name that one object holds twice. Parsing drops a repeated name, so the slow search is needed
 * only when the text may hold more names than the value does.
 */
export function repeatedName({ value, text }: Json): string | undefined {
  const path = namesAtMost(text) > memberCount(value) ? repeatedPath(text) : undefined;
  return path && pointerTo(path);
}

/** Puts JSON text on one line. Valid JSON has line breaks only between tokens, so this changes no value. */
export function oneLine(text: string): string {
  return text.includes('\n') || text.includes('\r') ? text.replace(/[\r\n]+/g, ' ') : text;
}

/** The same as `oneLine`, for UTF-8. The bytes are copied only if they hold a line break. */
export function oneLineBytes(bytes: Buffer): Buffer {
  let copy: Buffer | undefined;
  for (const lineBreak of [0x0a, 0x0d]) {
    for (let at = bytes.indexOf(lineBreak); at >= 0; at = bytes.indexOf(lineBreak, at + 1)) {
      copy ??= Buffer.from(bytes);
      copy[at] = 0x20;
    }
  }
  return copy ?? bytes;
}

/** Writes an object whose members are JSON text already. */
export function objectText(members: Iterable<readonly [name: string, text: string]>): string {
  let inside = '';
  for (const [name, text] of members) inside += `${inside && ','}${JSON.stringify(name)}:${text}`;
  return `{${inside}}`;
}

/** Serialises `object` and adds members that are JSON text already. */
export function withMembers(object: object, members: Record<string, string | undefined>): string {
  let text = JSON.stringify(object).slice(0, -1);
  for (const [name, value] of Object.entries(members)) {
    if (value !== undefined) text += `${text === '{' ? '' : ','}${JSON.stringify(name)}:${value}`;
  }
  return `${text}}`;
}

export const pointerToken = (name: string): string => name.replaceAll('~', '~0').replaceAll('/', '~1');

/** Writes the RFC 6901 pointer that passes through these names and indexes. */
export const pointerTo = (path: readonly string[]): string => path.map((name) => `/${pointerToken(name)}`).join('');

/** Splits an RFC 6901 pointer into the names and indexes that it passes through. */
export const pointerPath = (pointer: string): string[] =>
  pointer
    .split('/')
    .slice(1)
    .map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));

/** Follows an RFC 6901 pointer. */
export function valueAt(root: unknown, pointer: string): unknown {
  let value = root;
  for (const name of pointerPath(pointer)) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, name)) return undefined;
    value = (value as JsonObject)[name];
  }
  return value;
}
