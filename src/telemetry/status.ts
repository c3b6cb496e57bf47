// The report at /-/status: each server's state, and the figures of its tools as the metrics have counted them.
import { product } from '../base/product.js';
import { toolFindings } from '../catalog/findings.js';
import type { Tool } from '../catalog/tool.js';
import { residentBytes } from '../memory/resident.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Metrics, Monitored } from './metrics.js';

/** Sums of metric samples, for one tool or for a whole server. */
class Totals {
  calls = 0;
  errors = 0;
  upstreamCalls = 0;
  saved = 0;
  cacheResults = 0;
  seconds = 0;
  /** How many calls took no longer than each bound, in seconds and in rising order. */
  readonly buckets = new Map<number, number>();
}

class ServerTotals extends Totals {
  readonly tools = new Map<string, Totals>();
}

const COUNTERS = ['calls', 'errors', 'upstreamCalls', 'saved', 'cacheResults'] as const;

const round = (value: number, places: number) => Number(value.toFixed(places));

async function totalsByServer(metrics: Metrics): Promise<Map<string, ServerTotals>> {
  const servers = new Map<string, ServerTotals>();
  /** A sample counts for its tool and for its server. */
  const totalsFor = (labels: { server?: unknown; tool?: unknown }): Totals[] => {
    const server = servers.get(String(labels.server)) ?? new ServerTotals();
    const tool = server.tools.get(String(labels.tool)) ?? new Totals();
    servers.set(String(labels.server), server);
    server.tools.set(String(labels.tool), tool);
    return [server, tool];
  };
  for (const name of COUNTERS) {
    for (const { labels, value } of (await metrics[name].get()).values)
      for (const totals of totalsFor(labels)) totals[name] += value;
  }
  for (const { metricName, labels, value } of (await metrics.duration.get()).values) {
    for (const totals of totalsFor(labels)) {
      if (metricName?.endsWith('_sum')) totals.seconds += value;
      if (typeof labels.le === 'number') totals.buckets.set(labels.le, (totals.buckets.get(labels.le) ?? 0) + value);
    }
  }
  return servers;
}

function figures({ calls, errors, upstreamCalls, saved, cacheResults, seconds, buckets } = new Totals()) {
  const p95 = [...buckets].find(([, count]) => count >= calls * 0.95)?.[0];
  return {
    calls,
    errors,
    upstreamCalls,
    saved,
    hitRate: cacheResults > 0 ? round(saved / cacheResults, 4) : null,
    meanMs: calls > 0 ? round((seconds * 1000) / calls, 1) : null,
    /** The upper bound of the bucket that holds the 95th percentile. */
    p95Ms: p95 === undefined ? null : round(p95 * 1000, 1),
  };
}

function serverStatus(upstream: Upstream, totals = new ServerTotals()) {
  const { name, state, catalog, findings, lastError, slots, sessions } = upstream;
  const tools = catalog?.allTools ?? new Map<string, Tool>();
  const names = new Set([...tools.keys(), ...totals.tools.keys()]);
  // Calls to tools that do not exist count for the server alone.
  names.delete('');
  return {
    name,
    state,
    transport: catalog?.info.transport ?? null,
    revision: catalog?.info.revision ?? null,
    toolCount: tools.size,
    lastError: lastError
      ? {
          code: lastError.error.code,
          detail: [lastError.error.message, lastError.error.facts.diagnosis].join('\n').trim(),
          at: lastError.at,
        }
      : null,
    warnings: [...findings, ...[...tools.values()].flatMap(toolFindings)].map(({ message }) => message),
    running: slots.running,
    queued: upstream.queued,
    callerSessions: sessions.pool.size,
    ...figures(totals),
    tools: [...names].map((tool) => ({
      name: tool,
      cached: tools.get(tool)?.cache !== undefined,
      ...figures(totals.tools.get(tool)),
    })),
  };
}

export async function statusOf(gateway: Monitored, metrics: Metrics) {
  const { upstreams, store, memory, limits, config } = gateway;
  const totals = await totalsByServer(metrics);
  return {
    version: product.version,
    uptimeSeconds: Math.round(process.uptime()),
    store: { type: config.store, problem: store.problem ?? null },
    redis: config.store === 'redis' ? (store.reachable ? 'up' : 'down') : null,
    cacheBytes: store.cache.bytes,
    memory: {
      limit: limits.memory,
      resident: residentBytes(),
      inFlight: memory.used,
      capacity: memory.capacity,
      waiting: memory.waiting,
      spooled: memory.onDisk,
    },
    ...(gateway.contract && { contract: { changes: await gateway.contractDrift() } }),
    servers: [...upstreams.values()].map((upstream) => serverStatus(upstream, totals.get(upstream.name))),
  };
}

export type Status = Awaited<ReturnType<typeof statusOf>>;
