// A pull takes all of its pages from what one earlier pull cached, or none. Pages that were fetched at different times do
// not fit together: a row that was added in between shifts the others, so that one comes twice or not at all. So a pull's
// pages are stored under an id of its own, and only a pull that has ended whole leaves an index that names them.
import { randomUUID } from 'node:crypto';
import { digest } from '../../base/digest.js';
import { GatewayError } from '../../base/errors.js';
import { type CachePolicy, PULL_GRACE_MS } from '../../catalog/tool.js';
import type { CallResult } from '../../results/result.js';
import type { Call, Invoke, ToolCall } from '../call.js';
import { type Entries, entryOf, type Place } from './entries.js';
import { cacheStatus, fromEntry, HIT, isUsable, notCached } from './freshness.js';

/** What the cache layer lends to a pull for one page. */
interface PageContext {
  policy: CachePolicy;
  /** Where the page's entry would lie if it were a call of its own. */
  place: Place | undefined;
  entries: Entries;
  next: Invoke;
  bypass: Invoke<ToolCall>;
}

/** The body of the index entry. */
interface Index {
  id: string;
  keys: string[];
}

/** How a pull uses the cache. Its first page decides this for all the others. */
type Plan =
  | { kind: 'bypass' }
  | { kind: 'replay'; id: string }
  | { kind: 'record'; index: Index; stamp: string; holder: string; saveIndex(): Promise<unknown> };

const pageKey = (id: string, { key }: Place) => digest(id + key);

export const pullOf = (call: Call): PullCache | undefined => (call as { pull?: PullCache }).pull;

function pageIsGone(): GatewayError {
  const detail = 'The pull was being served from the cache, and its later pages have since been dropped. Run it again.';
  return new GatewayError('incomplete', detail);
}

export class PullCache {
  #plan: Promise<Plan> | undefined;
  #everyPageIsKept = true;

  /** Marks a call as a page of this pull. The first page must be run before any other. */
  page(call: Call): Call {
    return Object.assign({ pull: this }, call);
  }

  /** Lets later pulls use this one's pages. Call it only when the pull has reached its end. */
  async finish(): Promise<void> {
    const plan = await this.#plan;
    if (plan?.kind === 'record' && this.#everyPageIsKept) await plan.saveIndex();
  }

  /** The cache layer calls this for each page. */
  async serve(call: ToolCall, context: PageContext): Promise<CallResult> {
    const { policy, place, entries, next } = context;
    this.#plan ??= this.#decide(call, context);
    const plan = await this.#plan;
    if (plan.kind === 'bypass') return context.bypass(call);
    if (plan.kind === 'replay') {
      const entry = place && (await entries.lookup(call, { ...place, key: pageKey(plan.id, place) }))?.entry;
      if (!entry) throw pageIsGone();
      return fromEntry(entry, policy, 'hit', HIT);
    }
    if (call.request.directives.onlyIfCached) throw notCached();
    const askedAt = Date.now();
    const result = await next(call);
    const belongs = place?.holder === plan.holder && !result.unshareable && entries.stillBelongs(call, place);
    if (belongs && this.#everyPageIsKept) {
      const key = pageKey(plan.index.id, place);
      const entry = entryOf(result, plan.stamp, askedAt);
      if (await entries.save(call, { ...place, key }, entry, policy.ttl + PULL_GRACE_MS)) plan.index.keys.push(key);
      else this.#everyPageIsKept = false;
    } else this.#everyPageIsKept = false;
    return { ...result, cache: { result: 'miss', status: cacheStatus('fwd=miss') } };
  }

  async #decide(call: ToolCall, { policy, place, entries }: PageContext): Promise<Plan> {
    // With an Idempotency-Key, some pages may come from their records and never reach the cache.
    if (call.request.idempotencyKey !== undefined) return { kind: 'bypass' };
    const indexPlace = place && { ...place, key: `pull ${place.key}` };
    const found = indexPlace && (await entries.lookup(call, indexPlace));
    if (!indexPlace || !found) return { kind: 'bypass' };
    const { entry, stamp } = found;
    if (entry && isUsable(entry, policy, call.request.directives)) {
      const { id, keys }: Index = JSON.parse(entry.body.toString());
      let isWhole = true;
      for (const key of keys) isWhole &&= (await entries.lookup(call, { ...indexPlace, key }))?.entry !== undefined;
      if (isWhole) return { kind: 'replay', id };
    }
    const index: Index = { id: randomUUID(), keys: [] };
    // The index is as old as the first page.
    const head = { stamp, askedAt: Date.now(), storedAt: Date.now(), etag: index.id, result: '', omitted: undefined };
    const saveIndex = () => entries.save(call, indexPlace, { ...head, body: JSON.stringify(index) }, policy.ttl);
    return { kind: 'record', index, stamp, holder: indexPlace.holder, saveIndex };
  }
}
