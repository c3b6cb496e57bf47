// Decides in which turn of the event loop a call starts, and in which its response leaves.
//
// The calls of one turn start together, once all of its requests have been read. Each step of the pipeline then runs for
// all of them in a row while its code is in the processor's caches, which saves about a seventh of a small call.
//
// Node accepts only one new connection in each turn. So while connections are arriving, calls wait, which keeps the turns
// short. Otherwise a health probe behind a crowd of new connections would wait until each of them had been served.
//
// The responses of one turn leave together, because waking a reader on the same machine once for each of them can cost a
// third of a call. But each response brings its client's next request, so the number that leave sets the length of the
// next turn.
import type { onSendHookHandler } from 'fastify';
import { isAccepting } from '../async/pacing.js';
import { type Deferred, deferred } from '../async/promises.js';

const LONGEST_WAIT_FOR_CONNECTIONS_MS = 750;
const RESPONSES_PER_TURN = 256;

/** Calls wait for a promise, because callbacks that run in a row would share one AsyncLocalStorage context. */
let start: Deferred<void> | undefined;
const responses: (() => void)[] = [];
let isScheduled = false;
let waitingSince: number | undefined;

function schedule(): void {
  if (!isScheduled) setImmediate(startCalls);
  isScheduled = true;
}

function mustWaitForConnections(): boolean {
  if (!isAccepting() || !start) return false;
  waitingSince ??= performance.now();
  return performance.now() - waitingSince < LONGEST_WAIT_FOR_CONNECTIONS_MS;
}

function startCalls(): void {
  // Node runs this tick only when no promise callback is left. By then each cache hit among these calls has its response,
  // and so leaves in this turn too.
  Promise.resolve().then(() => process.nextTick(sendResponses));
  if (mustWaitForConnections()) return;
  waitingSince = undefined;
  start?.resolve();
  start = undefined;
}

function sendResponses(): void {
  const leaving = responses.splice(0, RESPONSES_PER_TURN);
  isScheduled = false;
  if (start || responses.length > 0) schedule();
  for (const send of leaving) send();
}

/** Resolves when all that has arrived has been read. */
export function endOfTurn(): Promise<void> {
  start ??= deferred();
  schedule();
  return start.promise;
}

export const sendAtEndOfTurn: onSendHookHandler = (_request, { statusCode }, _payload, done) => {
  // A client that has sent something wrong may not stay until the end of the turn.
  if (statusCode >= 400 && statusCode < 429) return done();
  responses.push(done);
  schedule();
};
