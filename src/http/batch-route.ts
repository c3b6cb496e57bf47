import type { IncomingMessage } from 'node:http';
import { PassThrough } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { FastifyInstance } from 'fastify';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';
import { Batch } from '../batch/batch.js';
import type { Gateway } from '../gateway.js';
import { cancelOnHangUp, onResponseEnd } from './delivery.js';
import { namedSchema, responseOf, STRING } from './own-document.js';
import { directivesOf, idempotencyKeyOf, requireMediaType, traceOf } from './request.js';
import type { Responder } from './responder.js';
import { type Handler, ownRoute } from './route.js';
import { STALL_MS } from './slow-readers.js';
import { spooled } from './spool.js';

const ROWS_TYPE = /^application\/(x-)?(json|ndjson|jsonl|json-?lines)\s*(;|$)/i;
const PAUSE_MS = 1000;

const ROW = {
  type: 'object',
  required: ['tool'],
  additionalProperties: false,
  properties: { id: {}, server: STRING, tool: STRING, arguments: { type: 'object', additionalProperties: true } },
};

/**
 * nginx stops sending a body once the response has begun. A sender that gave the length has the whole body at hand, so
 * the response waits for it. The wait ends if the sender pauses, because it may itself be waiting for results.
 */
async function waitForUpload(request: IncomingMessage): Promise<void> {
  if (request.headers['content-length'] === undefined) return;
  const { socket } = request;
  const ended = finished(request);
  for (let seen = -1; socket.bytesRead > seen || request.readableLength > 0; ) {
    seen = socket.bytesRead;
    if (await settlesWithin(ended, PAUSE_MS)) return;
  }
}

export function batchRoute(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { limits, pipeline, soleServer } = gateway;
  const tooLarge = () =>
    new GatewayError('too-large', `The batch is larger than ${formatSize(limits.batchSize)} (limits.batchSize).`);

  const handler: Handler<object> = async (request, reply) => {
    const { id, headers, raw } = request;
    requireMediaType(headers, ROWS_TYPE, 'application/x-ndjson');
    if (Number(headers['content-length']) > limits.batchSize) throw tooLarge();
    gateway.assertOpen();
    const idempotencyKey = idempotencyKeyOf(request);
    const cancellation = cancelOnHangUp(reply);
    const plan = {
      id,
      headers,
      soleServer,
      idempotencyKey,
      cancellation,
      directives: directivesOf(headers),
      trace: traceOf(headers),
    };

    let known = { callers: gateway.callers, caller: request.caller };
    const authenticate = async () => {
      const { callers } = gateway;
      if (callers !== known.callers) known = { callers, caller: await callers.authenticate(headers) };
      return known.caller;
    };

    const rows = spooled(raw, limits.batchSize, tooLarge);
    // A shutdown waits for the batch until its last line has been sent.
    pipeline.refs.retain();
    onResponseEnd(reply, () => pipeline.refs.release());
    await waitForUpload(raw);

    const output = new PassThrough();
    // A client may wait for the headers before it sends its first row.
    reply.raw.once('pipe', () => reply.raw.flushHeaders());
    // Silence is in order while rows are slow or the client is still sending.
    reply.raw.setTimeout(STALL_MS, () => raw.complete && reply.raw.writableLength > 0 && reply.raw.destroy());
    responder.stream(reply, 'application/x-ndjson', output);
    await new Batch(gateway, plan, authenticate, output).run(rows);
    // Ending the response may close the socket, which a client that is still sending would see as a reset.
    await finished(raw).catch(ignore);
    output.end();
    return reply;
  };

  app.register(async (scope) => {
    // The body is left on the socket, to be read as a stream.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, done) => done(null));
    const rows = { type: 'array', items: namedSchema(scope, 'Row', ROW) };
    const lines = 'A line {index, id?, status, body} for each row, then {summary}.';
    ownRoute(scope, '/-/batch', {
      POST: {
        operationId: 'batch',
        summary: 'Run many calls',
        body: { content: { 'application/json': { schema: rows }, 'application/x-ndjson': { schema: STRING } } },
        response: { 200: responseOf(lines, STRING, 'application/x-ndjson') },
        handler,
      },
    });
  });
}
