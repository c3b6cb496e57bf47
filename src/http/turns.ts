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

const LONGEST_WAIT_FOR_CONNECTIONS_MS = 750;
const RESPONSES_PER_TURN = 256;

let turn: Promise<void> | undefined;

function endTurn(resolve: () => void, waitingSince?: number): void {
  if (isAccepting()) {
    const now = performance.now();
    const since = waitingSince ?? now;
    if (now - since < LONGEST_WAIT_FOR_CONNECTIONS_MS) return void setImmediate(endTurn, resolve, since);
  }
  turn = undefined;
  resolve();
}

/** Resolves when all that has arrived has been read. */
export function endOfTurn(): Promise<void> {
  turn ??= new Promise((resolve) => setImmediate(endTurn, resolve));
  return turn;
}

const held: (() => void)[] = [];

function releaseSome(): void {
  const leaving = held.splice(0, RESPONSES_PER_TURN);
  if (held.length > 0) setImmediate(releaseSome);
  for (const send of leaving) send();
}

export const sendAtEndOfTurn: onSendHookHandler = (_request, { statusCode }, _payload, done) => {
  // A client that has sent something wrong may not stay until the end of the turn.
  if (statusCode >= 400 && statusCode < 429) done();
  else if (held.push(done) === 1) setImmediate(releaseSome);
};
