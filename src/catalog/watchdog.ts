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
