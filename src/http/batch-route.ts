import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import type { FastifyInstance } from 'fastify';
import type { Cancellation } from '../async/cancellation.js';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';
import { Batch } from '../batch/batch.js';
import { directivesOf, traceOf } from '../call/headers.js';
import type { Gateway } from '../gateway.js';
import { Spool } from '../memory/spool.js';
import { cancelOnHangUp, onResponseEnd } from './delivery.js';
import { namedSchema, responseOf, STRING } from './own-document.js';
import { idempotencyKeyOf, requireMediaType } from './request.js';
import type { Responder } from './responder.js';
import { type Handler, ownRoute } from './route.js';
import { closeIfUploadStalls, spoolUpload } from './uploads.js';

const ROWS_TYPE = /^application\/(x-)?(json|ndjson|jsonl|json-?lines)\s*(;|$)/i;
const PAUSE_MS = 1000;
const ROWS_IN_MEMORY_BYTES = 2 ** 20;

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
  const { limits, memory, pipeline, soleServer } = gateway;
  const tooLarge = () =>
    new GatewayError('too-large', `The batch is larger than ${formatSize(limits.batchSize)} (limits.batchSize).`);

  /** Most clients read nothing until they have sent everything, so holding back their upload would deadlock. */
  function receiveRows(request: IncomingMessage, rows: Spool, cancellation: Cancellation): void {
    let isBetweenRows = true;
    // A chunked body may be fed by a slow producer, so it may pause for as long as it likes after a whole line.
    const mayPause = () => isBetweenRows && request.headers['content-length'] === undefined;
    closeIfUploadStalls(request, limits.uploadTimeout, mayPause);
    const check = (length: number, chunk: Buffer) => {
      if (length > limits.batchSize) throw tooLarge();
      isBetweenRows = chunk.at(-1) === 0x0a;
    };
    // The batch meets any error when it reads that far.
    rows.on('error', ignore);
    spoolUpload(request, rows, { memory, cancellation, check }).catch((error) => rows.end(error));
  }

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
      from: request.ip,
    };

    let known = { callers: gateway.callers, caller: request.caller };
    const authenticate = async () => {
      const { callers } = gateway;
      if (callers !== known.callers) known = { callers, caller: await callers.authenticate(headers) };
      return known.caller;
    };

    const rows = new Spool(memory, ROWS_IN_MEMORY_BYTES);
    const output = new Spool(memory);
    // A shutdown waits for the batch until its last line has been sent.
    pipeline.refs.retain();
    onResponseEnd(reply, () => {
      rows.destroy(cancellation.reason);
      pipeline.refs.release();
    });
    receiveRows(raw, rows, cancellation);
    await waitForUpload(raw);

    // A client may wait for the headers before it sends its first row.
    reply.raw.once('pipe', () => reply.raw.flushHeaders());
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
    const POST = {
      operationId: 'batch',
      summary: 'Run many calls',
      body: { content: { 'application/json': { schema: rows }, 'application/x-ndjson': { schema: STRING } } },
      response: { 200: responseOf(lines, STRING, 'application/x-ndjson') },
      handler,
    };
    ownRoute(scope, '/-/batch', { POST }, { streamsBody: true });
  });
}
