// Gets tokens with the client credentials grant, which needs no person. Nothing is stored, because any process can get
// a token of its own at any time.

import { createPrivateKey, type KeyObject } from 'node:crypto';
import type { OAuthClientProvider } from '@modelcontextprotocol/client';
import type { Awaitable } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import type { ClientCredentialsConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import { type AuthorizationServer, discover, MetadataMismatch } from './discovery.js';
import { Refresher } from './refresher.js';
import { tokenFetch } from './token-fetch.js';
import {
  bearer,
  isExpired,
  isRefreshDue,
  oauthHelpers,
  readChallenge,
  type Token,
  tokenError,
  tokenFrom,
} from './tokens.js';

const USUAL_ALGORITHM: Record<string, string> = {
  rsa: 'RS256',
  prime256v1: 'ES256',
  secp384r1: 'ES384',
  secp521r1: 'ES512',
};

function readKey(pem: string): KeyObject {
  try {
    // An environment file often holds a PEM on one line, with \n written out.
    return createPrivateKey(pem.replaceAll('\\n', '\n'));
  } catch {
    throw new Error('auth.privateKey must be the text of a PEM private key with no passphrase');
  }
}

async function providerFor(auth: ClientCredentialsConfig, expectedIssuer: string): Promise<OAuthClientProvider> {
  const { ClientCredentialsProvider, PrivateKeyJwtProvider } = await oauthHelpers();
  const { clientId, clientSecret, privateKey = '' } = auth;
  if (clientSecret) return new ClientCredentialsProvider({ clientId, clientSecret, expectedIssuer });
  const key = readKey(privateKey);
  const algorithm =
    auth.algorithm ?? USUAL_ALGORITHM[key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType ?? ''];
  return new PrivateKeyJwtProvider({
    clientId,
    expectedIssuer,
    algorithm: algorithm ?? 'EdDSA',
    privateKey: key.export({ format: 'jwk' }),
  });
}

export class ClientCredentials implements OwnCredential {
  readonly identity = '';
  secrets: string[] = [];
  #token: Token | undefined;
  #discovered: { authority: AuthorizationServer; scope: string | undefined } | undefined;
  /** The `WWW-Authenticate` header of the last request that the server denied. */
  #challenge: string | undefined;
  /** The metadata is at no well-known URL, so one request goes without a token to get the 401 that names it. */
  #needsChallenge = false;
  #refresher = new Refresher(() => this.#refresh(), tokenError);

  constructor(
    private readonly serverUrl: string,
    private readonly auth: ClientCredentialsConfig,
  ) {}

  header(): Awaitable<string | undefined> {
    const token = this.#token;
    if (token && !isRefreshDue(token)) return bearer(token);
    return this.#needsChallenge ? undefined : this.#freshHeader();
  }

  async recover(denial: GatewayError, sentHeader: string | undefined, isRetry: boolean): Promise<void> {
    const challenge = denial.facts.upstream?.challenge ?? '';
    const { error, scope } = await readChallenge(challenge);
    if (isRetry || (denial.status !== 401 && error !== 'insufficient_scope')) throw denial;
    this.#challenge = challenge;
    this.#needsChallenge = false;
    if (!sentHeader) this.#refresher.clearFailure();
    if (this.#discovered)
      this.#discovered.scope = (await oauthHelpers()).computeScopeUnion(this.#discovered.scope, scope);
    if (this.#token && bearer(this.#token) === sentHeader) this.#token = undefined;
  }

  async #freshHeader(): Promise<string | undefined> {
    await this.#refresher.ensure(() => this.#token !== undefined && !isExpired(this.#token));
    return this.#token && bearer(this.#token);
  }

  async #refresh(): Promise<void> {
    this.#discovered ??= await this.#discover();
    this.#needsChallenge = !this.#discovered;
    if (!this.#discovered) return;
    const { authority, scope } = this.#discovered;
    const { clientId: client_id, clientSecret: client_secret } = this.auth;
    const provider = await providerFor(this.auth, authority.issuer);
    const { fetchToken } = await oauthHelpers();
    const requestedAt = Date.now();
    const request = { ...authority, scope, fetchFn: tokenFetch({ client_id, client_secret }) };
    this.#token = tokenFrom(await fetchToken(provider, authority.url, request), requestedAt);
    this.secrets = [this.#token.access, ...this.secrets.slice(0, 2)];
  }

  /** Returns undefined if a challenge is needed first. An outage throws, as it is no reason to call without a token. */
  async #discover() {
    if (this.#challenge !== undefined) return discover(this.serverUrl, this.#challenge, this.auth);
    const found = await discover(this.serverUrl, undefined, this.auth).catch((error) => {
      if (error instanceof MetadataMismatch) return undefined;
      throw error;
    });
    return found?.authority.metadata && found;
  }
}
