// What an HTTP status from an upstream means.
import { GatewayError, type Outcome } from '../../base/errors.js';
import { clip } from '../../base/text.js';
import { Json } from '../../json/json.js';
import type { ConnectionHost } from '../connection.js';
import { rpcFailure } from '../failures.js';
import { RpcCode } from '../protocol.js';
import type { Exchange } from './http-exchange.js';

const LONGEST_WAIT_MS = 86_400_000;

/** RFC 9110 §10.2.3: seconds or a date. */
function retryAfterMs(header: unknown): number | undefined {
  const text = String(header).trim();
  const ms = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), LONGEST_WAIT_MS);
}

/**
 * These reject a request for its sender, address, form or size, before it is read. Any other status may follow the tool's
 * action: a proxy answers 408, 424 or 5xx for a server that failed halfway, and a simple server turns any exception into a 400.
 */
const REFUSED_UNREAD = new Set([403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 426, 429, 431]);

/** 2026-07-28 has a server check its headers and the revision first, and send these codes under a 400. */
const CHECKED_FIRST = new Set<unknown>([RpcCode.headerMismatch, RpcCode.unsupportedVersion]);

function provesNotRun(status: number, code: number | undefined, namesRequest: boolean, challenge?: string): boolean {
  if (status === 400) return CHECKED_FIRST.has(code);
  // The specification has the client send these again with a new token.
  if (status === 401 || (status === 403 && challenge)) return true;
  // An error that names the request may have come from the code that runs tools, whatever status it was given.
  return REFUSED_UNREAD.has(status) && !(code !== undefined && namesRequest);
}

export function statusFailure({ status, headers, errorText: text }: Exchange, host: ConnectionHost): GatewayError {
  const message = Json.tryParse(text);
  const error = message?.member('error');
  const inBody = typeof error?.fields.code === 'number' ? rpcFailure(error, host) : undefined;
  const challenge = [headers['www-authenticate'] ?? []].flat().join(', ') || undefined;
  const upstream = { ...inBody?.facts.upstream, status, challenge };
  const words = /html/.test(String(headers['content-type'])) ? '' : String(error?.fields.message ?? text);
  const said = clip(host.redact(words).replace(/\s+/g, ' ').trim(), 300);
  const answered = `HTTP ${status}${said && `: ${said}`}`;
  const waitMs = retryAfterMs(headers['retry-after']);
  const namesRequest = typeof message?.fields.id === 'number';
  const outcome: Outcome = provesNotRun(status, upstream.code, namesRequest, challenge) ? 'not-run' : 'unknown';

  if (status === 401 || status === 403) {
    const facts = { status, upstream, outcome, headers: challenge ? { 'www-authenticate': challenge } : undefined };
    return new GatewayError('upstream-denied', `The upstream refused the credential (${answered}).`, facts);
  }
  if (status === 429) {
    const detail = `The upstream limits the rate of calls (${answered}). Wait as Retry-After says.`;
    const facts = { upstream: { ...upstream, retryAfterMs: waitMs }, outcome, retryAfterMs: waitMs ?? 1000 };
    return new GatewayError('rate-limited', detail, facts);
  }
  if (status === 503) {
    const facts = { upstream, outcome, retryAfterMs: waitMs ?? 1000 };
    return new GatewayError('upstream-unavailable', `The upstream is unavailable (${answered}).`, facts);
  }
  if (inBody) return inBody.with({ upstream, outcome: inBody.outcome === 'ran' ? 'ran' : outcome });
  return new GatewayError('upstream-error', `The upstream answered ${answered}.`, { upstream, outcome });
}
