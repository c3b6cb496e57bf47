// Watches what the process really holds, which the budget can only estimate. V8 paces its garbage collection by the heap's
// limit and knows nothing of `limits.memory`, so near that limit a collection is asked for, and nearer still the budget is
// tightened. Only the command does this, because a library must not take its host's memory for its own.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { lazy } from '../base/lazy.js';
import type { MemoryBudget } from './budget.js';
import { ownBytes, residentBytes } from './resident.js';

const CHECK_MS = 50;
/** Large messages can add a megabyte each millisecond, so near the limit it is checked more often. */
const CLOSE_CHECK_MS = 10;
const COLLECT_AT = 0.55;
const TIGHTEN_AT = 0.6;
const URGENT_AT = 0.7;
/** After a collection, the process must grow by this part of the limit before another could free anything worthwhile. */
const LEAST_GROWTH = 1 / 32;
/** Collections that are asked for here take at most one part in this many of the time, unless they are urgent. */
const REST_FACTOR = 5;

const collector = lazy((): (() => void) => {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc');
});

export function watchMemory(limit: number, budget: MemoryBudget): void {
  let [lowest, restUntil] = [0, 0];

  /** Returns the time until the next check. */
  function check(): number {
    const began = performance.now();
    // The whole resident size is quicker to read, and is never the smaller of the two.
    const bytes = residentBytes() < limit * COLLECT_AT ? 0 : ownBytes();
    budget.setTight(bytes > limit * TIGHTEN_AT);
    lowest = Math.min(lowest, bytes);
    if (bytes < limit * COLLECT_AT) return CHECK_MS;
    if (bytes >= lowest + limit * LEAST_GROWTH && (began >= restUntil || bytes > limit * URGENT_AT)) {
      collector()();
      lowest = ownBytes();
      restUntil = began + (performance.now() - began) * REST_FACTOR;
    }
    return CLOSE_CHECK_MS;
  }

  const checkAfter = (ms: number): unknown => setTimeout(() => checkAfter(check()), ms).unref();
  checkAfter(CHECK_MS);
}
