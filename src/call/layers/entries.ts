// Where a call's cache entry lies. An entry is shared by all who would get the same result: those with the same upstream
// credential, in sessions that hold no state. What is read in a session that may hold state is for that session alone, so it
// stays in this process's memory under the state's id, and cannot be found once the session has ended. Both kinds of entry
// carry the store's stamp, so a write or a purge in any process drops them alike.
import type { Awaitable } from '../../async/promises.js';
import { type CallResult, resultToStore } from '../../results/result.js';
import { EntryCache, isNewer, readyBody } from '../../store/entries.js';
import type { CacheEntry, CacheLookup, CacheScope, CacheStore } from '../../store/store.js';
import type { Services, ToolCall } from '../call.js';
import { cacheKey, etagOf } from '../keys.js';

/** The entries of sessions may take this part of `limits.cacheSize`, beside what the store holds. */
const SESSION_SHARE = 1 / 8;

export interface Place {
  readonly scope: CacheScope;
  readonly key: string;
  /** Names the credential and the session's state, and is part of the key. */
  readonly holder: string;
  readonly hasState: boolean;
  readonly inMemory: boolean;
}

/** `stamp` and `askedAt` date from before the call that gave the result. */
export function entryOf(result: CallResult, stamp: string, askedAt: number): CacheEntry {
  const stored = resultToStore(result);
  const body = readyBody(stored.body);
  return {
    stamp,
    askedAt,
    storedAt: Date.now(),
    etag: etagOf(body),
    body,
    result: stored.result,
    omitted: stored.omitted,
  };
}

export class Entries {
  #store: CacheStore;
  #inMemory: EntryCache;

  constructor({ store, limits }: Services) {
    this.#store = store.cache;
    this.#inMemory = new EntryCache(Math.ceil(limits.cacheSize * SESSION_SHARE));
  }

  /** The place of the call's entry. It is undefined for a call that must pass the cache by. */
  placeOf(call: ToolCall): Place | undefined {
    const { upstream, credential, operation } = call;
    const state = upstream.sessions.stateOf(call);
    if (state === undefined) return undefined;
    const holder = upstream.identityOf(credential) + state;
    const { scope } = operation.tool;
    return {
      scope: credential ? { credential: upstream.credentialScope(credential), ...scope } : scope,
      key: cacheKey(call, holder),
      holder,
      hasState: state !== '',
      // A call that the store served would be missing from a recording, and a replayed result is not the server's.
      inMemory: state !== '' || upstream.config.recording !== undefined,
    };
  }

  /** False once a new login, or new state in the session, means that the call's result may not be the one for this place. */
  stillBelongs(call: ToolCall, { holder }: Place): boolean {
    return call.upstream.identityOf(call.credential) + call.upstream.sessions.stateOf(call) === holder;
  }

  /** It is undefined where no entry can be trusted: while a write runs, or the store cannot tell what is current. */
  lookup({ upstream }: ToolCall, place: Place): Awaitable<CacheLookup | undefined> {
    if (upstream.writes.running > 0) return undefined;
    return place.inMemory ? this.#lookupInMemory(place) : this.#store.lookup(place.scope, place.key);
  }

  /** Says whether the entry was kept. */
  async save(call: ToolCall, place: Place, entry: CacheEntry, keepMs: number): Promise<boolean> {
    if (!place.inMemory) return this.#store.save(place.scope, place.key, entry, keepMs);
    const found = await this.lookup(call, place);
    const askedAt = performance.now() - (Date.now() - entry.askedAt);
    if (found?.stamp !== entry.stamp || askedAt < call.upstream.writes.unsettledUntil) return false;
    return !isNewer(found.entry, entry) && this.#inMemory.set(place.key, entry);
  }

  async #lookupInMemory({ scope, key }: Place): Promise<CacheLookup | undefined> {
    const stamp = (await this.#store.lookup(scope, key))?.stamp;
    const entry = this.#inMemory.get(key);
    return stamp === undefined ? undefined : { stamp, entry: entry?.stamp === stamp ? entry : undefined };
  }
}
