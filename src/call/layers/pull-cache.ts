// A pull takes all of its pages from what one earlier pull cached, or none. Pages that were fetched at different times do
// not fit together: a row that was added in between shifts the others, so that one comes twice or not at all. So later pages
// are stored under the first page that they follow, and only a pull that has ended whole leaves an index that names them.
// Pulls that begin together share the call for their first page, and so share each later page too.
import { digest } from '../../base/digest.js';
import { GatewayError } from '../../base/errors.js';
import { type CachePolicy, PULL_GRACE_MS } from '../../catalog/tool.js';
import type { CallResult } from '../../results/result.js';
import type { CacheEntry } from '../../store/store.js';
import type { Invoke, ToolCall } from '../call.js';
import type { Coalescer } from './coalescer.js';
import type { Entries, Place } from './entries.js';
import { cacheStatus, fromEntry, HIT, isUsable, notCached } from './freshness.js';

/** What the cache layer lends to a pull for one page. */
interface PageContext {
  policy: CachePolicy;
  /** Where the page's entry would lie if it were a call of its own. */
  place: Place | undefined;
  entries: Entries;
  coalescer: Coalescer;
  bypass: Invoke<ToolCall>;
}

/** How a pull uses the cache. Its first page decides this for all the others. */
type Plan = { kind: 'bypass' } | { kind: 'replay' } | { kind: 'record'; saveIndex(): Promise<unknown> };

/** Tells an entry from one that has since replaced it. */
const versionOf = ({ askedAt, storedAt, etag }: CacheEntry) => `${askedAt} ${storedAt} ${etag}`;

function pageIsGone(): GatewayError {
  const detail = 'The pull was being served from the cache, and its later pages have since been dropped. Run it again.';
  return new GatewayError('incomplete', detail);
}

export class PullCache {
  #plan: Promise<Plan> | undefined;
  /** The version of each page's entry, by its key. This is what the index holds. */
  #pages = new Map<string, string>();
  #first: { key: string; version?: string } | undefined;
  #newestAskedAt = 0;
  #everyPageIsKept = true;

  /** Lets later pulls use this one's pages. Call it only when the pull has reached its end. */
  async finish(): Promise<void> {
    const plan = await this.#plan;
    if (plan?.kind === 'record' && this.#everyPageIsKept) await plan.saveIndex();
  }

  /** The cache layer calls this for each page. */
  async serve(call: ToolCall, context: PageContext): Promise<CallResult> {
    const { policy, entries, coalescer } = context;
    this.#plan ??= this.#decide(call, context);
    const { kind } = await this.#plan;
    const place = kind === 'bypass' ? undefined : this.#placeOf(context.place);
    const found = place && (await entries.lookup(call, place));
    const old = found?.entry;
    if (kind === 'replay') {
      if (!place || !old || versionOf(old) !== this.#pages.get(place.key)) throw pageIsGone();
      return fromEntry(this.#take(place, old), policy, 'hit', HIT);
    }
    if (!place || !found) {
      this.#everyPageIsKept = false;
      return context.bypass(call);
    }
    if (call.request.directives.onlyIfCached) throw notCached();
    // A pull that began with this one may be ahead. Its page will do, unless it is older than one that this pull has had.
    if (old && place.key !== this.#first?.key && old.storedAt >= this.#newestAskedAt)
      return fromEntry(this.#take(place, old), policy, 'hit', HIT);
    const miss = { place, stamp: found.stamp, old, keepMs: policy.ttl + PULL_GRACE_MS };
    const { result, entry, joined } = await coalescer.fetch(call, miss);
    if (entry) this.#take(place, entry);
    else this.#everyPageIsKept = false;
    const status = cacheStatus(joined ? 'fwd=miss; collapsed' : 'fwd=miss');
    return { ...result, cache: { result: joined ? 'joined' : 'miss', status } };
  }

  /** A later page has no place if the first one was not stored. */
  #placeOf(place: Place | undefined): Place | undefined {
    if (!place) return undefined;
    const key = `first page ${place.key}`;
    this.#first ??= { key };
    if (key === this.#first.key) return { ...place, key };
    return this.#first.version
      ? { ...place, key: digest(this.#first.key + this.#first.version + place.key) }
      : undefined;
  }

  #take({ key }: Place, entry: CacheEntry): CacheEntry {
    if (key === this.#first?.key) this.#first.version = versionOf(entry);
    this.#pages.set(key, versionOf(entry));
    this.#newestAskedAt = Math.max(this.#newestAskedAt, entry.askedAt);
    return entry;
  }

  async #decide(call: ToolCall, { policy, place, entries }: PageContext): Promise<Plan> {
    // With an Idempotency-Key, some pages may come from their records and never reach the cache.
    if (call.request.idempotencyKey !== undefined) return { kind: 'bypass' };
    const indexPlace = place && { ...place, key: `pull index ${place.key}` };
    const found = indexPlace && (await entries.lookup(call, indexPlace));
    if (!indexPlace || !found) return { kind: 'bypass' };
    const { entry, stamp } = found;
    const isKept = async (pages: Map<string, string>) => {
      for (const [key, version] of pages) {
        const page = (await entries.lookup(call, { ...indexPlace, key }))?.entry;
        if (!page || versionOf(page) !== version) return false;
      }
      return true;
    };
    if (entry && isUsable(entry, policy, call.request.directives)) {
      const pages = new Map<string, string>(JSON.parse(entry.body.toString()));
      if (await isKept(pages)) {
        this.#pages = pages;
        return { kind: 'replay' };
      }
    }
    // The index is as old as the first page.
    const head = { stamp, askedAt: Date.now(), storedAt: Date.now(), etag: 'index', result: '', omitted: undefined };
    const saveIndex = () =>
      entries.save(call, indexPlace, { ...head, body: JSON.stringify([...this.#pages]) }, policy.ttl);
    return { kind: 'record', saveIndex };
  }
}
