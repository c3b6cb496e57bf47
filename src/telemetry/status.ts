import { product } from '../base/product.js';
import type { Services } from '../call/call.js';
import { toolFindings } from '../catalog/findings.js';
import type { Upstream } from '../upstream/upstream.js';
import { BUCKETS_MS, type Tally, ToolTally } from './tally.js';

const round = (value: number, places: number) => Number(value.toFixed(places));

function figures(tallies: ToolTally[]) {
  const sum = (of: (tally: ToolTally) => number) => tallies.reduce((total, tally) => total + of(tally), 0);
  const calls = sum((one) => one.calls);
  const saved = sum((one) => one.saved);
  const cacheable = saved + sum(({ cache }) => cache.miss + cache.bypass);

  const p95 = BUCKETS_MS.find((_, bucket) => sum((one) => one.callsUpTo(bucket)) >= calls * 0.95);
  return {
    calls,
    errors: sum(({ errors }) => [...errors.values()].reduce((total, count) => total + count, 0)),
    upstreamCalls: sum((one) => one.upstreamCalls),
    saved,
    hitRate: cacheable > 0 ? round(saved / cacheable, 4) : null,
    meanMs: calls > 0 ? round(sum((one) => one.totalMs) / calls, 1) : null,
    /** The upper bound of the bucket that holds the 95th percentile. */
    p95Ms: calls > 0 ? (p95 ?? null) : null,
  };
}

function serverStatus(upstream: Upstream, tallies: ReadonlyMap<string, ToolTally>) {
  const { name, state, catalog, lastError, slots, pool } = upstream;
  const names = new Set([...(catalog?.tools.keys() ?? []), ...tallies.keys()]);
  names.delete('');
  return {
    name,
    state,
    transport: catalog?.info.transport ?? null,
    revision: catalog?.info.revision ?? null,
    toolCount: catalog?.tools.size ?? 0,
    lastError: lastError
      ? {
          code: lastError.error.code,
          detail: [lastError.error.message, lastError.error.facts.diagnosis].join(' ').trim(),
          at: lastError.at,
        }
      : null,
    warnings: catalog
      ? [...catalog.findings, ...[...catalog.tools.values()].flatMap(toolFindings)].map(({ message }) => message)
      : [],
    running: slots.running,
    queued: upstream.queued,
    callerSessions: pool?.size ?? 0,
    ...figures([...tallies.values()]),
    tools: [...names].map((tool) => ({
      name: tool,
      cached: catalog?.tools.get(tool)?.cache !== undefined,
      ...figures([tallies.get(tool) ?? new ToolTally()]),
    })),
  };
}

export function statusOf({ upstreams, store }: Services, tally: Tally) {
  return {
    version: product.version,
    uptimeSeconds: Math.round(process.uptime()),
    redis: store.shared ? (store.reachable ? 'up' : 'down') : null,
    cacheBytes: store.cache.bytes,
    servers: [...upstreams.values()].map((upstream) =>
      serverStatus(upstream, tally.servers.get(upstream.name) ?? new Map()),
    ),
  };
}

export type Status = ReturnType<typeof statusOf>;
