import { createContext, Script } from 'node:vm';
import { lazy } from '../base/lazy.js';

const watchdog = lazy(() => ({ context: createContext({}), script: new Script('work()') }));

/** Runs synchronous work, and stops it when its time is up, even within a backtracking pattern. */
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

interface Task {
  allowanceMs: number;
  run(): void;
  overran(): void;
}

/** Starting the watchdog costs more than a whole call, so all the work of one turn of the event loop shares one. */
export class SharedWatchdog {
  #tasks: Task[] = [];

  constructor(private readonly ms: number) {}

  run<Result>(allowanceMs: number, work: () => Result): Promise<Result | 'timeout'> {
    return new Promise((resolve) => {
      const task = { allowanceMs, run: () => resolve(work()), overran: () => resolve('timeout') };
      if (this.#tasks.push(task) === 1) setImmediate(this.#runAll);
    });
  }

  #runAll = (): void => {
    const tasks = this.#tasks;
    const ms = tasks.reduce((sum, { allowanceMs }) => sum + allowanceMs, this.ms);
    let done = 0;
    withinTime(ms, () => {
      for (; done < tasks.length; done++) tasks[done]?.run();
    });
    // Only the first task has had the whole time. A later one that was cut short starts again.
    if (done === 0) tasks[done++]?.overran();
    this.#tasks = tasks.slice(done);
    if (this.#tasks.length > 0) setImmediate(this.#runAll);
  };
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
