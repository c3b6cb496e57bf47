import { GatewayError, violationError } from '../base/errors.js';
import { LineSplitter } from '../base/line-splitter.js';
import { formatSize } from '../base/units.js';
import { isSpace } from '../json/large.js';

/** A row's bytes, or why it cannot be had. */
export type Row = Buffer | GatewayError;

export const LARGE_ROW_BYTES = 262_144;
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];

function brokenArray(detail: string): GatewayError {
  return violationError('invalid-json', 'The array of rows is not JSON', [{ pointer: '', detail }]);
}

/** Cuts NDJSON, or one JSON array, into rows as its bytes arrive. The first character tells which it is. */
class RowSplitter {
  /** Why no more rows can be found. Those that came before it are good. */
  fault: GatewayError | undefined;
  #rows: Row[] = [];
  #pieces: LineSplitter;
  #form: 'unknown' | 'lines' | 'array' | 'after' = 'unknown';
  #depth = 0;
  #inString = false;
  #escaped = false;

  constructor(maxRowBytes: number) {
    const detail = `The row is larger than ${formatSize(maxRowBytes)} (limits.requestSize).`;
    this.#pieces = new LineSplitter(maxRowBytes, {
      line: (bytes) => bytes.every(isSpace) || this.#rows.push(bytes),
      overflow: () => this.#rows.push(new GatewayError('too-large', detail)),
    });
  }

  push(chunk: Buffer): Row[] {
    let rest = chunk;
    if (this.#form === 'unknown') {
      const first = chunk.findIndex((byte) => !isSpace(byte) && !BYTE_ORDER_MARK.includes(byte));
      if (first < 0) return [];
      this.#form = chunk[first] === 0x5b ? 'array' : 'lines';
      rest = chunk.subarray(this.#form === 'array' ? first + 1 : first);
    }
    if (this.#form === 'lines') this.#pieces.push(rest);
    if (this.#form === 'array') rest = this.#cutItems(rest);
    if (this.#form === 'after' && !rest.every(isSpace)) this.fault = brokenArray('has text after its closing bracket');
    return this.#rows.splice(0);
  }

  end(): Row[] {
    if (this.#form === 'array') this.fault = brokenArray('ends before its closing bracket');
    else this.#pieces.end();
    return this.#rows.splice(0);
  }

  /** Returns what follows the array. Only brackets and strings are followed; each row is checked on its own later. */
  #cutItems(chunk: Buffer): Buffer {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#escaped) this.#escaped = false;
      else if (byte === 0x22) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === 0x5c;
      else if (byte === 0x5b || byte === 0x7b) this.#depth++;
      else if (this.#depth > 0) this.#depth -= byte === 0x5d || byte === 0x7d ? 1 : 0;
      else if (byte === 0x2c || byte === 0x5d) {
        this.#pieces.add(chunk.subarray(start, at), true);
        start = at + 1;
        if (byte === 0x2c) continue;
        this.#form = 'after';
        return chunk.subarray(start);
      }
    }
    this.#pieces.add(chunk.subarray(start), false);
    return chunk;
  }
}

/**
 * The rows of a stream, as many at a time as each chunk holds. It throws after the last good row of a broken array.
 * `beforeLargeRow` is awaited once a row proves to be large, before more of it is read.
 */
export async function* rowsOf(
  source: AsyncIterable<Buffer>,
  maxRowBytes: number,
  beforeLargeRow?: () => Promise<void>,
): AsyncGenerator<Row[]> {
  const splitter = new RowSplitter(maxRowBytes);
  let bytesSinceRow = 0;
  for await (const chunk of source) {
    const rows = splitter.push(chunk);
    const wasSmall = bytesSinceRow <= LARGE_ROW_BYTES;
    bytesSinceRow = rows.length > 0 ? 0 : bytesSinceRow + chunk.length;
    yield rows;
    if (splitter.fault) throw splitter.fault;
    if (wasSmall && bytesSinceRow > LARGE_ROW_BYTES) await beforeLargeRow?.();
  }
  yield splitter.end();
  if (splitter.fault) throw splitter.fault;
}
