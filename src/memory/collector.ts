// V8 paces its garbage collection by the heap's limit, and knows nothing of `limits.memory`. So when the process comes
// near that limit, a collection is asked for. Only the command does this, because a library must leave its host's V8 alone.
import { readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { lazy } from '../base/lazy.js';

const CHECK_MS = 50;
const NEAR_LIMIT = 0.7;
/** After a collection, the process must grow by this part of the limit before another could free anything worthwhile. */
const LEAST_GROWTH = 1 / 32;
/** Collections that are asked for here take at most one part in this many of the time. */
const REST_FACTOR = 5;

const collector = lazy((): (() => void) => {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc');
});

/** Resident memory, less mapped files where the system tells them apart. */
function ownBytes(): number {
  try {
    return Number(/RssAnon:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'latin1'))?.[1]) * 1024;
  } catch {
    return process.memoryUsage.rss();
  }
}

export function collectGarbageNear(limit: number): void {
  let [lowest, restUntil] = [0, 0];
  setInterval(() => {
    const began = performance.now();
    if (began < restUntil || process.memoryUsage.rss() < limit * NEAR_LIMIT) return;
    const bytes = ownBytes();
    lowest = Math.min(lowest, bytes);
    if (bytes < Math.max(limit * NEAR_LIMIT, lowest + limit * LEAST_GROWTH)) return;
    collector()();
    lowest = ownBytes();
    restUntil = began + (performance.now() - began) * REST_FACTOR;
  }, CHECK_MS).unref();
}
