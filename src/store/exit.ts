// Node cannot exit while LMDB has a transaction in flight. It waits for its worker threads, and LMDB's thread waits for
// a callback that will never run, or for a lock that a stopped process holds. Such a process ignores SIGTERM, and may
// keep every other gateway from writing. So we exit between transactions, and failing that by a signal, which LMDB
// survives as it does a power cut.
import { writeSync } from 'node:fs';
import { inspect } from 'node:util';
import { ignore, settlesWithin } from '../async/promises.js';

const LAST_COMMIT_MS = 1000;

const inFlight = new Set<Promise<unknown>>();
let isExiting = false;
/** Node prints an uncaught exception only after the `exit` listeners have run. */
let uncaught = '';

function noteUncaught(error: unknown): void {
  if (process.listenerCount('uncaughtException') === 0) uncaught = `${inspect(error)}\n`;
}

function killSelf(): void {
  try {
    writeSync(2, `${uncaught}mcp-rest: The state folder is being written, so the process ends by SIGKILL.\n`);
  } finally {
    process.kill(process.pid, 'SIGKILL');
    // The first process of a container cannot send itself SIGKILL.
    process.abort();
  }
}

/** Begins a transaction, unless the process is about to exit. */
export function beginUnlessExiting<Value>(begin: () => Promise<Value>): Promise<Value> {
  if (isExiting) return new Promise(ignore);
  const commit = begin();
  // The listener is added each time, so that it comes after those that end the children and write the log.
  if (inFlight.size === 0) process.on('exit', killSelf).on('uncaughtExceptionMonitor', noteUncaught);
  inFlight.add(commit);
  const ended = () => {
    inFlight.delete(commit);
    if (inFlight.size === 0) process.off('exit', killSelf).off('uncaughtExceptionMonitor', noteUncaught);
  };
  commit.then(ended, ended);
  return commit;
}

/** Use this in place of `process.exit`. */
export async function exit(code: number): Promise<never> {
  isExiting = true;
  if (inFlight.size > 0) await settlesWithin(Promise.allSettled(inFlight), LAST_COMMIT_MS);
  process.exit(code);
}
