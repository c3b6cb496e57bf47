import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import type { FastifyInstance } from 'fastify';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';
import { Batch } from '../batch/batch.js';
import type { Gateway } from '../gateway.js';
import { ownRoute } from './context.js';
import { cancelOnHangUp, directivesOf, idempotencyKeyOf, requireMediaType, traceOf } from './request.js';
import type { Responder } from './responder.js';
import { STALL_MS } from './slow-readers.js';
import { spooled } from './spool.js';

const ROWS_TYPE = /^application\/(x-)?(json|ndjson|jsonl|json-?lines)\s*(;|$)/i;
const PAUSE_MS = 1000;

/**
 * nginx stops sending a body once the answer has begun. A sender that gave the length has the whole body at hand, so
 * the answer waits for it. One that pauses may be waiting for answers itself.
 */
async function uploadOf(request: IncomingMessage): Promise<void> {
  if (request.headers['content-length'] === undefined) return;
  const { socket } = request;
  const ended = finished(request);
  for (let seen = -1; socket.bytesRead > seen || request.readableLength > 0; ) {
    seen = socket.bytesRead;
    if (await settlesWithin(ended, PAUSE_MS)) return;
  }
}

export function batchRoute(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { limits, soleServer } = gateway;
  const tooLarge = () =>
    new GatewayError('too-large', `The batch is larger than ${formatSize(limits.batchSize)} (limits.batchSize).`);

  app.register(async (scope) => {
    // The body is left on the socket, to be read as a stream.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, done) => done(null));
    ownRoute(scope, '/-/batch', {
      async POST(request, reply) {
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
        responder.slowReaders.refs.retain();
        await uploadOf(raw);
        const output = responder.stream(reply, 'application/x-ndjson');
        output.flushHeaders();
        // Silence is in order while rows are slow or the client is still sending.
        output.setTimeout(STALL_MS, () => raw.complete && output.writableLength > 0 && output.destroy());
        await new Batch(gateway, plan, authenticate, output).run(rows);
        // StoredOutcome the response may close the socket, which a client that is still sending would see as a reset.
        await finished(raw).catch(ignore);
        await finished(output.end()).catch(ignore);
        responder.slowReaders.refs.release();
      },
    });
  });
}
