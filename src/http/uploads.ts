// Request bodies. A large one is spooled as it arrives, and is read into memory only when it is whole and the budget has
// room for it. So an upload that is slow or has stalled keeps no other request waiting.
import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { Cancellation } from '../async/cancellation.js';
import { pace } from '../async/pacing.js';
import { GatewayError } from '../base/errors.js';
import { formatDuration, formatSize } from '../base/units.js';
import type { Gateway } from '../gateway.js';
import { type MemoryBudget, SMALL_REQUEST_BYTES } from '../memory/budget.js';
import { Spool } from '../memory/spool.js';
import { cancelOnHangUp, onResponseEnd } from './delivery.js';
import { endOfTurn } from './turns.js';

export function bodyTooLarge(maxBytes: number): GatewayError {
  const detail = `The body is larger than ${formatSize(maxBytes)} (limits.requestSize).`;
  return new GatewayError('too-large', detail, { headers: { connection: 'close' } });
}

/** Closes the connection once a body has not grown for `timeoutMs`, unless `mayPause` says that this is in order. */
export function closeIfUploadStalls(request: IncomingMessage, timeoutMs: number, mayPause = () => false): void {
  const { socket } = request;
  const CHECKS = 4;
  let [seen, idleChecks] = [socket.bytesRead, 0];
  const timer = setInterval(() => {
    if (request.complete !== false || socket.destroyed) return clearInterval(timer);
    // If bytes wait to be read, it is the gateway that has paused.
    const isIdle = socket.bytesRead === seen && request.readableLength === 0 && !mayPause();
    [seen, idleChecks] = [socket.bytesRead, isIdle ? idleChecks + 1 : 0];
    if (idleChecks < CHECKS) return;
    const detail = `The upload sent nothing for ${formatDuration(timeoutMs)} (limits.uploadTimeout).`;
    request.destroy(new GatewayError('cancelled', detail));
  }, timeoutMs / CHECKS).unref();
  request.once('close', () => clearInterval(timer));
}

interface Upload {
  memory: MemoryBudget;
  cancellation: Cancellation;
  /** Throws if the body has grown past its limit. It is given each chunk, and the length so far. */
  check(length: number, chunk: Buffer): void;
}

/** Copies a body into a spool as fast as it comes, and returns its length. */
export async function spoolUpload(body: Readable, spool: Spool, upload: Upload): Promise<number> {
  const { memory, cancellation, check } = upload;
  let length = 0;
  try {
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      length += chunk.length;
      check(length, chunk);
      spool.write(chunk);
      if (length > SMALL_REQUEST_BYTES) await pace(chunk.length);
      await spool.flushed();
      if (memory.isCongested) await memory.uncongested(cancellation);
    }
    spool.end();
    return length;
  } finally {
    // After a failure the rest is read and dropped, so that the client gets as far as reading why.
    body.resume();
  }
}

async function admitLargeBody({ memory, limits }: Gateway, body: Readable, reply: FastifyReply): Promise<Spool> {
  const cancellation = cancelOnHangUp(reply);
  const spool = new Spool(memory);
  onResponseEnd(reply, () => spool.destroy());
  const check = (length: number) => {
    if (length > limits.requestSize) throw bodyTooLarge(limits.requestSize);
  };
  const length = await spoolUpload(body, spool, { memory, cancellation, check });
  if (length > SMALL_REQUEST_BYTES) {
    const reservation = await memory.reserve(length, cancellation);
    reply.request.reservation = reservation;
    onResponseEnd(reply, () => reservation.release());
  }
  // Fastify checks this against Content-Length if a host's hook has decoded the body.
  return Object.assign(spool, { receivedEncodedLength: Reflect.get(body, 'receivedEncodedLength') });
}

export function readBodies(app: FastifyInstance, gateway: Gateway): void {
  const { requestSize, uploadTimeout } = gateway.limits;
  if (!app.hasRequestDecorator('reservation')) app.decorateRequest('reservation');
  app.addHook('onRoute', (route) => {
    route.bodyLimit = requestSize;
  });

  // Bodies stay bytes, because JSON.parse would round long numbers. Fastify caches its choice of parser only for a type
  // that is named, so the usual type is named beside the wildcard.
  app.removeAllContentTypeParsers();
  for (const type of ['application/json', '*'])
    app.addContentTypeParser(type, { parseAs: 'buffer' }, (_, body, done) => done(null, body));

  // Nearly every body arrives in the same turn of the event loop as its headers, and those need no timer.
  const begunThisTurn: IncomingMessage[] = [];
  const watchUnfinished = () => {
    for (const request of begunThisTurn.splice(0))
      if (request.complete === false) closeIfUploadStalls(request, uploadTimeout);
  };

  app.addHook('preParsing', (request, reply, body, done) => {
    const { 'content-length': declared, 'transfer-encoding': chunked } = request.headers;
    if (declared === undefined && chunked === undefined) return done();
    const isSmall = Number(declared) <= Math.min(SMALL_REQUEST_BYTES, requestSize);
    if (!isSmall && request.routeOptions.config.streamsBody) return done();
    if (Number(declared) > requestSize) return done(bodyTooLarge(requestSize));
    if (begunThisTurn.push(request.raw) === 1) endOfTurn().then(watchUnfinished);
    if (isSmall) return done();
    admitLargeBody(gateway, body, reply).then((spool) => done(null, spool), done);
  });
}
