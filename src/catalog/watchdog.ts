import { createContext, Script } from 'node:vm';
import { lazy } from '../base/lazy.js';

const watchdog = lazy(() => ({ context: createContext({}), script: new Script('work()') }));

/** Runs synchronous work, and stops it when its time is up. */
export function withinTime<Result>(ms: number, work: () => Result): Result | 'timeout' {
  const { context, script } = watchdog();
  context.work = work;
  try {
    return script.runInContext(context, { timeout: Math.ceil(ms) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return 'timeout';
    throw error;
  } finally {
    context.work = undefined;
  }
}

const OPTIONAL = { ms: 400, overruns: 2, perMs: 60_000 };
let overruns: number[] = [];

/** For work that can be done without. After a few overruns it is skipped for a while, so that they cannot add up. */
export function ifQuick<Result>(work: () => Result): Result | undefined {
  overruns = overruns.filter((at) => performance.now() - at < OPTIONAL.perMs);
  if (overruns.length >= OPTIONAL.overruns) return undefined;
  const done = withinTime(OPTIONAL.ms, () => ({ result: work() }));
  if (done !== 'timeout') return done.result;
  overruns.push(performance.now());
  return undefined;
}
