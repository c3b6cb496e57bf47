// Takes valid JSON text apart without parsing it. Finding the rows of a page this way costs a quarter of what parsing
// them would, and each row keeps the text that it came in.
import { StringDecoder } from 'node:string_decoder';
import { pace } from '../async/pacing.js';
import { objectText, pointerPath } from './json.js';
import { BYTES_BETWEEN_PAUSES } from './large.js';
import { eachEntry, eachMember, nameAt, skipName, skipSpace, skipValid } from './scan.js';

export type JsonType = 'object' | 'array' | 'string' | 'number' | 'boolean' | 'null';

const TYPE_BY_FIRST_CHARACTER: Record<string, JsonType> = {
  '{': 'object',
  '[': 'array',
  '"': 'string',
  t: 'boolean',
  f: 'boolean',
  n: 'null',
};

/** One pass splits objects this many levels down. What lies deeper takes another pass, if it is asked for. */
const LEVELS_PER_PASS = 4;

const NO_MEMBERS: ReadonlyMap<string, Outline> = new Map();

/** In valid JSON a line break stands only between tokens, so the indentation after it is not part of any string. */
export const unindented = (text: string): string => text.replace(/[\r\n]\s*/g, '');

export class Outline {
  readonly text: string;
  #members: Map<string, Outline> | undefined;
  #itemTexts: string[] | undefined;

  /** `text` must be valid JSON. */
  constructor(text: string) {
    this.text = text.trim();
  }

  static ofItems(texts: string[]): Outline {
    const list = new Outline(`[${texts}]`);
    list.#itemTexts = texts;
    return list;
  }

  /** Splits the value that starts at `start`. Its `text` tells where it ends. */
  static #split(text: string, start: number, levels: number): Outline {
    let members: Map<string, Outline> | undefined;
    let itemTexts: string[] | undefined;
    let end: number;
    if (text[start] === '[') {
      itemTexts = [];
      end = eachEntry(text, start, (at) => {
        const itemEnd = skipValid(text, at);
        itemTexts?.push(text.slice(at, itemEnd));
        return itemEnd;
      });
    } else if (text[start] === '{' && levels > 0) {
      members = new Map();
      end = eachMember(text, start, (name, at) => {
        const member = Outline.#split(text, at, levels - 1);
        members?.set(name, member);
        return at + member.text.length;
      });
    } else end = skipValid(text, start);
    const outline = new Outline(text.slice(start, end));
    outline.#members = members;
    outline.#itemTexts = itemTexts;
    return outline;
  }

  /** Outlines a large value with pauses for other work. The items of its lists lose their indentation on the way. */
  static async ofBytes(bytes: Buffer): Promise<Outline> {
    const decoder = new StringDecoder();
    let text = '';
    for (let at = 0; at < bytes.length; at += BYTES_BETWEEN_PAUSES) {
      text += decoder.write(bytes.subarray(at, at + BYTES_BETWEEN_PAUSES));
      await pace(BYTES_BETWEEN_PAUSES);
    }
    const isIndented = bytes.includes('\n');
    let pausedAt = 0;
    const split = async (start: number, levels: number): Promise<Outline> => {
      const isArray = text[start] === '[';
      if (!isArray && (text[start] !== '{' || levels === 0)) return Outline.#split(text, start, 0);
      const [members, itemTexts] = [new Map<string, Outline>(), [] as string[]];
      let at = skipSpace(text, start + 1);
      while (text[at] !== ']' && text[at] !== '}') {
        let end: number;
        if (isArray) {
          end = skipValid(text, at);
          itemTexts.push(isIndented ? unindented(text.slice(at, end)) : text.slice(at, end));
        } else {
          const valueAt = skipName(text, at);
          const member = await split(valueAt, levels - 1);
          members.set(nameAt(text, at), member);
          end = valueAt + member.text.length;
        }
        at = skipSpace(text, end);
        if (text[at] === ',') at = skipSpace(text, at + 1);
        if (at - pausedAt < BYTES_BETWEEN_PAUSES) continue;
        pausedAt = at;
        await pace(BYTES_BETWEEN_PAUSES);
      }
      const outline = new Outline(text.slice(start, at + 1));
      if (isArray) outline.#itemTexts = itemTexts;
      else outline.#members = members;
      return outline;
    };
    return split(skipSpace(text, 0), LEVELS_PER_PASS);
  }

  get type(): JsonType {
    return TYPE_BY_FIRST_CHARACTER[this.text.charAt(0)] ?? 'number';
  }

  /** The members of an object. Any other value has none. */
  get members(): ReadonlyMap<string, Outline> {
    if (this.type === 'object') this.#members ??= Outline.#split(this.text, 0, LEVELS_PER_PASS).#members;
    return this.#members ?? NO_MEMBERS;
  }

  /** The text of each item of an array. Any other value has none. */
  get itemTexts(): readonly string[] {
    if (this.type === 'array') this.#itemTexts ??= Outline.#split(this.text, 0, 0).#itemTexts;
    return this.#itemTexts ?? [];
  }

  /** The value of a string, and undefined for any other type. */
  get string(): string | undefined {
    return this.type === 'string' ? JSON.parse(this.text) : undefined;
  }

  /** The value of a number, or of a string of digits, as APIs often write one. */
  get number(): number | undefined {
    if (this.type === 'number') return Number(this.text);
    return /^"\d{1,15}"$/.test(this.text) ? Number(this.text.slice(1, -1)) : undefined;
  }

  /** Whether it is anything but null, false, 0, or an empty string, array or object. */
  get isFilled(): boolean {
    return !/^(null|false|0|""|\[\s*\]|\{\s*\})$/.test(this.text);
  }

  item(index: number): Outline | undefined {
    const text = this.itemTexts[index];
    return text === undefined ? undefined : new Outline(text);
  }

  /** Follows an RFC 6901 pointer. */
  at(pointer: string): Outline | undefined {
    return pointerPath(pointer).reduce<Outline | undefined>(
      (outer, step) => (outer?.type === 'array' && /^\d+$/.test(step) ? outer.item(+step) : outer?.members.get(step)),
      this,
    );
  }

  /** Returns this object with `text` at a path of member names. Objects on the way are made where they are missing. */
  with([name, ...rest]: readonly string[], text: string): Outline {
    if (name === undefined) return new Outline(text);
    const members = new Map(this.members);
    members.set(name, (members.get(name) ?? new Outline('{}')).with(rest, text));
    return new Outline(objectText(Array.from(members, ([key, value]) => [key, value.text])));
  }
}
