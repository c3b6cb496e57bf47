import type { OAuthTokens } from '@modelcontextprotocol/client';
import { GatewayError, messageOf } from '../../base/errors.js';
import { clip } from '../../base/text.js';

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

/** Whether the authorization server said that the grant or the client is invalid, so that a retry cannot help. */
export function isPermanentDenial(error: unknown): boolean {
  return /^(invalid_(grant|client|scope|target|token)|unauthorized_client|access_denied)$/.test(
    String((error as { code?: unknown }).code),
  );
}

export function tokenError(error: unknown): GatewayError {
  if (error instanceof GatewayError) return error;
  const said = clip(messageOf(error), 300);
  return isPermanentDenial(error)
    ? new GatewayError(
        'upstream-error',
        `The authorization server refused the gateway's client: ${said}. Check auth.`,
        {
          upstream: { status: 401 },
        },
      )
    : new GatewayError('upstream-unavailable', `The gateway could not get a token: ${said}.`, { retryAfterMs: 1000 });
}
