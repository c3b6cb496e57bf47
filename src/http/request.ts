// Reads from an HTTP request what the pipeline needs to know of it.
import { randomBytes } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import Negotiator from 'negotiator';
import type { Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import type { Origin } from '../base/events.js';
import { quote } from '../base/text.js';
import { readJson } from '../call/arguments.js';
import type { Input } from '../call/call.js';
import { idempotencyKeyIn, traceIdOf, traceOf } from '../call/headers.js';
import type { Json } from '../json/json.js';

export const JSON_TYPE = 'application/json; charset=utf-8';

const PROCESS_ID = randomBytes(5).toString('hex');
let requests = 0;

export function requestId({ headers }: Pick<IncomingMessage, 'headers'>): string {
  const given = headers['x-request-id'];
  return typeof given === 'string' && /^[\w.:-]{1,128}$/.test(given) ? given : `${PROCESS_ID}-${++requests}`;
}

/** Who sent a request. The caller is known only on a route that checks its key first, and only if the key was good. */
export function originOf({ id, caller, ip, headers }: FastifyRequest): Origin {
  const traceId = traceIdOf(traceOf(headers));
  return { requestId: id, caller: (caller as Caller | undefined)?.id, from: ip, traceId };
}

export function idempotencyKeyOf({ method, headers }: FastifyRequest): string | undefined {
  return method === 'GET' || method === 'HEAD' ? undefined : idempotencyKeyIn(headers);
}

/**
 * A caller that is told to try again may be repeating a keyed call that has already run. If the key's record was not
 * read, the refusal cannot say that the tool did not run.
 */
export function refusedUnread(error: GatewayError, headers: IncomingHttpHeaders): GatewayError {
  return error.status >= 429 && headers['idempotency-key'] !== undefined ? error.with({ outcome: 'unknown' }) : error;
}

export function prefersAsync({ prefer }: IncomingHttpHeaders): boolean {
  return prefer !== undefined && /(^|,)\s*respond-async\s*([,;]|$)/i.test(String(prefer));
}

/** A media type without its parameters. */
export const essence = (mediaType: string): string => (mediaType.split(';')[0] as string).trim().toLowerCase();

/**
 * Negotiates so that `favoured` wins whenever `Accept` allows it as much as any other type. negotiator gives a tie to
 * the most specific range and then to the first, so `favoured` is named in full and put first, with the quality it had.
 */
export function negotiate({ accept }: IncomingHttpHeaders, favoured: string): Negotiator {
  const ranges = (accept || '*/*').split(',');
  const [match] = [essence(favoured), `${favoured.split('/')[0]}/*`, '*/*'].flatMap((pattern) =>
    ranges.filter((range) => essence(range) === pattern),
  );
  if (match !== undefined) ranges.unshift(favoured + (/;\s*q=[\d.]+/i.exec(match)?.[0] ?? ''));
  return new Negotiator({ headers: { accept: ranges.join(',') } });
}

/** The request's preferences, or nothing if JSON wins, as it does for nearly every request. */
export function acceptOf(headers: IncomingHttpHeaders): Negotiator | undefined {
  const { accept } = headers;
  if (!accept || accept === '*/*' || accept === 'application/json') return undefined;
  const negotiator = negotiate(headers, JSON_TYPE);
  return negotiator.mediaType() === 'application/json' ? undefined : negotiator;
}

export function requireMediaType(
  { 'content-type': type }: IncomingHttpHeaders,
  accepted: RegExp,
  wanted: string,
): void {
  if (type === undefined || type === 'application/json') return;
  if (accepted.test(type) && !/charset\s*=(?!\s*"?(utf-?8|us-ascii))/i.test(type)) return;
  throw new GatewayError(
    'unsupported-media-type',
    `The body is ${quote(type)}. Send UTF-8 with "Content-Type: ${wanted}".`,
  );
}

/** The query as it was sent, without its question mark. */
export function queryOf({ url }: FastifyRequest): string {
  const mark = url.indexOf('?');
  return mark < 0 ? '' : url.slice(mark + 1);
}

function bodyOf({ body, headers }: FastifyRequest): Buffer | undefined {
  if (!Buffer.isBuffer(body) || body.length === 0) return undefined;
  requireMediaType(headers, /^application\/([\w.-]+\+)?json\s*(;|$)/i, 'application/json');
  return body;
}

export function jsonBody(request: FastifyRequest, maxDepth: number): Json | undefined {
  const body = bodyOf(request);
  return body && readJson(body, maxDepth);
}

/** Arguments in the wrong place are refused. Ignoring them would run the tool with other arguments than were meant. */
export function inputOf(request: FastifyRequest): Input {
  const { method, headers } = request;
  const query = queryOf(request);
  const misplaced = (detail: string) => ({ fault: new GatewayError('invalid-arguments', detail) });
  if (method !== 'POST' && method !== 'PUT' && method !== 'PATCH') {
    const hasBody = Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;
    return hasBody ? misplaced(`A ${method} takes its arguments in the query. Use POST to send a body.`) : { query };
  }
  if (query) return misplaced(`A ${method} takes its arguments as a JSON body, not in the query.`);
  try {
    const body = bodyOf(request);
    return body ? { body } : { json: undefined };
  } catch (error) {
    return { fault: GatewayError.from(error) };
  }
}
