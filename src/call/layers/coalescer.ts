// Identical cacheable calls share one upstream call: within a process by joining it, across replicas by a lease.
import { Cancellation } from '../../async/cancellation.js';
import { deferred, ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import { GatewayError, isCredentialDenied } from '../../base/errors.js';
import type { CachePolicy } from '../../catalog/tool.js';
import type { Ask, Progress } from '../../mcp/connection.js';
import { type CallResult, storedResult } from '../../results/result.js';
import { readyBody } from '../../store/entries.js';
import { type Lease, pollDelayMs, tryLease } from '../../store/lease.js';
import type { CacheEntry } from '../../store/store.js';
import { type Call, type Invoke, type Services, timedOut } from '../call.js';
import { etagOf } from '../keys.js';

export interface Landing {
  answer: CallResult;
  /** The entry that the answer is stored as, if it is. */
  entry: CacheEntry | undefined;
  /** Whether another caller's call was the one paid for. */
  joined: boolean;
}

/** Errors are not shared. After so many failed flights a caller stops waiting for others and goes alone. */
const MAX_JOINS = 2;
/** A flight ends just after its last caller's deadline, or that caller would start another as it timed out. */
const OUTLASTS_MS = 25;

/** An upstream call that belongs to no caller, so that no caller's hang-up or timeout ends it. */
class Flight {
  readonly cancellation = new Cancellation();
  /** The landing for those who joined, or nothing if they must fetch for themselves. */
  readonly shared = deferred<Landing | undefined>();
  readonly watchers = new Set<(progress: Progress) => void>();
  readonly joinableUntil: number;
  lease: Lease | undefined;
  #endsAt = 0;

  constructor(leader: Call) {
    this.joinableUntil = Date.now() + leader.timeoutMs;
    this.carry(leader);
  }

  /** The flight lasts as long as any caller on it may wait. */
  carry({ timeoutMs, onProgress }: Call): void {
    if (onProgress) this.watchers.add(onProgress);
    if (Date.now() + timeoutMs <= this.#endsAt) return;
    this.#endsAt = Date.now() + timeoutMs;
    this.cancellation.setDeadline(timeoutMs + OUTLASTS_MS, () => timedOut(timeoutMs));
  }

  relay = (progress: Progress): void => {
    for (const watcher of this.watchers) watcher(progress);
  };
}

export class Flights {
  #open = new Map<string, Flight>();

  constructor(
    private readonly next: Invoke,
    private readonly services: Services,
  ) {}

  /** `old` is the entry that the caller found and could not use. */
  async fetch(call: Call, key: string, stamp: string, old: CacheEntry | undefined): Promise<Landing> {
    const { noCache, maxAgeMs } = call.request.directives;
    const mustBeNew = noCache || maxAgeMs === 0;
    try {
      for (let joins = 0; joins < MAX_JOINS && !mustBeNew; joins++) {
        const flight = this.#joinable(stamp + key);
        if (!flight) return await call.cancellation.race(this.#lead(call, key, stamp, old, true));
        flight.carry(call);
        const landing = await call.cancellation.race(flight.shared.promise);
        if (landing) return { ...landing, joined: true };
      }
      return await call.cancellation.race(this.#lead(call, key, stamp, old, false));
    } catch (error) {
      // The caller has left, and the flight goes on.
      throw error === call.cancellation.reason ? GatewayError.from(error).with({ outcome: 'unknown' }) : error;
    }
  }

  refresh(call: Call, key: string, stamp: string, old: CacheEntry): void {
    if (this.#joinable(stamp + key)) return;
    this.#lead({ ...call, ask: undefined, onProgress: undefined }, key, stamp, old, true).catch(ignore);
  }

  /** A flight that hangs takes no new passengers after its leader's timeout, or it would never end. */
  #joinable(name: string): Flight | undefined {
    const flight = this.#open.get(name);
    return flight && Date.now() < flight.joinableUntil ? flight : undefined;
  }

  async #lead(call: Call, key: string, stamp: string, old: CacheEntry | undefined, defers: boolean): Promise<Landing> {
    const { session, upstream, ask } = call;
    const name = stamp + key;
    const flight = new Flight(call);
    this.#open.set(name, flight);
    const close = (landing?: Landing) => {
      if (this.#open.get(name) === flight) this.#open.delete(name);
      flight.shared.resolve(landing);
      flight.lease?.release();
    };
    // A question is for the leader alone, and nobody else should wait for a person to answer it.
    const askLeader: Ask = (question) => {
      close();
      return (ask as Ask)(question);
    };

    const detached: Call = {
      ...call,
      cancellation: flight.cancellation,
      ask: ask && askLeader,
      onProgress: call.onProgress && flight.relay,
    };
    session.refs.retain();
    upstream.refs.retain();
    try {
      const theirs =
        defers && this.services.store.shared ? await this.#awaitReplicas(detached, flight, key, stamp, old) : undefined;
      const landing = theirs ?? (await this.#fly(detached, key, stamp, old));
      close(detached.questioned ? undefined : landing);
      return landing;
    } catch (error) {
      close();
      throw error;
    } finally {
      flight.cancellation.clearDeadline();
      session.refs.release();
      upstream.refs.release();
    }
  }

  /** Resolves to another replica's answer, or to nothing once it is this process's turn or Redis is no help. */
  async #awaitReplicas(call: Call, flight: Flight, key: string, stamp: string, old: CacheEntry | undefined) {
    const { records, cache } = this.services.store;
    const { ttl } = call.tool.cache as CachePolicy;
    for (let looks = 0; ; looks++) {
      try {
        flight.lease = await tryLease(records, `flight:${digest(stamp + key)}`);
      } catch {
        return undefined;
      }
      const found = await cache.lookup(call.tool, key);
      const entry = found?.entry;
      if (entry && entry.storedAt !== old?.storedAt && Date.now() - entry.storedAt < Math.max(ttl, 1000)) {
        return { answer: storedResult(entry), entry, joined: true };
      }
      if (flight.lease || found?.stamp !== stamp) return undefined;
      await call.cancellation.sleep(pollDelayMs(looks));
    }
  }

  async #fly(call: Call, key: string, stamp: string, old: CacheEntry | undefined): Promise<Landing> {
    const { store, writes } = this.services;
    const { tool, session } = call;
    const { ttl, staleWhileRevalidate, staleIfError } = tool.cache as CachePolicy;
    const { identity } = session;
    const askedAt = Date.now();
    const answer = await this.next(call).catch(async (error: GatewayError) => {
      // A credential that is refused now must not go on getting stale answers.
      if (old && isCredentialDenied(error))
        await store.cache.save(tool, key, { ...old, askedAt: Date.now(), storedAt: 0, body: '', result: '' }, 1);
      throw error;
    });
    const landing = { answer, entry: undefined, joined: false };
    if (call.questioned || writes.has(tool.server) || session.identity !== identity) return landing;
    const body = readyBody(answer.body);
    const entry = {
      stamp,
      askedAt,
      storedAt: Date.now(),
      etag: etagOf(body),
      body,
      result: answer.result.text,
      omitted: answer.omitted,
    };
    const kept = await store.cache.save(tool, key, entry, ttl + Math.max(staleWhileRevalidate, staleIfError));
    return kept ? { ...landing, entry } : landing;
  }
}
