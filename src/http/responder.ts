import type { ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { FastifyReply } from 'fastify';
import { forwardedHeaders } from '../auth/passthrough.js';
import type { GatewayError } from '../base/errors.js';
import { etagOf } from '../call/keys.js';
import { BYPASS } from '../call/layers/cache.js';
import type { ServerConfig } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { problemText, retryAfterSeconds } from '../results/problem.js';
import type { CallResult } from '../results/result.js';
import { JSON_TYPE, type Representation } from './representations.js';
import { SlowReaders } from './slow-readers.js';

/** Names and values in turn, which is the form that Node writes quickest. */
type HeaderList = string[];

const INERT = ['content-security-policy', "sandbox; default-src 'none'", 'x-content-type-options', 'nosniff'];
const SHOWN_INLINE = /^(image\/(png|jpeg|gif|webp|avif)|audio\/|video\/|text\/plain|application\/json)/i;

/** The headers of a response that no cache may keep. */
export function unstored({ request }: FastifyReply, type: string, more: Record<string, string> = {}): HeaderList {
  return [
    'content-type',
    type,
    'x-request-id',
    request.id,
    'cache-control',
    'no-store',
    ...Object.entries(more).flat(),
  ];
}

/** RFC 9110 §13.1.2. */
function matchesETag(condition: string | undefined, etag: string): boolean {
  return condition !== undefined && (condition === '*' || condition.includes(etag));
}

/** Writes answers and errors, with the headers that the contract gives them. */
export class Responder {
  readonly slowReaders: SlowReaders;
  #varies = new WeakMap<ServerConfig, string>();
  #outbox: { response: ServerResponse; bytes: string | Buffer | undefined }[] = [];

  constructor(private readonly gateway: Gateway) {
    this.slowReaders = new SlowReaders(gateway.limits.unsentSize);
  }

  answer(
    reply: FastifyReply,
    server: string,
    { cache, replayed }: CallResult,
    form: Representation,
    maxAgeMs = 0,
  ): void {
    const { method, id, headers: asked } = reply.request;
    const entry = cache?.entry;
    const freshMs = entry?.ttlMs ?? maxAgeMs;
    const isPlain = form.type === JSON_TYPE && !form.raw;
    const control = entry || freshMs ? `private, max-age=${Math.floor(freshMs / 1000)}` : 'no-store';
    const headers = ['content-type', form.type, 'x-request-id', id, 'vary', this.#vary(server)];
    headers.push('cache-control', control, 'cache-status', cache?.status ?? BYPASS);
    if (form.omitted) headers.push('omitted-content', form.omitted);
    if (replayed) headers.push('idempotency-replayed', 'true');
    if (!isPlain) headers.push(...INERT);
    if (form.raw && !SHOWN_INLINE.test(form.type)) headers.push('content-disposition', 'attachment');
    if (entry) {
      const etag = isPlain ? entry.etag : etagOf(form.body, form.type);
      headers.push('etag', etag, 'age', String(Math.floor(entry.ageMs / 1000)));
      if (method !== 'POST' && matchesETag(asked['if-none-match'], etag)) return this.send(reply, 304, headers);
    }
    this.send(reply, 200, headers, form.body);
  }

  problem(reply: FastifyReply, error: GatewayError, forTool: boolean): void {
    const { id } = reply.request;
    const wait = retryAfterSeconds(error);
    const headers = { ...error.facts.headers, ...(wait && { 'retry-after': String(wait) }) };
    this.send(
      reply,
      error.status,
      unstored(reply, 'application/problem+json', headers),
      problemText(error, id, forTool),
    );
    // A client that sent something wrong may not stay for the end of the turn.
    this.#flush();
  }

  /** Starts a response whose body follows in pieces. */
  stream(reply: FastifyReply, type: string): ServerResponse {
    return this.#open(reply, 200, unstored(reply, type, { 'x-accel-buffering': 'no' }));
  }

  /**
   * The body is ready, so Fastify's serialising has nothing to add. The responses of one turn of the event loop leave
   * together: waking a reader on the same machine for each of them can cost a third of a call.
   */
  send(reply: FastifyReply, status: number, headers: HeaderList, body?: string | Buffer): void {
    // Measuring a long string costs as much as encoding it.
    const bytes = typeof body === 'string' && body.length > 16_384 ? Buffer.from(body) : body;
    if (bytes !== undefined) headers.push('content-length', String(Buffer.byteLength(bytes)));
    this.slowReaders.watch(reply.raw, bytes?.length ?? 0);
    if (this.#outbox.push({ response: this.#open(reply, status, headers), bytes }) === 1) setImmediate(this.#flush);
  }

  /** Resolves when the answers of the calls that have ended are with their readers. */
  async written(): Promise<void> {
    await nextTurn();
    this.#flush();
    await this.slowReaders.refs.idle();
  }

  #flush = (): void => {
    for (const { response, bytes } of this.#outbox.splice(0)) response.end(bytes);
  };

  /** Takes the response over from Fastify, keeping what the CORS plugin has set on it. */
  #open(reply: FastifyReply, status: number, headers: HeaderList): ServerResponse {
    if (this.gateway.config.listen.corsAllowOrigins.length > 0) {
      for (const [name, value] of Object.entries(reply.getHeaders())) {
        if (name === 'vary' || name.startsWith('access-control-')) headers.unshift(name, String(value));
      }
    }
    return reply.hijack().raw.writeHead(status, headers);
  }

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
