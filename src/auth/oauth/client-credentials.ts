import { createPrivateKey, type KeyObject } from 'node:crypto';
import type { OAuthClientProvider } from '@modelcontextprotocol/client';
import type { Awaitable } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import type { ClientCredentialsConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import { type Authority, discover, MetadataMismatch } from './discovery.js';
import { Renewal } from './renewal.js';
import { tokenFetch } from './token-fetch.js';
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

/** Tokens that need no person. Nothing is stored: any process can get one of its own at any time. */
export class ClientCredentials implements OwnCredential {
  readonly identity = '';
  secrets: string[] = [];
  #token: Token | undefined;
  #found: { authority: Authority; scope: string | undefined } | undefined;
  /** Absent until the server has refused a request. */
  #challenge: string | undefined;
  /** Metadata that is at no well-known URL is named only by the server's refusal of a bare request. */
  #awaitsChallenge = false;
  #renewal = new Renewal(() => this.#renew(), tokenFailure);

  constructor(
    private readonly serverUrl: string,
    private readonly auth: ClientCredentialsConfig,
  ) {}

  header(): Awaitable<string | undefined> {
    const token = this.#token;
    if (token && !isDue(token)) return bearer(token);
    return this.#awaitsChallenge ? undefined : this.#freshHeader();
  }

  async recover(refusal: GatewayError, used: string | undefined, again: boolean): Promise<void> {
    const challenge = refusal.facts.upstream?.challenge ?? '';
    const { error, scope } = await readChallenge(challenge);
    if (again || (refusal.status !== 401 && error !== 'insufficient_scope')) throw refusal;
    this.#challenge = challenge;
    this.#awaitsChallenge = false;
    if (!used) this.#renewal.forgetFailure();
    if (this.#found) this.#found.scope = (await oauthHelpers()).computeScopeUnion(this.#found.scope, scope);
    if (this.#token && bearer(this.#token) === used) this.#token = undefined;
  }

  async #freshHeader(): Promise<string | undefined> {
    await this.#renewal.ensure(() => this.#token !== undefined && !isExpired(this.#token));
    return this.#token && bearer(this.#token);
  }

  async #renew(): Promise<void> {
    this.#found ??= await this.#discover();
    this.#awaitsChallenge = !this.#found;
    if (!this.#found) return;
    const { authority, scope } = this.#found;
    const { clientId: client_id, clientSecret: client_secret } = this.auth;
    const provider = await providerFor(this.auth, authority.issuer);
    const { fetchToken } = await oauthHelpers();
    const askedAt = Date.now();
    const request = { ...authority, scope, fetchFn: tokenFetch({ client_id, client_secret }) };
    this.#token = tokenFrom(await fetchToken(provider, authority.url, request), askedAt);
    this.secrets = [this.#token.access, ...this.secrets.slice(0, 2)];
  }

  /** Finds nothing where only a challenge can tell. An outage is an error, and no reason to call without a token. */
  async #discover() {
    if (this.#challenge !== undefined) return discover(this.serverUrl, this.#challenge, this.auth);
    const found = await discover(this.serverUrl, undefined, this.auth).catch((error) => {
      if (error instanceof MetadataMismatch) return undefined;
      throw error;
    });
    return found?.authority.metadata && found;
  }
}
