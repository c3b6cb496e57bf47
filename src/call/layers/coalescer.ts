// Identical cacheable calls share one upstream call: within a process by joining it, and across processes by a lease.
// The shared call belongs to no caller, so one caller's hang-up or timeout does not end it for the others. Errors are
// never shared: when the call fails, those who joined it try again.
import { Cancellation } from '../../async/cancellation.js';
import { deferred, ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import { GatewayError, isCredentialDenied } from '../../base/errors.js';
import { type CachePolicy, keptMs } from '../../catalog/tool.js';
import type { Ask, Progress } from '../../mcp/connection.js';
import { type CallResult, storedResult } from '../../results/result.js';
import { ageOf } from '../../store/entries.js';
import { type Lease, pollDelayMs, tryLease } from '../../store/lease.js';
import type { CacheEntry } from '../../store/store.js';
import { type Call, type Invoke, type Services, type ToolCall, timedOut } from '../call.js';
import { type Entries, entryOf, type Place } from './entries.js';

/** What a lookup that found nothing usable knows. */
export interface CacheMiss {
  place: Place;
  stamp: string;
  /** The entry that was found and could not be used. */
  old: CacheEntry | undefined;
  /** How long to keep the new entry, where that is not as the tool's policy says. */
  keepMs?: number;
}

export interface SharedResult {
  result: CallResult;
  /** The entry that the result is stored as, if it is. */
  entry: CacheEntry | undefined;
  /** Whether another caller's call was the one paid for. */
  joined: boolean;
}

/** After this many shared calls have failed, a caller stops waiting for others and makes its own. */
const MAX_JOINS = 2;
/** A shared call ends just after its last caller's deadline. Otherwise that caller would start another as it timed out. */
const DEADLINE_MARGIN_MS = 25;

/** An entry that another process stored while we waited is its shared result, even where the TTL is shorter than our poll. */
const JUST_STORED_MS = 1000;

class SharedCall {
  readonly cancellation = new Cancellation();
  /** The result for those who joined, or nothing if they must fetch for themselves. */
  readonly outcome = deferred<SharedResult | undefined>();
  readonly joinableUntil: number;
  lease: Lease | undefined;
  #progressListeners = new Set<(progress: Progress) => void>();
  #endsAt = 0;

  constructor(leader: Call) {
    this.joinableUntil = performance.now() + leader.timeoutMs;
    this.join(leader);
  }

  /** The shared call lasts as long as any of its callers may wait. */
  join({ timeoutMs, onProgress }: Call): void {
    if (onProgress) this.#progressListeners.add(onProgress);
    if (performance.now() + timeoutMs <= this.#endsAt) return;
    this.#endsAt = performance.now() + timeoutMs;
    this.cancellation.setDeadline(timeoutMs + DEADLINE_MARGIN_MS, () => timedOut(timeoutMs));
  }

  relayProgress = (progress: Progress): void => {
    for (const listener of this.#progressListeners) listener(progress);
  };
}

export class Coalescer {
  #running = new Map<string, SharedCall>();

  constructor(
    private readonly next: Invoke,
    private readonly entries: Entries,
    private readonly services: Services,
  ) {}

  async fetch(call: ToolCall, miss: CacheMiss): Promise<SharedResult> {
    const { noCache, maxAgeMs } = call.request.directives;
    const mustBeNew = noCache || maxAgeMs === 0;
    try {
      for (let joins = 0; joins < MAX_JOINS && !mustBeNew; joins++) {
        const running = this.#joinable(miss);
        if (!running) return await call.cancellation.race(this.#lead(call, miss, { waitForOtherProcesses: true }));
        running.join(call);
        const shared = await call.cancellation.race(running.outcome.promise);
        if (shared) return { ...shared, joined: true };
      }
      return await call.cancellation.race(this.#lead(call, miss, { waitForOtherProcesses: false }));
    } catch (error) {
      // When the caller gives up, the shared call goes on, so the tool may still run.
      throw error === call.cancellation.reason ? GatewayError.from(error).with({ outcome: 'unknown' }) : error;
    }
  }

  /** Renews a stale entry in the background. */
  refresh(call: ToolCall, miss: CacheMiss): void {
    if (this.#joinable(miss)) return;
    this.#lead({ ...call, ask: undefined, onProgress: undefined }, miss, { waitForOtherProcesses: true }).catch(ignore);
  }

  /** Each caller who joins extends the deadline. So nobody may join after the leader's timeout, or a hung call would never end. */
  #joinable({ stamp, place }: CacheMiss): SharedCall | undefined {
    const running = this.#running.get(stamp + place.key);
    return running && performance.now() < running.joinableUntil ? running : undefined;
  }

  async #lead(call: ToolCall, miss: CacheMiss, options: { waitForOtherProcesses: boolean }): Promise<SharedResult> {
    const { upstream, ask } = call;
    const name = miss.stamp + miss.place.key;
    const running = new SharedCall(call);
    this.#running.set(name, running);
    const settleJoiners = (shared?: SharedResult) => {
      if (this.#running.get(name) === running) this.#running.delete(name);
      running.outcome.resolve(shared);
      running.lease?.release();
    };
    // A question is for the leader alone, and nobody else should wait for a person to answer it.
    const askLeader: Ask = (question) => {
      settleJoiners();
      return (ask as Ask)(question);
    };
    const detached: ToolCall = {
      ...call,
      cancellation: running.cancellation,
      ask: ask && askLeader,
      onProgress: call.onProgress && running.relayProgress,
    };

    upstream.refs.retain();
    try {
      const waits = options.waitForOtherProcesses && this.services.store.shared && !miss.place.inMemory;
      const theirs = waits ? await this.#awaitOtherProcess(detached, running, miss) : undefined;
      const shared = theirs ?? (await this.#fetchAndStore(detached, miss));
      settleJoiners(shared.result.unshareable ? undefined : shared);
      return shared;
    } catch (error) {
      settleJoiners();
      throw error;
    } finally {
      running.cancellation.clearDeadline();
      upstream.refs.release();
    }
  }

  /** Resolves to another process's result, or to nothing once this one holds the lease or the store is no help. */
  async #awaitOtherProcess(call: ToolCall, running: SharedCall, { place, stamp, old }: CacheMiss) {
    const { ttl } = call.operation.tool.cache as CachePolicy;
    for (let polls = 0; ; polls++) {
      try {
        running.lease = await tryLease(this.services.store.records, `fetch:${digest(stamp + place.key)}`);
      } catch {
        return undefined;
      }
      const found = await this.entries.lookup(call, place);
      const entry = found?.entry;
      if (entry && entry.storedAt !== old?.storedAt && ageOf(entry) < Math.max(ttl, JUST_STORED_MS)) {
        return { result: storedResult(entry), entry, joined: true };
      }
      if (running.lease || found?.stamp !== stamp) return undefined;
      await call.cancellation.sleep(pollDelayMs(polls));
    }
  }

  async #fetchAndStore(call: ToolCall, { place, stamp, old, keepMs }: CacheMiss): Promise<SharedResult> {
    const askedAt = Date.now();
    const fetched = await this.next(call).catch(async (error: GatewayError) => {
      // A credential that may no longer see this result must not get it stale, so its entry is replaced by an expired one.
      if (old && isCredentialDenied(error))
        await this.entries.save(call, place, { ...old, askedAt: Date.now(), storedAt: 0, body: '', result: '' }, 1);
      throw error;
    });
    const result = this.entries.stillBelongs(call, place) ? fetched : { ...fetched, unshareable: true };
    if (result.unshareable) return { result, entry: undefined, joined: false };
    const entry = entryOf(result, stamp, askedAt);
    const isKept = await this.entries.save(
      call,
      place,
      entry,
      keepMs ?? keptMs(call.operation.tool.cache as CachePolicy),
    );
    return { result, entry: isKept ? entry : undefined, joined: false };
  }
}
