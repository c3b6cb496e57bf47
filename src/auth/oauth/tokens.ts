import type { OAuthTokens } from '@modelcontextprotocol/client';
import { GatewayError, messageOf } from '../../base/errors.js';
import { clip } from '../../base/text.js';
import { TokenDenied } from './oauth-fetch.js';

/** Loads the official client's OAuth helpers on demand. They are large, and most gateways never need them. */
export const oauthHelpers = () => import('@modelcontextprotocol/client');

const REFRESH_AHEAD_MS = 60_000;

export interface Token {
  access: string;
  /** Both are absent for a token that named no lifetime. */
  renewAt?: number;
  expiresAt?: number;
}

/** `requestedAt` is from before the request, so that a slow response cannot make the token seem younger than it is. */
export function tokenFrom({ access_token: access, expires_in: seconds }: OAuthTokens, requestedAt: number): Token {
  // Some issuers say 0 for a token that never expires.
  if (!seconds || seconds < 0) return { access };
  const expiresAt = requestedAt + seconds * 1000;
  return { access, expiresAt, renewAt: expiresAt - Math.min(REFRESH_AHEAD_MS, seconds * 500) };
}

export const isRefreshDue = ({ renewAt = Number.POSITIVE_INFINITY }: Token): boolean => Date.now() >= renewAt;

export const isExpired = ({ expiresAt = Number.POSITIVE_INFINITY }: Token): boolean => Date.now() >= expiresAt;

export const bearer = ({ access }: Token): string => `Bearer ${access}`;

/** The parameters of a `WWW-Authenticate` header. */
export async function readChallenge(challenge: string | undefined) {
  const headers = challenge ? { 'www-authenticate': challenge.replace(/[^ -~]/g, '?') } : undefined;
  return (await oauthHelpers()).extractWWWAuthenticateParams(new Response(null, { headers }));
}

/** Says what went wrong in a few words. The helpers report a malformed response as a dump of their validator's issues. */
export function describeFailure(error: unknown): string {
  const { issues } = Object(error) as { issues?: { path: PropertyKey[] }[] };
  if (!Array.isArray(issues)) return clip(messageOf(error), 600);
  return `the response has no valid ${issues.map(({ path }) => path.join('.') || 'JSON object').join(', ')}`;
}

/** Issuers disagree on the `resource` parameter. Leaving it out weakens a token, so the user must choose that. */
export function resourceAdvice(reason: string): string {
  if (!/invalid_target|resource\W+(param|indicator)/i.test(reason)) return '';
  return '. If the issuer does not take the "resource" parameter, set auth.resource to false';
}

export function tokenError(error: unknown): GatewayError {
  if (error instanceof GatewayError) return error;
  const reason = describeFailure(error);
  if (!(error instanceof TokenDenied)) {
    const detail = `The gateway could not get a token: ${reason}.`;
    return new GatewayError('upstream-unavailable', detail, { retryAfterMs: 1000 });
  }
  const detail = `The authorization server refused the gateway's client (${reason})${resourceAdvice(reason)}. Check auth.`;
  return new GatewayError('upstream-error', detail, { upstream: { status: 401 } });
}
