// What an HTTP status from an upstream means.
import { GatewayError } from '../../base/errors.js';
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

export function statusFailure({ status, headers, body }: Exchange, host: ConnectionHost): GatewayError {
  const text = body.toString();
  const error = Json.tryParse(text)?.member('error');
  const inBody = typeof error?.fields.code === 'number' ? rpcFailure(error, host) : undefined;
  const challenge = [headers['www-authenticate'] ?? []].flat().join(', ') || undefined;
  const upstream = { ...inBody?.facts.upstream, status, challenge };
  const words = /html/.test(String(headers['content-type'])) ? '' : String(error?.fields.message ?? text);
  const said = clip(host.redact(words).replace(/\s+/g, ' ').trim(), 300);
  const answered = `HTTP ${status}${said && `: ${said}`}`;
  const waitMs = retryAfterMs(headers['retry-after']);

  if (status === 401 || status === 403) {
    const facts = { status, upstream, headers: challenge ? { 'www-authenticate': challenge } : undefined };
    return new GatewayError('upstream-denied', `The upstream refused the credential (${answered}).`, facts);
  }
  if (status === 429) {
    const detail = `The upstream limits the rate of calls (${answered}). Wait as Retry-After says.`;
    const facts = { upstream: { ...upstream, retryAfterMs: waitMs }, retryAfterMs: waitMs ?? 1000 };
    return new GatewayError('rate-limited', detail, facts);
  }
  // A proxy may answer 5xx or 408 after the server behind it has acted, and 302 or 303 may follow an action.
  const outcome = status >= 400 && status < 500 && status !== 408 ? 'not-run' : 'unknown';
  if (status === 503) {
    const facts = { upstream, outcome, retryAfterMs: waitMs ?? 1000 } as const;
    return new GatewayError('upstream-unavailable', `The upstream is unavailable (${answered}).`, facts);
  }
  if (inBody) {
    // An internal error may come from the tool itself, whatever status it is sent under.
    const bodyDecides = inBody.outcome !== 'unknown' || upstream.code === RpcCode.internalError;
    return inBody.with({ upstream, outcome: bodyDecides ? inBody.outcome : outcome });
  }
  return new GatewayError('upstream-error', `The upstream answered ${answered}.`, { upstream, outcome });
}

const SESSION_GONE =
  /session.{0,40}(not found|expired|invalid|unknown|terminated|required|missing)|(no|invalid|unknown|missing|expired).{0,30}session|not initiali[sz]ed/i;

const SESSION_CODES = new Set<unknown>([-32000, -32001, -32002, -32600]);

/** The specification says 404. Real servers also answer 400, 401, 410 or a JSON-RPC error, and say so in words. */
export function reportsLostSession({ message, facts }: GatewayError): boolean {
  const { status = 200, code } = facts.upstream ?? {};
  if (status === 404 || status === 410) return code !== RpcCode.methodNotFound || SESSION_GONE.test(message);
  if (status === 401) return /session.{0,40}not found/i.test(message);
  // Within a 200, the words may be a tool's own about a session of its own, so the code must fit as well.
  return (status !== 200 || SESSION_CODES.has(code)) && SESSION_GONE.test(message);
}

/**
 * When a server is replaced behind a load balancer, no connection closes. The only sign is that the new server rejects
 * the revision or session that was agreed with the old one.
 */
export function refusesAgreement({ message, facts }: GatewayError): boolean {
  const { status, code } = facts.upstream ?? {};
  if (code === RpcCode.unsupportedVersion) return true;
  if (status !== 400 || code === RpcCode.invalidParams) return false;
  return /unsupported protocol version/i.test(message) || SESSION_GONE.test(message);
}
