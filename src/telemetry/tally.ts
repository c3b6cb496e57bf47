import type { CacheResult, CallEvent, Events } from '../base/events.js';

/** Upper bounds of the latency buckets. */
export const BUCKETS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000];
/** Tools past this many on one server are counted together, so that labels stay bounded. */
const MAX_TOOLS = 1000;
const OTHER_TOOLS = '(other)';

export class ToolTally {
  calls = 0;
  upstreamCalls = 0;
  totalMs = 0;
  readonly errors = new Map<string, number>();
  readonly cache: Record<CacheResult, number> = { hit: 0, stale: 0, joined: 0, miss: 0, bypass: 0 };
  /** Calls in each bucket, and last those above them all. */
  readonly buckets: number[] = [...BUCKETS_MS, 0].map(() => 0);

  /** Calls that the cache answered for nothing. */
  get saved(): number {
    return this.cache.hit + this.cache.stale + this.cache.joined;
  }

  callsUpTo(bucket: number): number {
    return this.buckets.slice(0, bucket + 1).reduce((sum, count) => sum + count, 0);
  }

  add({ ms, cache, error }: CallEvent): void {
    this.calls++;
    this.totalMs += ms;
    let bucket = 0;
    while (bucket < BUCKETS_MS.length && ms > (BUCKETS_MS[bucket] as number)) bucket++;
    (this.buckets[bucket] as number)++;
    if (cache) this.cache[cache]++;
    if (error) this.errors.set(error.code, (this.errors.get(error.code) ?? 0) + 1);
  }
}

/** Plain counters, which cost a call almost nothing. The status page and the metrics are both drawn from them. */
export class Tally {
  /** An empty name stands for a server or tool that does not exist. */
  readonly servers = new Map<string, Map<string, ToolTally>>();
  readonly refusals = new Map<string, number>();

  constructor(events: Events) {
    events.on('call', (event) => this.#of(event.server ?? '', event.tool ?? '').add(event));
    events.on('sent', ({ server, name }) => this.#of(server, name).upstreamCalls++);
    events.on('refusal', ({ error: { code } }) => this.refusals.set(code, (this.refusals.get(code) ?? 0) + 1));
  }

  #of(server: string, tool: string): ToolTally {
    const known = this.servers.get(server)?.get(tool);
    if (known) return known;
    const tools = this.servers.get(server) ?? new Map<string, ToolTally>();
    if (tools.size >= MAX_TOOLS && tool !== OTHER_TOOLS) return this.#of(server, OTHER_TOOLS);
    const tally = new ToolTally();
    this.servers.set(server, tools.set(tool, tally));
    return tally;
  }
}
