import type { CacheResult } from '../base/events.js';

export interface CacheReport {
  result: CacheResult;
  /** The value of `Cache-Status` (RFC 9211). */
  status: string;
  /** Present when the answer is, or came from, an entry. */
  entry?: { ageMs: number; ttlMs: number; etag: string };
}

export interface CallResult {
  /** The JSON that the contract's result table gives. */
  body: string | Buffer;
  /** The MCP result as it came. Finding its text takes a pass over the message, so read it only when needed. */
  result: { readonly text: string };
  /** The kinds of block that `body` leaves out. */
  omitted: string | undefined;
  cache?: CacheReport;
  replayed?: boolean;
}

/** The answer that a cache entry or a record holds. */
export function storedResult(
  { body, result, omitted }: { body: CallResult['body']; result: string; omitted?: string | undefined },
  cache?: CacheReport,
): CallResult {
  return { body, result: { text: result }, omitted, cache };
}
