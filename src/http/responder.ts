import type { OutgoingHttpHeaders } from 'node:http';
import type { FastifyReply } from 'fastify';
import { forwardedHeaders } from '../auth/passthrough.js';
import { digest } from '../base/digest.js';
import type { GatewayError } from '../base/errors.js';
import { problemText, retryAfterSeconds } from '../base/problem.js';
import type { Answer } from '../call/call.js';
import type { ServerConfig } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { JSON_TYPE, type Representation } from './representations.js';
import { SlowReaders } from './slow-readers.js';

const INERT = { 'content-security-policy': "sandbox; default-src 'none'", 'x-content-type-options': 'nosniff' };
const SHOWN_INLINE = /^(image\/(png|jpeg|gif|webp|avif)|audio\/|video\/|text\/plain|application\/json)/i;

/** RFC 9110 §13.1.2. */
function matchesETag(condition: string | undefined, etag: string): boolean {
  return condition !== undefined && (condition === '*' || condition.includes(etag));
}

/** Writes answers and errors, with the headers that the contract gives them. */
export class Responder {
  readonly slowReaders: SlowReaders;
  #varies = new WeakMap<ServerConfig, string>();

  constructor(private readonly gateway: Gateway) {
    this.slowReaders = new SlowReaders(gateway.limits.unsentSize);
  }

  answer(reply: FastifyReply, server: string, { cache, replayed }: Answer, form: Representation, maxAgeMs = 0): void {
    const { method, id, headers: asked } = reply.request;
    const entry = cache?.entry;
    const freshMs = entry?.ttlMs ?? maxAgeMs;
    const headers: OutgoingHttpHeaders = {
      'content-type': form.type,
      'x-request-id': id,
      'cache-status': cache ? `mcp-rest; ${cache.status}` : 'mcp-rest; fwd=bypass',
      'cache-control': entry || freshMs ? `private, max-age=${Math.floor(freshMs / 1000)}` : 'no-store',
      vary: this.#vary(server),
    };
    if (form.omitted) headers['omitted-content'] = form.omitted;
    if (replayed) headers['idempotency-replayed'] = 'true';
    if (form.type !== JSON_TYPE || form.raw) Object.assign(headers, INERT);
    if (form.raw && !SHOWN_INLINE.test(form.type)) headers['content-disposition'] = 'attachment';
    if (entry) {
      const etag = `"${form.type === JSON_TYPE && !form.raw ? entry.etag : digest(form.body).slice(0, 26)}"`;
      headers.etag = etag;
      headers.age = String(Math.floor(entry.ageMs / 1000));
      if (method !== 'POST' && matchesETag(asked['if-none-match'], etag)) return this.send(reply, 304, headers);
    }
    this.send(reply, 200, headers, form.body);
  }

  problem(reply: FastifyReply, error: GatewayError, forTool: boolean): void {
    const { id } = reply.request;
    const headers: OutgoingHttpHeaders = {
      'content-type': 'application/problem+json',
      'x-request-id': id,
      'cache-control': 'no-store',
      ...error.facts.headers,
    };
    if (error.facts.retryAfterMs !== undefined) headers['retry-after'] = retryAfterSeconds(error)?.toString();
    this.send(reply, error.status, headers, problemText(error, id, forTool));
  }

  /** Takes the response over from Fastify, keeping what hooks such as CORS have set on it. */
  open(reply: FastifyReply, status: number, headers: OutgoingHttpHeaders) {
    reply.hijack();
    if (this.gateway.config.listen.corsAllowOrigins.length === 0) return reply.raw.writeHead(status, headers);
    const { 'content-type': _, ...set } = reply.getHeaders();
    const vary = [set.vary ?? [], headers.vary ?? []].flat().join(', ');
    return reply.raw.writeHead(status, { ...(set as OutgoingHttpHeaders), ...headers, ...(vary && { vary }) });
  }

  /** The body is ready, so Fastify's serialising has nothing to add. */
  send(reply: FastifyReply, status: number, headers: OutgoingHttpHeaders, body?: string | Buffer): void {
    // Measuring a long string costs as much as encoding it.
    const bytes = typeof body === 'string' && body.length > 16_384 ? Buffer.from(body) : body;
    if (bytes !== undefined) headers['content-length'] = Buffer.byteLength(bytes);
    this.slowReaders.watch(reply.raw, bytes?.length ?? 0);
    this.open(reply, status, headers).end(bytes);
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
