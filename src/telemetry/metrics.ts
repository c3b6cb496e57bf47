import { Counter, collectDefaultMetrics, Gauge, type Metric, Registry } from 'prom-client';
import type { ServerState } from '../base/events.js';
import type { Services } from '../call/call.js';
import type { Upstream } from '../upstream/upstream.js';
import { BUCKETS_MS, type Tally, type ToolTally } from './tally.js';

type Labels = Record<string, string>;
type Samples = [labels: Labels, value: number][];

const STATES: ServerState[] = ['starting', 'up', 'down', 'login-required', 'per-caller'];

/** prom-client's own Histogram can only be fed one call at a time, so this one hands over finished buckets. */
function durationHistogram(tools: () => [Labels, ToolTally][]): Metric {
  const name = 'mcp_rest_call_duration_seconds';
  const samplesOf = ([labels, tally]: [Labels, ToolTally]) => {
    const bounds = [...BUCKETS_MS.map((ms) => ms / 1000), '+Inf'];
    return [
      ...bounds.map((le, index) => ({
        metricName: `${name}_bucket`,
        labels: { ...labels, le },
        value: tally.callsUpTo(index),
      })),
      { metricName: `${name}_sum`, labels, value: tally.totalMs / 1000 },
      { metricName: `${name}_count`, labels, value: tally.calls },
    ];
  };
  const head = { name, help: 'How long calls took.', type: 'histogram' };
  return { ...head, get: async () => ({ ...head, values: tools().flatMap(samplesOf) }) } as unknown as Metric;
}

/** Every metric is read from the tally and the upstreams when it is scraped. */
export function createRegistry(tally: Tally, services: Services & { jobs: { running: number } }): Registry {
  const registry = new Registry();
  const define = (name: string, help: string, labelNames: string[], samples: () => Samples) => {
    new (name.endsWith('_total') ? Counter : Gauge)({
      name: `mcp_rest_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect(this: Counter | Gauge) {
        this.reset();
        for (const [labels, value] of samples()) (this as Counter).inc(labels, value);
      },
    });
  };
  const tools = () =>
    [...tally.servers].flatMap(([server, all]) =>
      [...all].map(([tool, one]): [Labels, ToolTally] => [{ server, tool }, one]),
    );
  const perTool = (name: string, help: string, value: (one: ToolTally) => number) =>
    define(name, help, ['server', 'tool'], () => tools().map(([labels, one]) => [labels, value(one)]));
  const perToolBy = (
    label: string,
    name: string,
    help: string,
    counts: (one: ToolTally) => Iterable<[string, number]>,
  ) =>
    define(name, help, ['server', 'tool', label], () =>
      tools().flatMap(([labels, one]) =>
        [...counts(one)].flatMap(([key, count]): Samples => (count > 0 ? [[{ ...labels, [label]: key }, count]] : [])),
      ),
    );
  const perServer = (name: string, help: string, value: (upstream: Upstream) => number) =>
    define(name, help, ['server'], () =>
      [...services.upstreams].map(([server, upstream]) => [{ server }, value(upstream)]),
    );

  perTool('calls_total', 'Calls, however they ended.', ({ calls }) => calls);
  perTool('upstream_calls_total', 'Calls that went to the upstream.', ({ upstreamCalls }) => upstreamCalls);
  perTool('upstream_calls_saved_total', 'Calls that the cache or coalescing answered.', ({ saved }) => saved);
  perToolBy('code', 'errors_total', 'Calls that failed.', ({ errors }) => errors);
  perToolBy('result', 'cache_results_total', 'How calls to cached tools were served.', ({ cache }) =>
    Object.entries(cache),
  );
  registry.registerMetric(durationHistogram(tools));
  define('refusals_total', 'Requests that failed and were not calls.', ['code'], () =>
    [...tally.refusals].map(([code, count]) => [{ code }, count]),
  );
  perServer('queue_depth', 'Calls that wait for a slot or a session.', ({ queued }) => queued);
  perServer('upstream_calls_running', 'Upstream calls in progress.', ({ slots }) => slots.running);
  perServer('caller_sessions', "Callers' own connections or children.", ({ pool }) => pool?.size ?? 0);
  define('upstream_state', "1 for the server's present state.", ['server', 'state'], () =>
    [...services.upstreams].flatMap(([server, upstream]) =>
      STATES.map((state): Samples[0] => [{ server, state }, Number(state === upstream.state)]),
    ),
  );
  define('cache_bytes', 'The size of the memory cache.', [], () => [[{}, services.store.cache.bytes]]);
  define('jobs_running', 'Jobs in this process.', [], () => [[{}, services.jobs.running]]);
  if (services.store.shared)
    define('redis_up', 'Whether Redis is in reach.', [], () => [[{}, Number(services.store.reachable)]]);
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  return registry;
}
