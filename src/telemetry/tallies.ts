// What the calls to each tool have come to, fed by the gateway's events. The metrics and the status report are both made
// from these when they are read, because an update in prom-client checks and hashes its labels on every call.
//
// The number of tallies is bounded whatever callers and upstreams do. An event carries only names that exist, and an
// empty name stands for any other. The tools of one server past the first MAX_TOOLS are counted together.
import type { ErrorCode } from '../base/errors.js';
import type { CacheResult, CallEvent, Events } from '../base/events.js';

const MAX_TOOLS = 1000;
const OTHER_TOOLS = '(other)';

export const BUCKETS_SECONDS = [
  0.001,
  0.0025,
  0.005,
  0.01,
  0.025,
  0.05,
  0.1,
  0.25,
  0.5,
  1,
  2.5,
  5,
  10,
  30,
  60,
  Infinity,
];

const countIn = <Key>(counts: Map<Key, number>, key: Key) => counts.set(key, (counts.get(key) ?? 0) + 1);

export class Tally {
  calls = 0;
  upstreamCalls = 0;
  seconds = 0;
  readonly errors = new Map<ErrorCode, number>();
  readonly cacheResults: Record<CacheResult, number> = { hit: 0, stale: 0, joined: 0, miss: 0, bypass: 0 };
  #callsByBucket = BUCKETS_SECONDS.map(() => 0);

  constructor(readonly labels: { server: string; tool: string }) {}

  /** The calls that the cache or coalescing served. */
  get saved(): number {
    const { hit, stale, joined } = this.cacheResults;
    return hit + stale + joined;
  }

  /** For each of BUCKETS_SECONDS, how many calls took no longer than that. */
  get callsWithin(): number[] {
    let calls = 0;
    return this.#callsByBucket.map((count) => (calls += count));
  }

  add({ ms, cache, error }: CallEvent): void {
    const seconds = ms / 1000;
    this.calls++;
    this.seconds += seconds;
    (this.#callsByBucket[BUCKETS_SECONDS.findIndex((bound) => seconds <= bound)] as number)++;
    if (cache) this.cacheResults[cache]++;
    if (error) countIn(this.errors, error.code);
  }
}

export class Tallies {
  /** The requests that failed without becoming calls. */
  readonly refusals = new Map<ErrorCode, number>();
  #byServer = new Map<string, Map<string, Tally>>();

  constructor(events: Events) {
    events.on('call', (event) => this.#tallyOf(event.server ?? '', event.tool ?? '').add(event));
    events.on('sent', ({ server, name }) => this.#tallyOf(server, name).upstreamCalls++);
    events.on('refusal', ({ error }) => countIn(this.refusals, error.code));
  }

  get all(): Tally[] {
    return [...this.#byServer.values()].flatMap((tools) => [...tools.values()]);
  }

  /** One server's tallies, by tool. */
  of(server: string): ReadonlyMap<string, Tally> {
    return this.#byServer.get(server) ?? new Map();
  }

  #tallyOf(server: string, tool: string): Tally {
    const known = this.#byServer.get(server)?.get(tool);
    if (known) return known;
    const tools = this.#byServer.get(server) ?? new Map<string, Tally>();
    if (tools.size >= MAX_TOOLS && tool !== OTHER_TOOLS) return this.#tallyOf(server, OTHER_TOOLS);
    const tally = new Tally({ server, tool });
    this.#byServer.set(server, tools.set(tool, tally));
    return tally;
  }
}
