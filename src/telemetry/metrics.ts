// The Prometheus metrics, fed by the gateway's events. The status report reads its figures from them too.
//
// The number of series is bounded whatever callers and upstreams do. An event carries only names that exist, and an
// empty label stands for any other. The tools of one server past the first MAX_TOOLS are counted together.
//
// An update in prom-client checks and hashes its labels, which is a large part of a small call. So each call only adds to
// its tool's tally, and the metrics take the tallies over when they are read.
import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { CacheResult, CallEvent, ServerState } from '../base/events.js';
import { lazy } from '../base/lazy.js';
import type { Services } from '../call/call.js';
import type { Change } from '../openapi/drift.js';
import type { Upstream } from '../upstream/upstream.js';
import { Durations, histogramOf } from './histogram.js';
import { droppedLines } from './log-output.js';

export interface Monitored extends Services {
  jobs: { running: number };
  contractDrift(): Promise<Change[]>;
}

/** What one tool's calls have come to. */
interface Tally {
  readonly labels: { server: string; tool: string };
  calls: number;
  upstreamCalls: number;
  readonly cacheResults: Record<CacheResult, number>;
  readonly durations: Durations;
}

const STATES: ServerState[] = ['starting', 'up', 'down', 'login-required', 'per-caller'];
const MAX_TOOLS = 1000;
const OTHER_TOOLS = '(other)';

export class Metrics {
  readonly #registry = new Registry();
  readonly #tallies = new Map<string, Map<string, Tally>>();
  /** Node's own metrics keep a timer and an observer running, so they start with the first scrape. */
  readonly #startProcessMetrics = lazy(() =>
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 }),
  );

  // A series that is there at zero lets Prometheus see its first increase.
  readonly calls = this.#tallied('calls_total', 'Calls, however they ended.', (counter, { labels, calls }) =>
    counter.inc(labels, calls),
  );
  readonly upstreamCalls = this.#tallied('upstream_calls_total', 'Calls that went to the upstream.', (counter, tally) =>
    counter.inc(tally.labels, tally.upstreamCalls),
  );
  readonly saved = this.#tallied(
    'upstream_calls_saved_total',
    'Calls that the cache or coalescing served.',
    (counter, { labels, cacheResults: { hit, stale, joined } }) => counter.inc(labels, hit + stale + joined),
  );
  readonly cacheResults = this.#tallied(
    'cache_results_total',
    'How calls to cached tools were served.',
    (counter, { labels, cacheResults }) => {
      for (const [result, count] of Object.entries(cacheResults))
        if (count > 0) counter.inc({ ...labels, result }, count);
    },
    ['result'],
  );
  readonly errors = new Counter(this.#options('errors_total', 'Calls that failed.', ['server', 'tool', 'code']));
  readonly duration = histogramOf('mcp_rest_call_duration_seconds', 'How long calls took.', () => this.#allTallies());

  constructor(gateway: Monitored) {
    this.#registry.registerMetric(this.duration);
    const refusals = new Counter(this.#options('refusals_total', 'Requests that failed and were not calls.', ['code']));
    gateway.events.on('call', (event) => this.#countCall(event));
    gateway.events.on('sent', ({ server, name }) => this.#tallyOf(server, name).upstreamCalls++);
    gateway.events.on('refusal', ({ error }) => refusals.inc({ code: error.code }));
    new Counter({
      ...this.#options('log_lines_dropped_total', 'Log lines that could not be written.', []),
      collect() {
        this.reset();
        this.inc(droppedLines.total);
      },
    });
    this.#addGauges(gateway);
  }

  /** Every metric, in Prometheus's text format. */
  async scrape(): Promise<{ type: string; text: string }> {
    this.#startProcessMetrics();
    return { type: this.#registry.contentType, text: await this.#registry.metrics() };
  }

  #countCall({ server = '', tool = '', ms, cache, error }: CallEvent): void {
    const tally = this.#tallyOf(server, tool);
    tally.calls++;
    tally.durations.add(ms / 1000);
    if (cache) tally.cacheResults[cache]++;
    if (error) this.errors.inc({ ...tally.labels, code: error.code });
  }

  #tallyOf(server: string, tool: string): Tally {
    const known = this.#tallies.get(server)?.get(tool);
    if (known) return known;
    const tools = this.#tallies.get(server) ?? new Map<string, Tally>();
    if (tools.size >= MAX_TOOLS && tool !== OTHER_TOOLS) return this.#tallyOf(server, OTHER_TOOLS);
    const cacheResults = { hit: 0, stale: 0, joined: 0, miss: 0, bypass: 0 };
    const tally = { labels: { server, tool }, calls: 0, upstreamCalls: 0, cacheResults, durations: new Durations() };
    this.#tallies.set(server, tools.set(tool, tally));
    return tally;
  }

  #allTallies(): Tally[] {
    return [...this.#tallies.values()].flatMap((tools) => [...tools.values()]);
  }

  #addGauges(gateway: Monitored): void {
    const gauge = (name: string, help: string, labelNames: string[], read: (gauge: Gauge) => unknown) =>
      new Gauge({
        ...this.#options(name, help, labelNames),
        async collect() {
          // A reload may have removed a server since the last scrape.
          this.reset();
          await read(this);
        },
      });
    const total = (name: string, help: string, value: () => number) => gauge(name, help, [], (one) => one.set(value()));
    const perServer = (name: string, help: string, value: (upstream: Upstream) => number) =>
      gauge(name, help, ['server'], (one) => {
        for (const [server, upstream] of gateway.upstreams) one.set({ server }, value(upstream));
      });

    perServer('queue_depth', 'Calls that wait for a slot or a session.', ({ queued }) => queued);
    perServer('upstream_calls_running', 'Upstream calls in progress.', ({ slots }) => slots.running);
    perServer('caller_sessions', "Callers' own connections or children.", ({ sessions }) => sessions.pool.size);
    gauge('upstream_state', "1 for the server's present state.", ['server', 'state'], (one) => {
      for (const [server, upstream] of gateway.upstreams)
        for (const state of STATES) one.set({ server, state }, Number(state === upstream.state));
    });
    gauge(
      'contract_changes',
      "How the server's tools differ from the contract.",
      ['server', 'breaking'],
      async (one) => {
        if (!gateway.contract) return;
        const changes = await gateway.contractDrift();
        for (const server of gateway.upstreams.keys())
          for (const breaking of [true, false]) {
            const found = changes.filter((change) => change.server === server && change.breaking === breaking);
            one.set({ server, breaking: String(breaking) }, found.length);
          }
      },
    );
    const { store, jobs, memory } = gateway;
    gauge('memory_bytes', 'Bytes in flight, by what holds them.', ['kind'], (one) => {
      for (const [kind, bytes] of Object.entries(memory.held)) one.set({ kind }, bytes);
    });
    total('memory_capacity_bytes', 'The part of limits.memory for bytes in flight.', () => memory.capacity);
    total('memory_waiting', 'Requests and results that wait for memory.', () => memory.waiting);
    total('spooled_bytes', 'Bytes that wait in temporary files.', () => memory.onDisk);
    total('cache_bytes', 'The size of the memory cache.', () => store.cache.bytes);
    total('jobs_running', 'Jobs in this process.', () => jobs.running);
    total('store_up', 'Whether the store can be read and written.', () => Number(store.problem === undefined));
    if (gateway.config.store === 'redis')
      total('redis_up', 'Whether Redis is in reach.', () => Number(store.reachable));
  }

  /** A counter that is filled afresh from the tallies each time that it is read. */
  #tallied(name: string, help: string, add: (counter: Counter, tally: Tally) => void, more: string[] = []): Counter {
    const counter: Counter = new Counter({
      ...this.#options(name, help, ['server', 'tool', ...more]),
      collect: () => {
        counter.reset();
        for (const tally of this.#allTallies()) add(counter, tally);
      },
    });
    return counter;
  }

  #options(name: string, help: string, labelNames: string[]) {
    return { name: `mcp_rest_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
