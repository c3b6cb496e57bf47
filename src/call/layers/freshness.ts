// When an entry is fresh enough for a request, and how the response says that it came from one (RFC 9111 and RFC 9211).
import { GatewayError } from '../../base/errors.js';
import type { CacheResult } from '../../base/events.js';
import type { CachePolicy } from '../../catalog/tool.js';
import { type CallResult, storedResult } from '../../results/result.js';
import { ageOf } from '../../store/entries.js';
import type { CacheEntry } from '../../store/store.js';
import type { Directives } from '../call.js';

export const cacheStatus = (parameters: string): string => `mcp-rest; ${parameters}`;
export const HIT = cacheStatus('hit');

/** RFC 9111 §5.2.1: whether the request lets this entry be used, and it is no more than `graceMs` past its TTL. */
export function isUsable(
  entry: CacheEntry,
  { ttl }: CachePolicy,
  { noCache, maxAgeMs }: Directives,
  graceMs = 0,
): boolean {
  if (noCache) return false;
  // §5.2.1.1: a client that names a max-age does not want a stale result.
  return ageOf(entry) < (maxAgeMs === undefined ? ttl + graceMs : Math.min(ttl, maxAgeMs));
}

export function fromEntry(entry: CacheEntry, { ttl }: CachePolicy, result: CacheResult, status: string): CallResult {
  return storedResult(entry, { result, status, entry: { ageMs: ageOf(entry), ttlMs: ttl, etag: entry.etag } });
}

export function notCached(): GatewayError {
  return new GatewayError('not-cached', 'The cache holds no usable result, and the request says only-if-cached.');
}
