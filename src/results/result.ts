import type { CacheResult } from '../base/events.js';
import { LARGE_BYTES, LargeJson } from '../json/large.js';

export interface CacheReport {
  result: CacheResult;
  /** The value of `Cache-Status` (RFC 9211). */
  status: string;
  /** Present when the result was stored as a cache entry, or came from one. */
  entry?: { ageMs: number; ttlMs: number; etag: string };
}

/** What a call that succeeded gives its caller. */
export interface CallResult {
  /** The JSON that the caller gets. */
  body: string | Buffer;
  /** The MCP result as it came. Finding its text takes a pass over the message, so read it only when needed. */
  raw: { readonly text: string };
  /** The kinds of block that `body` leaves out. */
  omitted: string | undefined;
  /** The result is for this call alone, so it is neither cached nor given to a call that waits for the same thing. */
  unshareable: boolean;
  /** Where a `result` setting has made `body`: the result from which it was made. */
  plain: CallResult | undefined;
  cache: CacheReport | undefined;
  /** It is the recorded result of an earlier call with the same Idempotency-Key. */
  replayed: boolean;
}

/** Every result has every member, because V8 copies an object many times more slowly if the copy gains one. */
export function newResult(
  body: CallResult['body'],
  raw: CallResult['raw'],
  omitted?: string,
  cache?: CacheReport,
): CallResult {
  return { body, raw, omitted, unshareable: false, plain: undefined, cache, replayed: false };
}

/** A result as a cache entry or a record holds it. */
export interface StoredResult {
  body: string | Buffer;
  /** The MCP result. Where it holds the body, one of the two marks below may stand in the body's place. */
  result: string;
  omitted?: string | undefined;
}

// JSON text never holds these control characters, so a result that was stored without marks opens unchanged.
const BODY_AS_JSON = '\u0001';
const BODY_AS_STRING = '\u0002';
/** For a shorter body, finding it in the result costs more than its second copy does. */
const LEAST_BYTES_TO_MARK = 512;

function markedText(json: LargeJson, body: Buffer): string {
  if (json.bytes.equals(body)) return BODY_AS_JSON;
  if (json.decoded?.equals(body)) return BODY_AS_STRING;
  return json.textWith((part) => markedText(part, body));
}

/** Returns what to store of a result, with its body in it only once. */
export function resultToStore({ body, raw, omitted }: CallResult): StoredResult {
  if (typeof body !== 'string' && raw instanceof LargeJson) {
    // A view keeps the whole of its buffer in memory.
    const own = body.length < body.buffer.byteLength * 0.75 ? Buffer.from(body) : body;
    return { body: own, result: markedText(raw, body), omitted };
  }
  if (body.length < LEAST_BYTES_TO_MARK) return { body, result: raw.text, omitted };
  const text = body.toString();
  const marked = raw.text.replaceAll(JSON.stringify(text), BODY_AS_STRING).replaceAll(text, BODY_AS_JSON);
  // V8 keeps a string alive for as long as any slice of it is, so the pieces are copied out of the message.
  return { body, result: Buffer.from(marked).toString(), omitted };
}

export class StoredRaw {
  constructor(
    private readonly marked: string,
    private readonly body: string | Buffer,
  ) {}

  /** The result with an empty object in place of its body. It is undefined if it is large even so. */
  get abridged(): string | undefined {
    if (this.marked.length >= LARGE_BYTES) return undefined;
    return this.marked.replaceAll(BODY_AS_JSON, '{}').replaceAll(BODY_AS_STRING, '"{}"');
  }

  get text(): string {
    const body = () => this.body.toString();
    return this.marked.replaceAll(BODY_AS_JSON, body).replaceAll(BODY_AS_STRING, () => JSON.stringify(body()));
  }
}

/** Opens the result that a cache entry or a record holds. */
export function storedResult({ body, result, omitted }: StoredResult, cache?: CacheReport): CallResult {
  return newResult(body, new StoredRaw(result, body), omitted, cache);
}
