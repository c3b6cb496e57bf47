// Nobody watches a row of a batch, so it waits for a rate limit that lifts soon instead of failing.
import type { Cancellation } from '../async/cancellation.js';
import type { GatewayError } from '../base/errors.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import type { CallResult } from '../results/result.js';

const LONGEST_WAIT_MS = 60_000;
const MAX_WAITS = 1000;
/** Each of these costs the vendor a request, so a vendor that keeps answering 429 is asked only a few times. */
const MAX_UPSTREAM_429S = 3;

async function retrying<Value>(
  cancellation: Cancellation,
  step: () => Promise<Value>,
  isSafeToRepeat: (error: GatewayError) => boolean,
): Promise<Value> {
  for (let waits = 0, upstream429s = 0; ; waits++) {
    try {
      return await step();
    } catch (caught) {
      const error = caught as GatewayError;
      const { retryAfterMs = 0, upstream } = error.facts;
      const liftsSoon = error.code === 'rate-limited' && retryAfterMs <= LONGEST_WAIT_MS;
      if (!liftsSoon || !isSafeToRepeat(error) || waits >= MAX_WAITS) throw error;
      if (upstream && ++upstream429s > MAX_UPSTREAM_429S) throw error;
      await cancellation.sleep(retryAfterMs + 5);
    }
  }
}

/** Prepares and runs a call. The caller still has to end the scope. */
export async function callWithRetries(pipeline: Pipeline, scope: CallScope): Promise<CallResult> {
  const { cancellation } = scope.request;
  // Preparing runs no tool, so it is always safe to repeat.
  const call = await retrying(
    cancellation,
    () => pipeline.prepare(scope),
    () => true,
  );
  return retrying(
    cancellation,
    () => pipeline.run(scope, call),
    ({ outcome }) => outcome === 'not-run',
  );
}
