// Keeps each turn of the event loop short, however many large messages are passing.
//
// Work on large messages is done in slices, and all of it together gets so many bytes in each turn. Node accepts only one
// new connection in each turn, so while connections are arriving the allowance is far smaller. Otherwise a health probe
// would wait for seconds behind a crowd of new connections.
const BYTES_PER_TURN = 2 ** 21;
const BYTES_PER_TURN_WHILE_ACCEPTING = 2 ** 16;
/** A connection that was accepted this recently suggests that more are waiting. */
const ACCEPTING_TURNS = 2;

const waiting: { bytes: number; resume(): void }[] = [];
/** The bytes that are left in this turn. A slice that is larger leaves a debt, which later turns pay off. */
let credit = BYTES_PER_TURN;
let acceptingTurns = 0;
let isTurnScheduled = false;

export const isAccepting = (): boolean => acceptingTurns > 0;

function scheduleTurn(): void {
  if (!isTurnScheduled) setImmediate(nextTurn);
  isTurnScheduled = true;
}

function nextTurn(): void {
  isTurnScheduled = false;
  acceptingTurns = Math.max(0, acceptingTurns - 1);
  const allowance = isAccepting() ? BYTES_PER_TURN_WHILE_ACCEPTING : BYTES_PER_TURN;
  credit = Math.min(credit, 0) + allowance;
  for (let next = waiting[0]; next && credit > 0; next = waiting[0]) {
    credit -= next.bytes;
    waiting.shift()?.resume();
  }
  if (waiting.length > 0 || credit < BYTES_PER_TURN) scheduleTurn();
}

export function noteNewConnection(): void {
  acceptingTurns = ACCEPTING_TURNS;
  scheduleTurn();
}

/** Asks to work on `bytes` of a large message. It returns a promise only if that work must wait for a later turn. */
export function pace(bytes: number): Promise<void> | undefined {
  scheduleTurn();
  if (waiting.length > 0 || credit < bytes) return new Promise((resume) => waiting.push({ bytes, resume }));
  credit -= bytes;
  return undefined;
}
