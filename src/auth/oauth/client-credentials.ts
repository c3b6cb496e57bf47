import { createPrivateKey } from 'node:crypto';
import type { OAuthClientProvider } from '@modelcontextprotocol/client';
import type { GatewayError } from '../../base/errors.js';
import { boundedFetch } from '../../base/network.js';
import { type Awaitable, singleFlight } from '../../base/waiting.js';
import type { ClientCredentialsConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import { type Authority, discover } from './discovery.js';
import {
  bearer,
  isDue,
  isExpired,
  oauthHelpers,
  readChallenge,
  type Token,
  tokenFailure,
  tokenFrom,
} from './tokens.js';

const USUAL_ALGORITHM: Record<string, string> = {
  rsa: 'RS256',
  prime256v1: 'ES256',
  secp384r1: 'ES384',
  secp521r1: 'ES512',
};

async function providerFor(auth: ClientCredentialsConfig, expectedIssuer: string): Promise<OAuthClientProvider> {
  const { ClientCredentialsProvider, PrivateKeyJwtProvider } = await oauthHelpers();
  const { clientId, clientSecret, privateKey = '' } = auth;
  if (clientSecret) return new ClientCredentialsProvider({ clientId, clientSecret, expectedIssuer });
  // An environment file often holds a PEM on one line, with \n written out.
  const key = createPrivateKey(privateKey.replaceAll('\\n', '\n'));
  const algorithm =
    auth.algorithm ?? USUAL_ALGORITHM[key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType ?? ''];
  return new PrivateKeyJwtProvider({
    clientId,
    expectedIssuer,
    algorithm: algorithm ?? 'EdDSA',
    privateKey: key.export({ format: 'jwk' }),
  });
}

/** Tokens that need no person. Nothing is stored: any process can get one of its own at any time. */
export class ClientCredentials implements OwnCredential {
  readonly identity = '';
  secrets: string[] = [];
  #token: Token | undefined;
  #found: { authority: Authority; scope: string | undefined } | undefined;
  #challenge: string | undefined;

  constructor(
    private readonly serverUrl: string,
    private readonly auth: ClientCredentialsConfig,
  ) {}

  header(): Awaitable<string | undefined> {
    const token = this.#token;
    if (token && !isDue(token)) return bearer(token);
    return this.#renew().then(bearer, (error) => {
      if (token && !isExpired(token)) return bearer(token);
      // Metadata that is at no well-known URL is named only by the server's refusal of a bare request.
      if (!this.#found && this.#challenge === undefined) return undefined;
      throw tokenFailure(error);
    });
  }

  async recover(refusal: GatewayError, used: string | undefined, again: boolean): Promise<void> {
    const challenge = refusal.facts.upstream?.challenge ?? '';
    const { error, scope } = await readChallenge(challenge);
    if (again || (refusal.status !== 401 && error !== 'insufficient_scope')) throw refusal;
    this.#challenge = challenge;
    if (this.#found) this.#found.scope = (await oauthHelpers()).computeScopeUnion(this.#found.scope, scope);
    if (this.#token && bearer(this.#token) === used) this.#token = undefined;
  }

  #renew = singleFlight(async () => {
    if (!this.#found) {
      const found = await discover(this.serverUrl, this.#challenge, this.auth);
      if (!found.authority.metadata && this.#challenge === undefined) throw new Error('no metadata was found');
      this.#found = found;
    }
    const { authority, scope } = this.#found;
    const provider = await providerFor(this.auth, authority.issuer);
    const { fetchToken } = await oauthHelpers();
    const askedAt = Date.now();
    this.#token = tokenFrom(
      await fetchToken(provider, authority.url, { ...authority, scope, fetchFn: boundedFetch }),
      askedAt,
    );
    this.secrets = [this.#token.access, ...this.secrets.slice(0, 2)];
    return this.#token;
  });
}
