// Serves a call from its cache entry where the entry is fresh enough, by the rules of RFC 9111 and RFC 5861. Any other
// call to a cached tool goes to the coalescer, which fetches and stores the result.
import { GatewayError, isCredentialDenied } from '../../base/errors.js';
import type { CachePolicy } from '../../catalog/tool.js';
import type { CacheReport, CallResult } from '../../results/result.js';
import { ageOf } from '../../store/entries.js';
import type { CacheEntry, CacheLookup } from '../../store/store.js';
import { isToolCall, type Layer, type ToolCall } from '../call.js';
import { Coalescer } from './coalescer.js';
import { Entries, type Place } from './entries.js';
import { cacheStatus, fromEntry, HIT, isUsable, notCached } from './freshness.js';

export const BYPASS = cacheStatus('fwd=bypass');

/** RFC 5861 §4. A stale entry must not hide a denied credential, nor an error that the tool itself reported. */
const isOutage = (error: GatewayError): boolean =>
  (error.status >= 500 || error.status === 429) && !isCredentialDenied(error);

function fromStaleEntry(entry: CacheEntry, policy: CachePolicy, status: string, detail: string): CallResult {
  const secondsLeft = Math.floor((policy.ttl - ageOf(entry)) / 1000);
  return fromEntry(entry, policy, 'stale', `${status}; ttl=${secondsLeft}; detail=${detail}`);
}

export const cache: Layer = (next, services) => {
  const entries = new Entries(services);
  const coalescer = new Coalescer(next, entries, services);

  async function bypass(call: ToolCall): Promise<CallResult> {
    if (call.request.directives.onlyIfCached) throw notCached();
    return { ...(await next(call)), cache: { result: 'bypass', status: BYPASS } };
  }

  async function forward(call: ToolCall, policy: CachePolicy, place: Place, found: CacheLookup): Promise<CallResult> {
    const { directives } = call.request;
    const { entry, stamp } = found;
    const callerWantsNewer = directives.noCache || (entry && isUsable(entry, policy, {}));
    const isStale = entry && isUsable(entry, policy, {}, policy.staleIfError);
    const status = cacheStatus(`fwd=${callerWantsNewer ? 'request' : isStale ? 'stale' : 'miss'}`);
    try {
      const { result, entry: stored, joined } = await coalescer.fetch(call, { place, stamp, old: entry });
      const report: CacheReport = joined
        ? { result: 'joined', status: `${status}; collapsed` }
        : { result: 'miss', status };
      return stored ? fromEntry(stored, policy, report.result, report.status) : { ...result, cache: report };
    } catch (caught) {
      // The entry is looked up again, because it may have been dropped during the call.
      const mayFallBack = entry && isOutage(GatewayError.from(caught)) && entries.stillBelongs(call, place);
      const fallback = mayFallBack ? (await entries.lookup(call, place))?.entry : undefined;
      if (!fallback || !isUsable(fallback, policy, directives, policy.staleIfError)) throw caught;
      return fromStaleEntry(fallback, policy, cacheStatus('fwd=stale'), 'stale-if-error');
    }
  }

  async function serve(call: ToolCall, policy: CachePolicy): Promise<CallResult> {
    const { directives, pull } = call.request;
    const place = directives.noStore ? undefined : entries.placeOf(call);
    if (pull) return pull.serve(call, { policy, place, entries, coalescer, bypass });
    const looking = place && entries.lookup(call, place);
    const found = looking instanceof Promise ? await looking : looking;
    if (!place || !found) return bypass(call);
    const { entry, stamp } = found;
    if (entry && isUsable(entry, policy, directives)) return fromEntry(entry, policy, 'hit', HIT);
    // A session's entry is not renewed in the background, where nobody would hear that the session has been lost.
    if (entry && !place.hasState && isUsable(entry, policy, directives, policy.staleWhileRevalidate)) {
      if (!directives.onlyIfCached) coalescer.refresh(call, { place, stamp, old: entry });
      return fromStaleEntry(entry, policy, HIT, 'stale-while-revalidate');
    }
    if (directives.onlyIfCached) throw notCached();
    return forward(call, policy, place, found);
  }

  return (call) => {
    if (isToolCall(call) && call.operation.tool.cache) return serve(call, call.operation.tool.cache);
    return call.request.directives.onlyIfCached ? Promise.reject(notCached()) : next(call);
  };
};
