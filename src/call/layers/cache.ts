// Serves a call from its cache entry where the entry is fresh enough, by the rules of RFC 9111 and RFC 5861. Any other
// call to a cached tool goes to the coalescer, which fetches and stores the result.
import { GatewayError, isCredentialDenied } from '../../base/errors.js';
import type { CacheResult } from '../../base/events.js';
import type { CachePolicy } from '../../catalog/tool.js';
import { type CacheReport, type CallResult, storedResult } from '../../results/result.js';
import type { CacheEntry, CacheLookup } from '../../store/store.js';
import { type Directives, isToolCall, type Layer, type ToolCall } from '../call.js';
import { cacheKey } from '../keys.js';
import { Coalescer } from './coalescer.js';

const cacheStatus = (parameters: string) => `mcp-rest; ${parameters}`;
const HIT = cacheStatus('hit');
export const BYPASS = cacheStatus('fwd=bypass');

const ageOf = ({ storedAt }: CacheEntry) => Math.max(0, Date.now() - storedAt);

/** RFC 9111 §5.2.1: whether the request lets this entry be used, and it is no more than `graceMs` past its TTL. */
function isUsable(entry: CacheEntry, { ttl }: CachePolicy, { noCache, maxAgeMs }: Directives, graceMs = 0): boolean {
  if (noCache) return false;
  // §5.2.1.1: a client that names a max-age does not want a stale result.
  return ageOf(entry) < (maxAgeMs === undefined ? ttl + graceMs : Math.min(ttl, maxAgeMs));
}

/** RFC 5861 §4. A stale entry must not hide a denied credential, nor an error that the tool itself reported. */
const isOutage = (error: GatewayError): boolean =>
  (error.status >= 500 || error.status === 429) && !isCredentialDenied(error);

function served(entry: CacheEntry, { ttl }: CachePolicy, result: CacheResult, status: string): CallResult {
  return storedResult(entry, { result, status, entry: { ageMs: ageOf(entry), ttlMs: ttl, etag: entry.etag } });
}

function servedStale(entry: CacheEntry, policy: CachePolicy, lead: string, detail: string): CallResult {
  const secondsLeft = Math.floor((policy.ttl - ageOf(entry)) / 1000);
  return served(entry, policy, 'stale', `${lead}; ttl=${secondsLeft}; detail=${detail}`);
}

function notCached(): GatewayError {
  return new GatewayError('not-cached', 'The cache holds no usable answer, and the request says only-if-cached.');
}

export const cache: Layer = (next, services) => {
  const coalescer = new Coalescer(next, services);
  const lookup = ({ operation: { tool } }: ToolCall, key: string) =>
    services.writes.has(tool.server) ? undefined : services.store.cache.lookup(tool, key);

  async function bypass(call: ToolCall): Promise<CallResult> {
    if (call.request.directives.onlyIfCached) throw notCached();
    return { ...(await next(call)), cache: { result: 'bypass', status: BYPASS } };
  }

  async function fetch(call: ToolCall, policy: CachePolicy, key: string, found: CacheLookup): Promise<CallResult> {
    const { directives } = call.request;
    const { entry, stamp } = found;
    const declined = directives.noCache || (entry && isUsable(entry, policy, {}));
    const isStale = entry && isUsable(entry, policy, {}, policy.staleIfError);
    const status = cacheStatus(`fwd=${declined ? 'request' : isStale ? 'stale' : 'miss'}`);
    try {
      const { result, entry: stored, joined } = await coalescer.fetch(call, { key, stamp, old: entry });
      const report: CacheReport = joined
        ? { result: 'joined', status: `${status}; collapsed` }
        : { result: 'miss', status };
      return stored ? served(stored, policy, report.result, report.status) : { ...result, cache: report };
    } catch (caught) {
      // The entry is looked up again, because it may have been dropped during the call.
      const fallback = entry && isOutage(GatewayError.from(caught)) ? (await lookup(call, key))?.entry : undefined;
      if (!fallback || !isUsable(fallback, policy, directives, policy.staleIfError)) throw caught;
      return servedStale(fallback, policy, cacheStatus('fwd=stale'), 'stale-if-error');
    }
  }

  async function serve(call: ToolCall, policy: CachePolicy): Promise<CallResult> {
    const { directives } = call.request;
    const key = cacheKey(call);
    const looking = directives.noStore ? undefined : lookup(call, key);
    const found = looking instanceof Promise ? await looking : looking;
    if (!found) return bypass(call);
    const { entry, stamp } = found;
    if (entry && isUsable(entry, policy, directives)) return served(entry, policy, 'hit', HIT);
    if (entry && isUsable(entry, policy, directives, policy.staleWhileRevalidate)) {
      if (!directives.onlyIfCached) coalescer.refresh(call, { key, stamp, old: entry });
      return servedStale(entry, policy, HIT, 'stale-while-revalidate');
    }
    if (directives.onlyIfCached) throw notCached();
    return fetch(call, policy, key, found);
  }

  return (call) => {
    if (isToolCall(call) && call.operation.tool.cache) return serve(call, call.operation.tool.cache);
    return call.request.directives.onlyIfCached ? Promise.reject(notCached()) : next(call);
  };
};
