// Decides in which turn of the event loop a call starts, and in which its response leaves.
//
// The calls of one turn start together, once all of its requests have been read. Each step of the pipeline then runs for
// all of them in a row while its code is in the processor's caches, which saves about a seventh of a small call.
//
// The responses of one turn leave together, because waking a reader on the same machine once for each of them can cost a
// third of a call. But each response brings its client's next request, so the number that leave sets the length of the
// next turn. While new connections are arriving, turns must be very short (see async/pacing.ts).
import type { onSendHookHandler } from 'fastify';
import { isAccepting } from '../async/pacing.js';

const RESPONSES_PER_TURN = 256;
const RESPONSES_PER_TURN_WHILE_ACCEPTING = 2;

let turn: Promise<void> | undefined;

/** Resolves when all that has arrived in this turn has been read. */
export function endOfTurn(): Promise<void> {
  turn ??= new Promise((resolve) =>
    setImmediate(() => {
      turn = undefined;
      resolve();
    }),
  );
  return turn;
}

const held: (() => void)[] = [];

function releaseSome(): void {
  const leaving = held.splice(0, isAccepting() ? RESPONSES_PER_TURN_WHILE_ACCEPTING : RESPONSES_PER_TURN);
  if (held.length > 0) setImmediate(releaseSome);
  for (const send of leaving) send();
}

export const sendAtEndOfTurn: onSendHookHandler = (_request, { statusCode }, _payload, done) => {
  // A client that has sent something wrong may not stay until the end of the turn.
  if (statusCode >= 400 && statusCode < 429) done();
  else if (held.push(done) === 1) setImmediate(releaseSome);
};
