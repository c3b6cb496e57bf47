import type { FastifyReply } from 'fastify';
import { GatewayError } from '../base/errors.js';
import type { Call } from '../call/call.js';
import type { CallScope } from '../call/scope.js';
import type { Gateway } from '../gateway.js';
import { oneLine, oneLineBytes } from '../json/json.js';
import { Spool } from '../memory/spool.js';
import { problemText } from '../results/problem.js';
import type { CallResult } from '../results/result.js';
import type { Responder } from './responder.js';
import { PAGE_TYPE, pageDocument } from './rows-route.js';

export const EVENTS_TYPE = 'text/event-stream';

/** This is well under the idle limit of common proxies. */
const KEEP_ALIVE_MS = 10_000;
/** The headers wait this long for a first event. */
const OPEN_MS = 50;

const eventHead = (name: string) => `event: ${name}\ndata: `;
const event = (name: string, json: string) => `${eventHead(name)}${oneLine(json)}\n\n`;

/** A large body is bytes, and stays a piece of its own, because making text of it would copy it twice. */
function resultEvent(call: Call, result: CallResult): (string | Buffer)[] {
  const { omitted, cache } = result;
  const body = call.request.headers.accept?.includes(PAGE_TYPE) ? pageDocument(call, result) : result.body;
  // The headers may have gone, so comments say what they would have said.
  let comments = '';
  if (cache && cache.result !== 'bypass') comments += `: cache-status ${cache.status}\n`;
  if (cache?.entry) comments += `: age ${Math.floor(cache.entry.ageMs / 1000)}\n`;
  if (omitted) comments += `: omitted-content ${omitted}\n`;
  if (typeof body === 'string') return [comments + event('result', body)];
  return [comments + eventHead('result'), oneLineBytes(body), '\n\n'];
}

/**
 * Runs a prepared call, and responds with `progress` events and then one `result` or `error`. It resolves to the error if it
 * sent one.
 */
export async function streamCall(
  { pipeline, memory }: Gateway,
  responder: Responder,
  scope: CallScope,
  call: Call,
  reply: FastifyReply,
): Promise<GatewayError | undefined> {
  let stream: Spool | undefined;
  let ending: (string | Buffer)[] | undefined;
  const opened = (): Spool => {
    if (stream) return stream;
    stream = new Spool(memory);
    responder.stream(reply, EVENTS_TYPE, stream);
    return stream;
  };
  // Only the last event matters, so a reader that is behind misses the others.
  const offer = (text: string) => !ending && !opened().writableNeedDrain && opened().write(text);
  let timer = setTimeout(() => {
    offer(': open\n\n');
    timer = setInterval(offer, KEEP_ALIVE_MS, ': keep-alive\n\n');
  }, OPEN_MS);
  let error: GatewayError | undefined;
  try {
    const onProgress = (progress: object) => offer(event('progress', JSON.stringify(progress)));
    ending = resultEvent(call, await pipeline.run(scope, { ...call, onProgress }));
  } catch (caught) {
    error = GatewayError.from(caught);
    ending = [event('error', problemText(error, call.request.id))];
  }
  clearTimeout(timer);
  // A stream costs as much as the rest of a small call, so a quick call's one event is sent as a plain body.
  if (!stream && ending.length === 1) responder.whole(reply, EVENTS_TYPE, ending[0] as string);
  else {
    for (const piece of ending) opened().write(piece);
    opened().end();
  }
  return error;
}
