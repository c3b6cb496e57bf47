import type { OAuthTokens } from '@modelcontextprotocol/client';
import { GatewayError, messageOf } from '../../base/errors.js';
import { clip } from '../../base/text.js';

/** The official client's OAuth helpers. They are large, and most gateways never need them. */
export const oauthHelpers = () => import('@modelcontextprotocol/client');

const RENEW_AHEAD_MS = 60_000;

export interface Token {
  access: string;
  /** Both are absent for a token that named no lifetime. */
  renewAt?: number;
  expiresAt?: number;
}

/** `askedAt` is from before the request, so that a slow answer cannot make the token seem younger than it is. */
export function tokenFrom({ access_token: access, expires_in: seconds }: OAuthTokens, askedAt: number): Token {
  // Some issuers say 0 for a token that never expires.
  if (!seconds || seconds < 0) return { access };
  const expiresAt = askedAt + seconds * 1000;
  return { access, expiresAt, renewAt: expiresAt - Math.min(RENEW_AHEAD_MS, seconds * 500) };
}

export const isDue = ({ renewAt = Number.POSITIVE_INFINITY }: Token): boolean => Date.now() >= renewAt;

export const isExpired = ({ expiresAt = Number.POSITIVE_INFINITY }: Token): boolean => Date.now() >= expiresAt;

export const bearer = ({ access }: Token): string => `Bearer ${access}`;

/** The parameters of a `WWW-Authenticate` header. */
export async function readChallenge(challenge: string | undefined) {
  const headers = challenge ? { 'www-authenticate': challenge.replace(/[^ -~]/g, '?') } : undefined;
  return (await oauthHelpers()).extractWWWAuthenticateParams(new Response(null, { headers }));
}

/** The authorization server's word that a grant or client is no good, as opposed to a passing failure. */
export function isFinalRefusal(error: unknown): boolean {
  return /^(invalid_(grant|client|scope|target|token)|unauthorized_client|access_denied)$/.test(
    String((error as { code?: unknown }).code),
  );
}

export function tokenFailure(error: unknown): GatewayError {
  if (error instanceof GatewayError) return error;
  const said = clip(messageOf(error), 300);
  return isFinalRefusal(error)
    ? new GatewayError(
        'upstream-error',
        `The authorization server refused the gateway's client: ${said}. Check auth.`,
        {
          upstream: { status: 401 },
        },
      )
    : new GatewayError('upstream-unavailable', `The gateway could not get a token: ${said}.`, { retryAfterMs: 1000 });
}
