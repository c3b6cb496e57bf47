// JSON.parse rounds 64-bit integers and long decimals, so the gateway never serialises a parsed value in order to pass
// it on. It keeps each value together with its source text: code decides by looking at the value, and forwards the text.
import { itemTexts, namesAtMost, repeatedPath, scan, TOO_DEEP, textAt } from './scan.js';

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const jsonType = (value: unknown): string =>
  value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;

/** A parsed value together with the text that it came from. */
export class Json<Value = unknown> {
  #source: string;
  /** Where the value lies in `#source`. Finding it takes a pass over the source, so that waits until `text` is read. */
  #path: readonly string[] | undefined;

  constructor(
    readonly value: Value,
    source: string,
    path?: readonly string[],
  ) {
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
  return path?.map((name) => `/${pointerToken(name)}`).join('');
}

/** Puts JSON text on one line. Valid JSON has line breaks only between tokens, so this changes no value. */
export function oneLine(text: string): string {
  return text.includes('\n') || text.includes('\r') ? text.replace(/[\r\n]+/g, ' ') : text;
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

/** Follows an RFC 6901 pointer. */
export function valueAt(root: unknown, pointer: string): unknown {
  let value = root;
  for (const token of pointer.split('/').slice(1)) {
    const name = token.replaceAll('~1', '/').replaceAll('~0', '~');
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, name)) return undefined;
    value = (value as JsonObject)[name];
  }
  return value;
}
