// Decides in which turn of the event loop a call's response leaves.
//
// The responses of one turn leave together, because waking a reader on the same machine once for each of them can cost a
// third of a call. But each response brings its client's next request, so the number that leave sets the length of the
// next turn. While new connections are arriving, turns must be very short (see async/pacing.ts).
import type { onSendHookHandler } from 'fastify';
import { isAccepting } from '../async/pacing.js';

const RESPONSES_PER_TURN = 256;
const RESPONSES_PER_TURN_WHILE_ACCEPTING = 2;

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
