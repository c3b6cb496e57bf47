// Decides in which turn of the event loop a call's response leaves.
//
// The responses of one turn leave together, because waking a reader on the same machine once for each of them can cost a
// third of a call. But each response brings its client's next request, so the number that leave sets the length of the
// next turn. Node accepts only one new connection in each turn, and so turns are kept very short while connections are
// arriving. Otherwise a health probe would wait for seconds behind a crowd of new connections.
import type { onSendHookHandler } from 'fastify';

const RESPONSES_PER_TURN = 256;
const RESPONSES_PER_TURN_WHILE_ACCEPTING = 2;

const held: (() => void)[] = [];
let isAccepting = false;

function releaseSome(): void {
  const leaving = held.splice(0, isAccepting ? RESPONSES_PER_TURN_WHILE_ACCEPTING : RESPONSES_PER_TURN);
  isAccepting = false;
  if (held.length > 0) setImmediate(releaseSome);
  for (const send of leaving) send();
}

export function noteNewConnection(): void {
  isAccepting = true;
}

export const sendAtEndOfTurn: onSendHookHandler = (_request, { statusCode }, _payload, done) => {
  // A client that has sent something wrong may not stay until the end of the turn.
  if (statusCode >= 400 && statusCode < 429) done();
  else if (held.push(done) === 1) setImmediate(releaseSome);
};
