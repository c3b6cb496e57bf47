import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import type { GatewayError } from '../base/errors.js';
import type { CallRequest } from '../call/call.js';
import type { Pipeline } from '../call/pipeline.js';
import { oneLine } from '../json/json.js';
import { problemText } from '../results/problem.js';
import type { Responder } from './responder.js';

/** Well under the idle limit of common proxies. */
const KEEP_ALIVE_MS = 10_000;
/** A call that ends sooner is answered in one write. */
const OPEN_MS = 50;

const event = (name: string, json: string) => `event: ${name}\ndata: ${oneLine(json)}\n\n`;

/** Answers with `progress` events and then one `result` or `error`. What is refused before it runs keeps its status. */
export async function streamCall(
  pipeline: Pipeline,
  responder: Responder,
  call: CallRequest,
  reply: FastifyReply,
): Promise<void> {
  let stream: ServerResponse | undefined;
  let timer: NodeJS.Timeout | undefined;
  // Only the last event matters, so a reader that is behind misses the others.
  const offer = (text: string) => stream?.writableNeedDrain === false && !stream.writableEnded && stream.write(text);
  const onAdmitted = () => {
    stream = responder.stream(reply, 'text/event-stream');
    timer = setTimeout(() => {
      offer(': open\n\n');
      timer = setInterval(offer, KEEP_ALIVE_MS, ': keep-alive\n\n');
    }, OPEN_MS);
    return undefined;
  };
  const last = await pipeline
    .call({ ...call, onAdmitted, onProgress: (progress) => offer(event('progress', JSON.stringify(progress))) })
    .then(
      ({ body, omitted }) => (omitted ? `: omitted-content ${omitted}\n` : '') + event('result', body.toString()),
      (error: GatewayError) =>
        stream ? event('error', problemText(error, call.id)) : responder.problem(reply, error, true),
    );
  clearTimeout(timer);
  if (!stream || !last) return;
  responder.slowReaders.watch(stream, last.length);
  stream.end(last);
}
