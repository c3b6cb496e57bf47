// The Prometheus metrics, fed by the gateway's events. The status report reads its figures from them too.
//
// The number of series is bounded whatever callers and upstreams do. An event carries only names that exist, and an
// empty label stands for any other. The tools of one server past the first MAX_TOOLS are counted together.
import { Counter, collectDefaultMetrics, Gauge, Histogram, type MetricValue, Registry } from 'prom-client';
import type { CallEvent, ServerState } from '../base/events.js';
import { lazy } from '../base/lazy.js';
import type { Services } from '../call/call.js';
import type { Change } from '../openapi/drift.js';
import type { Upstream } from '../upstream/upstream.js';
import { droppedLines } from './log-output.js';

export interface Monitored extends Services {
  jobs: { running: number };
  contractDrift(): Promise<Change[]>;
}
type ToolLabels = { server: string; tool: string };

const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const STATES: ServerState[] = ['starting', 'up', 'down', 'login-required', 'per-caller'];
const MAX_TOOLS = 1000;
const OTHER_TOOLS = '(other)';

export class Metrics {
  readonly #registry = new Registry();
  readonly #labels = new Map<string, Map<string, ToolLabels>>();
  /** Node's own metrics keep a timer and an observer running, so they start with the first scrape. */
  readonly #startProcessMetrics = lazy(() =>
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 }),
  );

  readonly upstreamCalls = this.#toolCounter('upstream_calls_total', 'Calls that went to the upstream.');
  readonly errors = this.#toolCounter('errors_total', 'Calls that failed.', 'code');
  readonly cacheResults = this.#toolCounter('cache_results_total', 'How calls to cached tools were served.', 'result');
  readonly duration = new Histogram({
    ...this.#options('call_duration_seconds', 'How long calls took.', ['server', 'tool']),
    buckets: BUCKETS_SECONDS,
  });
  // These two are worked out from the others when they are read, which spares every call two updates.
  readonly calls = this.#sumOf('calls_total', 'Calls, however they ended.', async () =>
    (await this.duration.get()).values.filter(({ metricName }) => metricName?.endsWith('_count')),
  );
  readonly saved = this.#sumOf('upstream_calls_saved_total', 'Calls that the cache or coalescing served.', async () =>
    (await this.cacheResults.get()).values.filter(
      ({ labels }) => labels.result !== 'miss' && labels.result !== 'bypass',
    ),
  );

  constructor(gateway: Monitored) {
    const refusals = new Counter(this.#options('refusals_total', 'Requests that failed and were not calls.', ['code']));
    gateway.events.on('call', (event) => this.#countCall(event));
    gateway.events.on('sent', ({ server, name }) => this.upstreamCalls.inc(this.#labelsOf(server, name)));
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
    const labels = this.#labelsOf(server, tool);
    this.duration.observe(labels, ms / 1000);
    if (cache) this.cacheResults.inc({ server, tool: labels.tool, result: cache });
    if (error) this.errors.inc({ ...labels, code: error.code });
  }

  #labelsOf(server: string, tool: string): ToolLabels {
    const known = this.#labels.get(server)?.get(tool);
    if (known) return known;
    const tools = this.#labels.get(server) ?? new Map<string, ToolLabels>();
    if (tools.size >= MAX_TOOLS) return { server, tool: OTHER_TOOLS };
    const labels = { server, tool };
    this.#labels.set(server, tools.set(tool, labels));
    // A series that starts at zero lets Prometheus see its first increase.
    this.upstreamCalls.inc(labels, 0);
    return labels;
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

  #sumOf(name: string, help: string, samples: () => Promise<MetricValue<string>[]>): Counter {
    const counter: Counter = new Counter({
      ...this.#options(name, help, ['server', 'tool']),
      collect: async () => {
        const found = await samples();
        counter.reset();
        for (const tools of this.#labels.values()) for (const labels of tools.values()) counter.inc(labels, 0);
        for (const { labels, value } of found)
          counter.inc({ server: `${labels.server}`, tool: `${labels.tool}` }, value);
      },
    });
    return counter;
  }

  #toolCounter(name: string, help: string, ...moreLabels: string[]): Counter {
    return new Counter(this.#options(name, help, ['server', 'tool', ...moreLabels]));
  }

  #options(name: string, help: string, labelNames: string[]) {
    return { name: `mcp_rest_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
