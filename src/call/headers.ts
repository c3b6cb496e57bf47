// Reads the request headers that say how a call is to be made. HTTP and the library take the same ones.
import type { IncomingHttpHeaders } from 'node:http';
import { GatewayError } from '../base/errors.js';
import type { Trace } from '../mcp/connection.js';
import type { Directives } from './call.js';

const NO_DIRECTIVES: Directives = {};

export function directivesOf(headers: IncomingHttpHeaders): Directives {
  const text = headers['cache-control']?.toLowerCase();
  if (text === undefined) return NO_DIRECTIVES;
  const words = text.split(',').map((word) => word.trim());
  const seconds = /(?:^|[\s,])max-age\s*=\s*"?(\d+)/.exec(text)?.[1];
  return {
    noCache: words.includes('no-cache'),
    noStore: words.includes('no-store'),
    onlyIfCached: words.includes('only-if-cached'),
    maxAgeMs: seconds === undefined ? undefined : Number(seconds) * 1000,
  };
}

export function traceOf({ traceparent, tracestate }: IncomingHttpHeaders): Trace | undefined {
  if (typeof traceparent !== 'string' || !/^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/.test(traceparent))
    return undefined;
  return typeof tracestate === 'string' && /^[\x20-\x7e]{1,512}$/.test(tracestate)
    ? { traceparent, tracestate }
    : { traceparent };
}

export const traceIdOf = (trace: Trace | undefined): string | undefined => trace?.traceparent.slice(3, 35);

export function idempotencyKeyIn({ 'idempotency-key': given }: IncomingHttpHeaders): string | undefined {
  if (given === undefined) return undefined;
  // The IETF draft writes the key in quotes, and most clients do not.
  const key = String(given).replace(/^"(.*)"$/, '$1');
  if (key.length >= 1 && key.length <= 512) return key;
  throw new GatewayError('invalid-arguments', 'An Idempotency-Key must have 1 to 512 characters.');
}
