// Nobody watches a row of a batch or a page of a pull, so it waits out a short rate limit or outage instead of failing.
// It is sent again only when that is safe: the tool provably did not run, or it only reads.
import type { Cancellation } from '../async/cancellation.js';
import { backoffMs } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import type { Call } from '../call/call.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import { isPaged } from '../results/paging.js';
import type { CallResult } from '../results/result.js';

const LONGEST_RATE_LIMIT_MS = 60_000;
const LONGEST_OUTAGE_MS = 30_000;
const MAX_WAITS = 1000;
const BACKOFF = { firstMs: 250, capMs: 4000 };

/**
 * How often one row is tried again after each kind of failure. A try that reaches the vendor may be paid for, and a
 * connection that breaks during a call may have been broken by that call, so those get few.
 */
const RETRIES = { 'own-limit': MAX_WAITS, 'vendor-limit': 3, away: MAX_WAITS, 'vendor-away': 7, 'broken-link': 2 };
type Setback = keyof typeof RETRIES;

function setbackOf({ code, outcome, facts }: GatewayError): Setback | undefined {
  const reachedVendor = facts.upstream !== undefined || outcome !== 'not-run';
  if (code === 'rate-limited') return reachedVendor ? 'vendor-limit' : 'own-limit';
  if ([502, 503, 504].includes(facts.upstream?.status ?? 0)) return 'vendor-away';
  if (facts.linkFailed && reachedVendor) return 'broken-link';
  if (facts.linkFailed || code === 'upstream-unavailable' || code === 'overloaded')
    return reachedVendor ? 'vendor-away' : 'away';
  return undefined;
}

/**
 * When each server's outage began. The rows of a batch share this, so that a server which stays down delays the batch
 * once and not once for each row.
 */
export type Outages = Map<string, number>;

interface RetryPlan {
  cancellation: Cancellation;
  server: string;
  outages: Outages;
  /** Whether the step may be repeated even if it ran. */
  isHarmless: boolean;
}

async function retrying<Value>(step: () => Promise<Value>, plan: RetryPlan): Promise<Value> {
  const { cancellation, server, outages, isHarmless } = plan;
  const tries: Partial<Record<Setback, number>> = {};
  let failingSince: number | undefined;
  for (;;) {
    try {
      return await step();
    } catch (caught) {
      const error = caught as GatewayError;
      const setback = setbackOf(error);
      if (!setback && error.outcome === 'ran') outages.delete(server);
      if (!setback || cancellation.reason || !(isHarmless || error.outcome === 'not-run')) throw error;
      const failures = tries[setback] ?? 0;
      tries[setback] = failures + 1;
      if (failures >= RETRIES[setback]) throw error;

      const { retryAfterMs } = error.facts;
      const backoff = backoffMs(failures, BACKOFF.firstMs, BACKOFF.capMs);
      if (error.code === 'rate-limited') {
        if ((retryAfterMs ?? 0) > LONGEST_RATE_LIMIT_MS) throw error;
        await cancellation.sleep(retryAfterMs === undefined ? 4 * backoff : retryAfterMs + 5);
      } else {
        const now = performance.now();
        if (!outages.has(server)) outages.set(server, now);
        failingSince = Math.min(failingSince ?? now, outages.get(server) ?? now);
        const waitMs = Math.max(retryAfterMs ?? 0, backoff);
        if (now + waitMs - failingSince > LONGEST_OUTAGE_MS) throw error;
        await cancellation.sleep(waitMs);
      }
    }
  }
}

/** Prepares a call, has `check` approve it, and runs it. The caller still has to end the scope. */
export async function callWithRetries(
  pipeline: Pick<Pipeline, 'prepare' | 'run'>,
  scope: CallScope,
  outages: Outages = new Map(),
  check?: (call: Call) => Promise<void>,
): Promise<CallResult> {
  const { cancellation, address } = scope.request;
  const { server } = address;
  // Preparing runs no tool, so it is always safe to repeat.
  const call = await retrying(() => pipeline.prepare(scope), { cancellation, server, outages, isHarmless: true });
  if (check) await check(call);
  const { tool } = call.operation;
  // A pull calls a paged tool again and again anyway, so there a name that reads is enough.
  const isPullOfRead = scope.request.page && tool && (tool.plainRead || (tool.hasReadingVerb && isPaged(tool)));
  const isHarmless = Boolean(tool?.readOnly || isPullOfRead);
  const result = await retrying(() => pipeline.run(scope, call), { cancellation, server, outages, isHarmless });
  // A hit says nothing of the server.
  if (result.cache?.result !== 'hit' && result.cache?.result !== 'stale') outages.delete(server);
  return result;
}
