import type { CacheResult } from '../base/events.js';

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
  unshareable?: boolean;
  cache?: CacheReport;
  /** It is the recorded result of an earlier call with the same Idempotency-Key. */
  replayed?: boolean;
}

/** The result that a cache entry or a record holds. */
export function storedResult(
  { body, result, omitted }: { body: CallResult['body']; result: string; omitted?: string | undefined },
  cache?: CacheReport,
): CallResult {
  return { body, raw: { text: result }, omitted, cache };
}
