// Sends results and errors, with the headers that the manual gives them. Every response goes through Fastify's reply.
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { forwardedHeaders } from '../auth/passthrough.js';
import type { GatewayError } from '../base/errors.js';
import { etagOf } from '../call/keys.js';
import { BYPASS } from '../call/layers/cache.js';
import type { ServerConfig } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { problemText, retryAfterSeconds } from '../results/problem.js';
import type { CallResult } from '../results/result.js';
import { onResponseEnd } from './delivery.js';
import type { Representation } from './representations.js';
import { JSON_TYPE } from './request.js';
import { closeIfReaderStops, UnsentResponses } from './unsent.js';

/** With these, a browser neither runs the body nor guesses another type for it. */
const INERT = { 'content-security-policy': "sandbox; default-src 'none'", 'x-content-type-options': 'nosniff' };
const SHOWN_INLINE = /^(image\/(png|jpeg|gif|webp|avif)|audio\/|video\/|text\/plain|application\/json)/i;
/** A socket takes a response of this size at once, whether or not anyone reads it. */
const SMALL_RESPONSE_BYTES = 16_384;

/** A client's own copy would outlive a write or a purge, so it must ask each time. The ETag makes that cheap. */
const REVALIDATED = 'private, no-cache';

const streaming = new WeakSet<Socket>();

/** Whether a response on this connection has begun and has more to come. */
export const isStreamingTo = (socket: Socket): boolean => streaming.has(socket);

/** Sets the headers of a response that no cache may keep. */
export function unstored(reply: FastifyReply, type: string): FastifyReply {
  return reply.headers({ 'content-type': type, 'x-request-id': reply.request.id, 'cache-control': 'no-store' });
}

export function sendProblem(reply: FastifyReply, error: GatewayError, forTool: boolean): FastifyReply {
  const wait = retryAfterSeconds(error);
  unstored(reply.code(error.status), 'application/problem+json').headers(error.facts.headers ?? {});
  if (wait) reply.header('retry-after', String(wait));
  // Fastify would add a charset to the type if the body were a string.
  return reply.send(Buffer.from(problemText(error, reply.request.id, forTool)));
}

const freshFor = (ms: number) => (ms > 0 ? `private, max-age=${Math.floor(ms / 1000)}` : 'no-store');

/** RFC 9110 §13.1.2. */
function matchesETag(condition: string | undefined, etag: string): boolean {
  return condition !== undefined && (condition === '*' || condition.includes(etag));
}

/** Each method returns the reply, which an async handler must return in its turn. */
export class Responder {
  readonly #unsent: UnsentResponses;
  #varies = new WeakMap<ServerConfig, string>();

  constructor(private readonly gateway: Gateway) {
    this.#unsent = new UnsentResponses(gateway.memory, gateway.pipeline.refs);
  }

  /** Sends a call's result. `maxAgeMs` is how long a result that is no cache entry stays fresh. */
  result(reply: FastifyReply, server: string, result: CallResult, form: Representation, maxAgeMs = 0): FastifyReply {
    const { method, id, headers } = reply.request;
    const entry = result.cache?.entry;
    const isPlainJson = form.type === JSON_TYPE && !form.untrusted;
    const varied = reply.getHeader('vary');
    reply
      .header('content-type', form.type)
      .header('x-request-id', id)
      .header('vary', varied ? `${varied}, ${this.#vary(server)}` : this.#vary(server))
      .header('cache-control', entry ? REVALIDATED : freshFor(maxAgeMs))
      .header('cache-status', result.cache?.status ?? BYPASS);
    if (form.omitted) reply.header('omitted-content', form.omitted);
    if (result.replayed) reply.header('idempotency-replayed', 'true');
    if (!isPlainJson) reply.headers(INERT);
    if (form.untrusted && !SHOWN_INLINE.test(form.type)) reply.header('content-disposition', 'attachment');
    if (entry) {
      const etag = isPlainJson ? entry.etag : etagOf(form.body, form.type);
      reply.header('etag', etag).header('age', String(Math.floor(entry.ageMs / 1000)));
      if ((method === 'GET' || method === 'HEAD') && matchesETag(headers['if-none-match'], etag))
        return reply.code(304).send();
    }
    return this.#send(reply, isPlainJson ? form.body : asBytes(form.body));
  }

  /** Sends JSON text that no cache may keep. */
  json(reply: FastifyReply, text: string | Buffer): FastifyReply {
    return this.#send(unstored(reply, JSON_TYPE), text);
  }

  /** Sends text of any type that no cache may keep. It goes as bytes, or Fastify would add a charset to the type. */
  whole(reply: FastifyReply, type: string, text: string): FastifyReply {
    return this.#send(unstored(reply, type), asBytes(text));
  }

  /** Sends a body that follows in pieces. If the stream fails after its first piece, the connection is broken. */
  stream(reply: FastifyReply, type: string, body: Readable): FastifyReply {
    const { socket } = reply.request.raw;
    closeIfReaderStops(reply);
    streaming.add(socket);
    onResponseEnd(reply, () => streaming.delete(socket));
    return unstored(reply, type).header('x-accel-buffering', 'no').send(body);
  }

  #send(reply: FastifyReply, body: string | Buffer): FastifyReply {
    return reply.send(body.length > SMALL_RESPONSE_BYTES ? this.#unsent.hold(reply, asBytes(body)) : body);
  }

  /** The request headers on which a server's results depend. */
  #vary(server: string): string {
    const { upstreams, callers } = this.gateway;
    const config = upstreams.get(server)?.config;
    let vary = config && this.#varies.get(config);
    if (vary === undefined) {
      const names = (config ? forwardedHeaders(config) : []).map((name) =>
        name.replace(/\b[a-z]/g, (first) => first.toUpperCase()),
      );
      vary = ['Accept', ...names].join(', ');
      if (config) this.#varies.set(config, vary);
    }
    return callers.settings ? `${vary}${vary.includes(' Authorization') ? '' : ', Authorization'}, X-API-Key` : vary;
  }
}

const asBytes = (body: string | Buffer): Buffer => (typeof body === 'string' ? Buffer.from(body) : body);
