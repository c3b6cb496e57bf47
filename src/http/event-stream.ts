import type { FastifyReply } from 'fastify';
import { GatewayError } from '../base/errors.js';
import type { Call } from '../call/call.js';
import type { CallScope } from '../call/scope.js';
import type { Gateway } from '../gateway.js';
import { oneLine, oneLineBytes } from '../json/json.js';
import { Spool } from '../memory/spool.js';
import { problemText } from '../results/problem.js';
import type { Responder } from './responder.js';
import { PAGE_TYPE, pageDocument } from './rows-route.js';

export const EVENTS_TYPE = 'text/event-stream';

/** This is well under the idle limit of common proxies. */
const KEEP_ALIVE_MS = 10_000;
/** The headers wait this long for a first event, so that a quick call needs only one write. */
const OPEN_MS = 50;

const eventHead = (name: string) => `event: ${name}\ndata: `;
const event = (name: string, json: string) => `${eventHead(name)}${oneLine(json)}\n\n`;

/** Runs a prepared call, and responds with `progress` events and then one `result` or `error`, to which it resolves. */
export async function streamCall(
  { pipeline, memory }: Gateway,
  responder: Responder,
  scope: CallScope,
  call: Call,
  reply: FastifyReply,
): Promise<GatewayError | undefined> {
  const events = new Spool(memory);
  responder.stream(reply, EVENTS_TYPE, events);
  // Only the last event matters, so a reader that is behind misses the others.
  const offer = (text: string) => !events.writableNeedDrain && events.write(text);
  let timer = setTimeout(() => {
    offer(': open\n\n');
    timer = setInterval(offer, KEEP_ALIVE_MS, ': keep-alive\n\n');
  }, OPEN_MS);
  try {
    const onProgress = (progress: object) => offer(event('progress', JSON.stringify(progress)));
    const result = await pipeline.run(scope, { ...call, onProgress });
    const { omitted, cache } = result;
    const body = call.request.headers.accept?.includes(PAGE_TYPE) ? pageDocument(call, result) : result.body;
    // The headers have gone, so comments say what they would have said.
    if (cache && cache.result !== 'bypass') events.write(`: cache-status ${cache.status}\n`);
    if (cache?.entry) events.write(`: age ${Math.floor(cache.entry.ageMs / 1000)}\n`);
    if (omitted) events.write(`: omitted-content ${omitted}\n`);
    // A large body is bytes, and making text of it would copy it twice.
    const pieces =
      typeof body === 'string' ? [event('result', body)] : [eventHead('result'), oneLineBytes(body), '\n\n'];
    for (const piece of pieces) events.write(piece);
    return undefined;
  } catch (caught) {
    const error = GatewayError.from(caught);
    events.write(event('error', problemText(error, call.request.id)));
    return error;
  } finally {
    clearTimeout(timer);
    events.end();
  }
}
