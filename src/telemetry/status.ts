// The report at /-/status: each server's state, and the figures of its tools as they have been tallied.
import { product } from '../base/product.js';
import type { Services } from '../call/call.js';
import { toolFindings } from '../catalog/findings.js';
import type { Tool } from '../catalog/tool.js';
import { residentBytes } from '../memory/resident.js';
import type { Change } from '../openapi/drift.js';
import type { Upstream } from '../upstream/upstream.js';
import { BUCKETS_SECONDS, type Tallies, type Tally } from './tallies.js';

export interface Monitored extends Services {
  jobs: { running: number };
  contractDrift(): Promise<Change[]>;
}

const round = (value: number, places: number) => Number(value.toFixed(places));
const sum = (values: Iterable<number>) => [...values].reduce((total, value) => total + value, 0);

/** The figures of one tool, or of all the tools of a server. */
function figures(tallies: Tally[]) {
  const total = (value: (tally: Tally) => number) => sum(tallies.map(value));
  const calls = total((tally) => tally.calls);
  const saved = total((tally) => tally.saved);
  const cacheResults = total((tally) => sum(Object.values(tally.cacheResults)));
  const within = tallies.map((tally) => tally.callsWithin);
  const p95 = BUCKETS_SECONDS.find((_, index) => sum(within.map((counts) => counts[index] ?? 0)) >= calls * 0.95);
  return {
    calls,
    errors: total((tally) => sum(tally.errors.values())),
    upstreamCalls: total((tally) => tally.upstreamCalls),
    saved,
    hitRate: cacheResults > 0 ? round(saved / cacheResults, 4) : null,
    meanMs: calls > 0 ? round((total((tally) => tally.seconds) * 1000) / calls, 1) : null,
    /** The upper bound of the bucket that holds the 95th percentile. */
    p95Ms: calls > 0 && p95 !== undefined && p95 < Infinity ? round(p95 * 1000, 1) : null,
  };
}

function serverStatus(upstream: Upstream, tallies: ReadonlyMap<string, Tally>) {
  const { name, state, catalog, findings, lastError, slots, sessions } = upstream;
  const tools = catalog?.allTools ?? new Map<string, Tool>();
  const names = new Set([...tools.keys(), ...tallies.keys()]);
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
    ...figures([...tallies.values()]),
    tools: [...names].map((tool) => ({
      name: tool,
      cached: tools.get(tool)?.cache !== undefined,
      ...figures([tallies.get(tool) ?? []].flat()),
    })),
  };
}

export async function statusOf(gateway: Monitored, tallies: Tallies) {
  const { upstreams, store, memory, limits, config } = gateway;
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
    servers: [...upstreams.values()].map((upstream) => serverStatus(upstream, tallies.of(upstream.name))),
  };
}

export type Status = Awaited<ReturnType<typeof statusOf>>;
