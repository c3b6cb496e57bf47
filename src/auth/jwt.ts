// Checks callers' JWTs against one issuer. A bad token is a 401. When the issuer's keys cannot be fetched the answer is
// a 503, so that a caller does not throw away a good token during an outage.

import type { JWTPayload, JWTVerifyGetKey, JWTVerifyOptions } from 'jose';
import { LRUCache } from 'lru-cache';
import { singleFlight } from '../async/promises.js';
import { digest } from '../base/digest.js';
import { GatewayError, messageOf } from '../base/errors.js';
import { boundedFetch } from '../base/network.js';
import type { CallerSettings } from '../config/schema.js';
import { type Caller, callerWith, unauthenticated } from './caller.js';
import { isSameIssuer } from './oauth/discovery.js';
import { fetchIssuerDocument } from './oauth/metadata.js';

type Jose = typeof import('jose');
type JwtSettings = NonNullable<CallerSettings['jwt']>;

/** A signature costs more to check than a whole call, so a good token is remembered for a while. */
const CACHE_MS = 60_000;
/** An unknown key id makes us fetch the issuer's keys again, but at most this often. */
const KEYS_COOLDOWN_MS = 1000;
/** An issuer whose clock is ahead of ours gives tokens that seem not to be valid yet. */
const CLOCK_SKEW_SECONDS = 60;

async function findJwksUri({ issuer, jwksUri }: JwtSettings): Promise<URL> {
  if (jwksUri) return new URL(jwksUri);
  const metadata = await fetchIssuerDocument(issuer, 'jwks_uri');
  if (!metadata) throw new Error('its metadata names no jwks_uri; set callers.jwt.jwksUri');
  // RFC 8414 §3.3: the keys of another issuer must not vouch for this one's tokens.
  if (!isSameIssuer(String(metadata.issuer ?? issuer), issuer)) {
    throw new Error(
      `its metadata names another issuer, ${metadata.issuer}; correct callers.jwt.issuer, or set jwksUri`,
    );
  }
  return new URL(String(metadata.jwks_uri));
}

/** Entra and others give an application roles where a person has scopes. */
function scopesOf({ scope, scp, roles }: JWTPayload): string[] {
  const scopes = [scope, scp].flat().flatMap((claim) => (typeof claim === 'string' ? claim.split(' ') : []));
  // A role's name may hold spaces, so "not admin" must not be read as "admin".
  return [...scopes, ...[roles].flat().filter((role) => typeof role === 'string')];
}

/** A token with no key id may be signed by any of the keys, and an issuer has several while it rotates them. */
async function verifiedClaims(
  { jwtVerify, errors }: Jose,
  token: string,
  keys: JWTVerifyGetKey,
  expected: JWTVerifyOptions,
): Promise<JWTPayload> {
  try {
    return (await jwtVerify(token, keys, expected)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    for await (const key of error) {
      try {
        return (await jwtVerify(token, key, expected)).payload;
      } catch (failure) {
        if (!(failure instanceof errors.JWSSignatureVerificationFailed)) throw failure;
      }
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

export class JwtCallers {
  #keys: JWTVerifyGetKey | undefined;
  #verified = new LRUCache<string, { caller: Caller; expiresAt: number }>({ max: 10_000, ttl: CACHE_MS });

  private constructor(
    private readonly settings: JwtSettings,
    private readonly jose: Jose,
  ) {}

  static async from(settings: JwtSettings): Promise<JwtCallers> {
    return new JwtCallers(settings, await import('jose'));
  }

  cached(token: string): Caller | undefined {
    const entry = this.#verified.get(digest(token));
    return entry && entry.expiresAt > Date.now() ? entry.caller : undefined;
  }

  isAddressedToUs(token: string): boolean {
    if (!token.startsWith('ey')) return false;
    try {
      const { iss, aud } = this.jose.decodeJwt(token);
      return iss === this.settings.issuer && [aud].flat().includes(this.settings.audience);
    } catch {
      return false;
    }
  }

  async verify(token: string): Promise<Caller> {
    const { issuer, audience, scopes } = this.settings;
    const claims = await this.#claimsOf(token, {
      issuer,
      audience,
      requiredClaims: ['exp'],
      clockTolerance: CLOCK_SKEW_SECONDS,
    });
    const expiresAt = (claims.exp as number) * 1000;
    // The tolerance is for `nbf` alone. An expired token gets none.
    if (expiresAt <= Date.now()) throw unauthenticated('The token is not valid: it has expired.');
    const subject = claims.sub ?? claims.client_id ?? claims.azp;
    if (typeof subject !== 'string') throw unauthenticated('The token names nobody: it has no sub or client_id.');
    const rights = scopesOf(claims).flatMap((scope) => (Object.hasOwn(scopes, scope) && scopes[scope]) || []);
    const caller = { ...callerWith(`jwt:${subject}`, rights), jwt: token };
    this.#verified.set(digest(token), { caller, expiresAt });
    return caller;
  }

  async #claimsOf(token: string, expected: JWTVerifyOptions): Promise<JWTPayload> {
    try {
      return await verifiedClaims(this.jose, token, this.#keys ?? (await this.#loadKeys()), expected);
    } catch (error) {
      const keysUnavailable =
        !(error instanceof this.jose.errors.JOSEError) || /JWKS_(TIMEOUT|INVALID)|JOSE_GENERIC/.test(error.code);
      if (!keysUnavailable) throw unauthenticated(`The token is not valid: ${messageOf(error)}.`);
      const detail = `The token cannot be checked, because the issuer's keys cannot be had: ${messageOf(error)}.`;
      throw new GatewayError('upstream-unavailable', detail, { retryAfterMs: 1000 });
    }
  }

  #loadKeys = singleFlight(async () => {
    const { createRemoteJWKSet, customFetch } = this.jose;
    const options = { [customFetch]: boundedFetch, cooldownDuration: KEYS_COOLDOWN_MS };
    this.#keys = createRemoteJWKSet(await findJwksUri(this.settings), options);
    return this.#keys;
  });
}
