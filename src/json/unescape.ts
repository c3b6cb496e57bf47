// Undoes the escapes of a JSON string, from bytes to bytes. Going through JSON.parse would take three passes, and leave
// two strings of the same size as garbage.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const LETTER_U = 0x75;

/** For the byte after a backslash, the byte that the two stand for. It is 0 where there is no such escape. */
const UNESCAPED = new Uint8Array(256);
for (const letter of '"\\/bfnrt') UNESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

const HEX_DIGITS = new Int8Array(256).fill(-1);
for (const digit of '0123456789abcdefABCDEF') HEX_DIGITS[digit.charCodeAt(0)] = Number.parseInt(digit, 16);

/** The string holds half of a surrogate pair, which is valid JSON but has no UTF-8 form. */
export class LoneSurrogate extends Error {}

const viewOf = (bytes: Buffer) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Reads the string whose first character is at `at`, and writes it at `written`. Invalid JSON throws a SyntaxError. */
export class Unescaper {
  /** `target` must have as much room after `written` as `source` has after `at`. */
  constructor(
    private readonly source: Buffer,
    public at: number,
    private readonly target: Buffer,
    public written: number,
  ) {}

  /** Reads about `count` bytes more. It returns true, with `at` just after the closing quote, if the string has ended. */
  read(count: number): boolean {
    const { source, target } = this;
    const end = this.at + count;
    const [from, to] = [viewOf(source), viewOf(target)];
    while (this.at < end) {
      this.#copyWords(from, to, Math.min(end, source.length - 4));
      const byte = source[this.at++] ?? 0;
      if (byte === QUOTE) return true;
      if (byte < 0x20) throw new SyntaxError();
      if (byte !== BACKSLASH) target[this.written++] = byte;
      else if (source[this.at] === LETTER_U) this.#writeCodePoint(this.#codePoint());
      else {
        const unescaped = UNESCAPED[source[this.at++] ?? 0];
        if (!unescaped) throw new SyntaxError();
        target[this.written++] = unescaped;
      }
    }
    return false;
  }

  /** Copies four bytes at a time, and stops before anything but a plain character or an escape of two bytes. */
  #copyWords(from: DataView, to: DataView, end: number): void {
    let at = this.at | 0;
    let written = this.written | 0;
    while (at < end) {
      const word = from.getInt32(at, true);
      to.setInt32(written, word, true);
      // Each subtraction sets the top bit of a byte that is a backslash, a quote or a control character. A borrow may
      // set it in later bytes too, so only the first counts.
      const borrows =
        ((word ^ 0x5c5c5c5c) - 0x01010101) | 0 | (((word ^ 0x22222222) - 0x01010101) | 0) | ((word - 0x20202020) | 0);
      const special = borrows & ~word & 0x80808080;
      if (special === 0) {
        at = (at + 4) | 0;
        written = (written + 4) | 0;
        continue;
      }
      const plainBytes = (31 - Math.clz32(special & ((~special + 1) | 0))) >> 3;
      at = (at + plainBytes) | 0;
      written = (written + plainBytes) | 0;
      const pair = from.getUint16(at, true);
      // Nearly every escape in JSON within JSON is that of a quote.
      const unescaped = pair === 0x225c ? 0x22 : (pair & 0xff) === 0x5c ? (UNESCAPED[pair >> 8] as number) : 0;
      if (unescaped === 0) break;
      to.setUint8(written, unescaped);
      at = (at + 2) | 0;
      written = (written + 1) | 0;
    }
    this.at = at;
    this.written = written;
  }

  /** Reads the `uXXXX` of an escape. */
  #codeUnit(): number {
    let unit = 0;
    for (let digit = 1; digit <= 4; digit++)
      unit = (unit << 4) | (HEX_DIGITS[this.source[this.at + digit] ?? 0] as number);
    if (unit < 0) throw new SyntaxError();
    this.at += 5;
    return unit;
  }

  #codePoint(): number {
    const first = this.#codeUnit();
    if (first < 0xd800 || first > 0xdfff) return first;
    if (first > 0xdbff || this.source[this.at++] !== BACKSLASH || this.source[this.at] !== LETTER_U)
      throw new LoneSurrogate();
    const second = this.#codeUnit();
    if (second < 0xdc00 || second > 0xdfff) throw new LoneSurrogate();
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
  }

  /** Python escapes every character outside ASCII, and `Buffer.write` is too slow to call for each. */
  #writeCodePoint(code: number): void {
    const more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    this.target[this.written++] = more === 0 ? code : (0xff80 >> more) | (code >> (6 * more));
    for (let left = more - 1; left >= 0; left--) this.target[this.written++] = 0x80 | ((code >> (6 * left)) & 0x3f);
  }
}
