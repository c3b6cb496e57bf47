// The Prometheus metrics. Each is filled afresh when it is read, so this module loads only with the first scrape.
import { Counter, collectDefaultMetrics, Gauge, type Histogram, Registry } from 'prom-client';
import type { ServerState } from '../base/events.js';
import type { Upstream } from '../upstream/upstream.js';
import { droppedLines } from './log-output.js';
import type { Monitored } from './status.js';
import { BUCKETS_SECONDS, type Tallies, type Tally } from './tallies.js';

const STATES: ServerState[] = ['starting', 'up', 'down', 'login-required', 'per-caller'];

function optionsIn(registry: Registry, name: string, help: string, labelNames: string[]) {
  return { name: `mcp_rest_${name}`, help, labelNames, registers: [registry] };
}

function addCounters(registry: Registry, tallies: Tallies): void {
  const counter = (name: string, help: string, labelNames: string[], fill: (counter: Counter) => void) =>
    new Counter({
      ...optionsIn(registry, name, help, labelNames),
      collect() {
        this.reset();
        fill(this);
      },
    });
  // A series that is there at zero lets Prometheus see its first increase.
  const perTool = (name: string, help: string, value: (tally: Tally) => number) =>
    counter(name, help, ['server', 'tool'], (one) => {
      for (const tally of tallies.all) one.inc(tally.labels, value(tally));
    });
  const perToolBy = (label: string, name: string, help: string, counts: (tally: Tally) => Iterable<[string, number]>) =>
    counter(name, help, ['server', 'tool', label], (one) => {
      for (const tally of tallies.all)
        for (const [value, count] of counts(tally)) if (count > 0) one.inc({ ...tally.labels, [label]: value }, count);
    });

  perTool('calls_total', 'Calls, however they ended.', ({ calls }) => calls);
  perTool('upstream_calls_total', 'Calls that went to the upstream.', ({ upstreamCalls }) => upstreamCalls);
  perTool('upstream_calls_saved_total', 'Calls that the cache or coalescing served.', ({ saved }) => saved);
  perToolBy('result', 'cache_results_total', 'How calls to cached tools were served.', ({ cacheResults }) =>
    Object.entries(cacheResults),
  );
  perToolBy('code', 'errors_total', 'Calls that failed.', ({ errors }) => errors);
  counter('refusals_total', 'Requests that failed and were not calls.', ['code'], (one) => {
    for (const [code, count] of tallies.refusals) one.inc({ code }, count);
  });
  counter('log_lines_dropped_total', 'Log lines that could not be written.', [], (one) => one.inc(droppedLines.total));
}

/** prom-client's Histogram takes only one value at a time. A registry reads any metric that has a name and a `get`. */
function addDurations(registry: Registry, tallies: Tallies): void {
  const name = 'mcp_rest_call_duration_seconds';
  const seriesOf = ({ labels, callsWithin, seconds, calls }: Tally) => [
    ...BUCKETS_SECONDS.map((bound, index) => ({
      metricName: `${name}_bucket`,
      labels: { le: bound === Infinity ? '+Inf' : bound, ...labels },
      value: callsWithin[index],
    })),
    { metricName: `${name}_sum`, labels, value: seconds },
    { metricName: `${name}_count`, labels, value: calls },
  ];
  const get = () => ({ name, help: 'How long calls took.', type: 'histogram', values: tallies.all.flatMap(seriesOf) });
  registry.registerMetric({ name, get } as unknown as Histogram);
}

function addGauges(registry: Registry, gateway: Monitored): void {
  const gauge = (name: string, help: string, labelNames: string[], read: (gauge: Gauge) => unknown) =>
    new Gauge({
      ...optionsIn(registry, name, help, labelNames),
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
  gauge('contract_changes', "How the server's tools differ from the contract.", ['server', 'breaking'], async (one) => {
    if (!gateway.contract) return;
    const changes = await gateway.contractDrift();
    for (const server of gateway.upstreams.keys())
      for (const breaking of [true, false]) {
        const found = changes.filter((change) => change.server === server && change.breaking === breaking);
        one.set({ server, breaking: String(breaking) }, found.length);
      }
  });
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
  if (gateway.config.store === 'redis') total('redis_up', 'Whether Redis is in reach.', () => Number(store.reachable));
}

export function metricsOf(gateway: Monitored, tallies: Tallies): Registry {
  const registry = new Registry();
  addCounters(registry, tallies);
  addDurations(registry, tallies);
  addGauges(registry, gateway);
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  return registry;
}
