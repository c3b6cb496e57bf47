// A large message is kept as bytes. Decoding and parsing it whole would take several times its size in memory, and would
// hold up every other call meanwhile. So it is checked one small window at a time, with pauses for other work, and the
// values that are too long for a window are only located. They are parsed if somebody reads them, which for the body of
// a result nobody does. `readLargeJson` accepts exactly what JSON.parse accepts, and gives the same values.
import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { pace } from '../async/pacing.js';
import { utf8 } from '../base/text.js';
import { Json } from './json.js';
import { FLAT_DEPTH, skipFlatItems, skipValue, TOO_DEEP } from './scan.js';
import { Unescaper } from './unescape.js';

/** From this size on, a message should be read with `readLargeJson`, which takes turns with other work. */
export const LARGE_BYTES = 2 ** 19;
/** Up to this size, parsing a message whole takes a few milliseconds, and a third less CPU than keeping it as bytes. */
export const WHOLE_BYTES = 2 ** 21;
/** No LargeJson nests deeper than this. A message that does is parsed in the ordinary way. */
export const LARGE_JSON_DEPTH = 64;

const WINDOW_BYTES = 2 ** 13;
export const BYTES_BETWEEN_PAUSES = 2 ** 19;
/** An abridged value keeps this much of a long string, and is given up where it would be longer than the rest says. */
const ABRIDGED = { stringBytes: 300, containerBytes: 2 ** 16, parts: 16 };

const [QUOTE, COMMA, COLON, BACKSLASH, OPEN_ARRAY, OPEN_OBJECT] = Buffer.from('",:\\[{');
export const isSpace = (byte: number | undefined) => byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;

/** Stands for a part in the text around it. It is random so that no string in the data can be mistaken for it. */
const PLACEHOLDER = randomUUID();

/** A JSON value that is held as its UTF-8 bytes. Its `parts` are those of its members or items that are large too. */
export class LargeJson extends Json {
  #skeleton: Json | undefined;
  #lazyValue: unknown;
  #inner: Promise<Json | undefined> | undefined;

  constructor(
    readonly bytes: Buffer,
    readonly parts: readonly LargeJson[] = [],
    /** For a string: its characters, with the escapes undone. */
    readonly decoded?: Buffer,
  ) {
    super(undefined, '');
  }

  override get text(): string {
    return this.bytes.toString();
  }

  /** Each part is behind a getter, so reading one member does not parse the others. */
  override get value(): unknown {
    if (this.decoded) this.#lazyValue ??= this.decoded.toString();
    else if (this.parts.length === 0) this.#lazyValue ??= this.#parsed().value;
    else if (!this.#lazyValue) {
      const value = this.#parsed().value as object;
      const lazy = Array.isArray(value) ? [...value] : { ...value };
      for (const [key, entry] of Object.entries(value)) {
        const part = this.#partFor(entry);
        if (part) Object.defineProperty(lazy, key, { get: () => part.value });
      }
      this.#lazyValue = lazy;
    }
    return this.#lazyValue;
  }

  override member(name: string): Json | undefined {
    const member = this.bytes[0] === OPEN_OBJECT ? this.#parsed().member(name) : undefined;
    return this.#partFor(member?.value) ?? member;
  }

  override items(): Json[] {
    return this.#parsed()
      .items()
      .map((item) => this.#partFor(item.value) ?? item);
  }

  /** For a string that holds a JSON object or array: that JSON. */
  inner(): Promise<Json | undefined> {
    const { decoded } = this;
    const first = decoded?.find((byte) => !isSpace(byte));
    if (!decoded || (first !== OPEN_OBJECT && first !== OPEN_ARRAY)) return Promise.resolve(undefined);
    this.#inner ??= readAsBytes(decoded);
    return this.#inner;
  }

  /**
   * Returns a small JSON text with the same outer structure, for rules that look only at that. A long string is cut
   * short, and a long array or object is replaced by a stand-in of its type.
   */
  async abridged(): Promise<string> {
    const { bytes, parts, decoded } = this;
    if (decoded) {
      const inner = await this.inner();
      const start = decoded.toString('utf8', 0, ABRIDGED.stringBytes);
      return JSON.stringify(inner instanceof LargeJson ? await inner.abridged() : start);
    }
    const ownBytes = parts.reduce((rest, part) => rest - part.bytes.length, bytes.length);
    if (ownBytes > ABRIDGED.containerBytes || parts.length > ABRIDGED.parts)
      return bytes[0] === OPEN_ARRAY ? '[0,0]' : '{"":0}';
    const texts = await Promise.all(parts.map((part) => part.abridged()));
    return this.textWith((_, index) => texts[index] as string);
  }

  /** Returns the text with something else in place of each part. */
  textWith(replace: (part: LargeJson, index: number) => string): string {
    const { bytes } = this;
    let text = '';
    let from = 0;
    for (const [index, part] of this.parts.entries()) {
      const start = part.bytes.byteOffset - bytes.byteOffset;
      text += bytes.toString('utf8', from, start) + replace(part, index);
      from = start + part.bytes.length;
    }
    return text + bytes.toString('utf8', from);
  }

  #parsed(): Json {
    this.#skeleton ??= Json.parse(this.textWith((_, index) => `"${PLACEHOLDER}${index}"`));
    return this.#skeleton;
  }

  #partFor(value: unknown): LargeJson | undefined {
    const isPlaceholder = typeof value === 'string' && value.startsWith(PLACEHOLDER);
    return isPlaceholder ? this.parts[Number(value.slice(PLACEHOLDER.length))] : undefined;
  }
}

/** The reader met something that may be valid but that it leaves to JSON.parse, such as a name longer than a window. */
class Unusual extends Error {}

/** Each method starts at `#at` and leaves it just after what it has read. Invalid JSON throws a SyntaxError. */
class Reader {
  #at = 0;
  #pausedAt = 0;
  /** The bytes from `#windowStart` on, one character for each, so that positions in the two agree. */
  #window = '';
  #windowStart = 0;
  /** Holds the characters of each long string at that string's own offset. Pages that are not written take no memory. */
  #decoded: Buffer | undefined;

  constructor(private readonly bytes: Buffer) {}

  async read(): Promise<Json> {
    await pace(Math.min(this.bytes.length, BYTES_BETWEEN_PAUSES));
    this.#skipSpace();
    const start = this.#at;
    const value = this.#skipSmall(0) ? Json.parse(this.bytes.toString('utf8', start, this.#at)) : await this.#large(0);
    if (this.#skipSpace() !== undefined) throw new SyntaxError();
    return value;
  }

  /** Returns the byte that follows the white space. */
  #skipSpace(): number | undefined {
    while (isSpace(this.bytes[this.#at])) this.#at++;
    return this.bytes[this.#at];
  }

  /** Skips a value that fits in a window. It returns false, and stays put, for one that is longer or invalid. */
  #skipSmall(depth: number): boolean {
    for (;;) {
      const from = this.#at - this.#windowStart;
      const { length } = this.#window;
      if (from < length) {
        const end = skipValue(this.#window, from, LARGE_JSON_DEPTH - depth);
        if (end === TOO_DEEP) throw new Unusual();
        // Near the window's edge, a number such as 1e+5 may have been cut to 1.
        if (end >= 0 && (end + 2 < length || this.#windowStart + length === this.bytes.length)) {
          this.#at += end - from;
          return true;
        }
      }
      if (from === 0 && length > 0) return false;
      if (this.#at >= this.bytes.length) throw new SyntaxError();
      this.#windowStart = this.#at;
      this.#window = this.bytes.toString('latin1', this.#at, this.#at + WINDOW_BYTES);
    }
  }

  #large(depth: number): Promise<LargeJson> {
    const first = this.bytes[this.#at];
    if (first === QUOTE) return this.#largeString();
    if (first === OPEN_ARRAY || first === OPEN_OBJECT) return this.#largeContainer(depth + 1);
    throw /^-?\d/.test(this.#window) ? new Unusual() : new SyntaxError();
  }

  async #largeContainer(depth: number): Promise<LargeJson> {
    const start = this.#at;
    const opening = this.bytes[this.#at++] as number;
    const parts: LargeJson[] = [];
    if (this.#skipSpace() === opening + 2) throw new Unusual();
    for (;;) {
      if (opening === OPEN_OBJECT) this.#skipName(depth);
      const isAtEnd = opening === OPEN_ARRAY && this.#skipFlatItems(depth);
      if (!isAtEnd && !this.#skipSmall(depth)) parts.push(await this.#large(depth));
      const next = this.#skipSpace();
      this.#at++;
      // `]` and `}` each stand two code points after their opening bracket.
      if (next === opening + 2) return new LargeJson(this.bytes.subarray(start, this.#at), parts);
      if (next !== COMMA) throw new SyntaxError();
      this.#skipSpace();
      if (this.#isPauseDue()) await pace(BYTES_BETWEEN_PAUSES);
    }
  }

  /** Skips the flat items that the window holds, which is quicker than one by one. It returns whether they were the last. */
  #skipFlatItems(depth: number): boolean {
    const start = this.#at - this.#windowStart;
    if (start >= this.#window.length || depth + FLAT_DEPTH > LARGE_JSON_DEPTH) return false;
    const end = skipFlatItems(this.#window, start);
    this.#at += end - start;
    // At the window's edge the pattern cannot see what follows a comma, which may be space and must be an item.
    if (end === this.#window.length) this.#skipSpace();
    return end > start && this.#window[end] === ']';
  }

  #skipName(depth: number): void {
    if (this.bytes[this.#at] !== QUOTE) throw new SyntaxError();
    if (!this.#skipSmall(depth)) throw new Unusual();
    if (this.#skipSpace() !== COLON) throw new SyntaxError();
    this.#at++;
    this.#skipSpace();
  }

  async #largeString(): Promise<LargeJson> {
    const { bytes } = this;
    const start = this.#at;
    this.#decoded ??= Buffer.allocUnsafeSlow(bytes.length);
    const unescaper = new Unescaper(bytes, start + 1, this.#decoded, start);
    while (!unescaper.read(BYTES_BETWEEN_PAUSES)) await pace(BYTES_BETWEEN_PAUSES);
    this.#at = unescaper.at;
    return new LargeJson(bytes.subarray(start, this.#at), [], this.#decoded.subarray(start, unescaper.written));
  }

  #isPauseDue(): boolean {
    if (this.#at - this.#pausedAt < BYTES_BETWEEN_PAUSES) return false;
    this.#pausedAt = this.#at;
    return true;
  }
}

/** Resolves to undefined if the bytes are not JSON in UTF-8. They must not be changed afterwards. */
export async function readLargeJson(bytes: Buffer): Promise<Json | undefined> {
  if (bytes.length < LARGE_BYTES || bytes.length >= WHOLE_BYTES) return readAsBytes(bytes);
  await pace(bytes.length);
  return Json.tryParse(utf8(bytes) ?? '');
}

/** The same, but it never parses whole a message that it could keep as bytes. */
export async function readAsBytes(bytes: Buffer): Promise<Json | undefined> {
  if (!isUtf8(bytes)) return undefined;
  const hasByteOrderMark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
  try {
    return await new Reader(hasByteOrderMark ? bytes.subarray(3) : bytes).read();
  } catch (error) {
    // Whatever else stopped the reader, such as an unusual shape or a lone surrogate, JSON.parse can still decide.
    return error instanceof SyntaxError ? undefined : Json.tryParse(utf8(bytes) ?? '');
  }
}

export const bytesOf = (json: Json): Buffer => (json instanceof LargeJson ? json.bytes : Buffer.from(json.text));

/** Whether two valid JSON texts differ in nothing but the white space between their tokens. */
export function sameTokens(one: Buffer, other: Buffer): boolean {
  if (one.equals(other)) return true;
  let inString = false;
  for (let at = 0, otherAt = 0; ; at++, otherAt++) {
    if (!inString) {
      while (isSpace(one[at])) at++;
      while (isSpace(other[otherAt])) otherAt++;
    }
    if (at >= one.length || otherAt >= other.length) return at >= one.length && otherAt >= other.length;
    const byte = one[at];
    if (byte !== other[otherAt]) return false;
    if (byte === QUOTE) inString = !inString;
    else if (byte === BACKSLASH && one[++at] !== other[++otherAt]) return false;
  }
}
