// The gateway as a registered client of one server's issuer: it finds the issuer, proves who it is with a secret or a
// key, and asks for tokens. It keeps no token. Until an issuer has given a token, each failure makes it look again.
// From then on it stays with that issuer, also after a restart, so that the MCP server cannot send the secret elsewhere.

import { createPrivateKey, type KeyObject } from 'node:crypto';
import type { OAuthClientProvider } from '@modelcontextprotocol/client';
import { singleFlight } from '../../async/promises.js';
import type {
  ClientCredentialsConfig,
  RemoteEndpoint,
  ServerConfig,
  TokenExchangeConfig,
} from '../../config/config.js';
import type { Records } from '../../store/store.js';
import { type Discovery, discover, MetadataMismatch, OtherIssuer } from './discovery.js';
import { KnownIssuer } from './known-issuer.js';
import { tokenFetch } from './oauth-fetch.js';
import { oauthHelpers, type Token, tokenFrom } from './tokens.js';

type ClientConfig = ClientCredentialsConfig | TokenExchangeConfig;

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

async function providerFor(auth: ClientConfig, expectedIssuer: string): Promise<OAuthClientProvider> {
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

export class TokenClient {
  /** The metadata is at no well-known URL, so requests go without a token until one gets the 401 that names it. */
  needsChallenge = false;
  #discovery: Discovery | undefined;
  #hasGotToken = false;
  /** The `WWW-Authenticate` header of the server's last 401. */
  #challenge: string | undefined;
  /** It is absent where the config says where the secret goes. */
  readonly #known: KnownIssuer | undefined;

  constructor(
    private readonly server: ServerConfig,
    private readonly auth: ClientConfig,
    records: Records,
  ) {
    this.#known = auth.issuer || auth.tokenUrl ? undefined : new KnownIssuer(server, auth.clientId, records);
  }

  /** A challenge may name other metadata than the well-known URLs held. */
  noteChallenge(challenge: string): void {
    if (!this.#hasGotToken) this.#discovery = undefined;
    this.#challenge = challenge;
    this.needsChallenge = false;
  }

  /** `grant` holds the parameters of the grant type. Resolves to undefined if a challenge is needed first. */
  async request(grant: Record<string, string>, wantedScope: string | undefined): Promise<Token | undefined> {
    const discovery = this.#discovery ?? (await this.#discover());
    if (!discovery) return undefined;
    const { authority } = discovery;
    const { clientId: client_id, clientSecret: client_secret, audience } = this.auth;
    const { computeScopeUnion, fetchToken } = await oauthHelpers();
    const scope = computeScopeUnion(discovery.scope, wantedScope);
    const provider = await providerFor(this.auth, authority.issuer);
    provider.prepareTokenRequest = () =>
      new URLSearchParams({ ...grant, ...(scope && { scope }), ...(audience && { audience }) });
    const requestedAt = Date.now();
    try {
      const fetchFn = tokenFetch({ client_id, client_secret });
      const tokens = await fetchToken(provider, authority.url, { ...authority, fetchFn });
      this.#hasGotToken = true;
      await this.#known?.save(authority.issuer);
      return tokenFrom(tokens, requestedAt);
    } catch (error) {
      if (!this.#hasGotToken) this.#discovery = undefined;
      throw error;
    }
  }

  /** An outage throws, because it is no reason to call without a token. */
  #discover = singleFlight(async () => {
    const challenge = this.#challenge;
    const known = await this.#known?.read();
    const { url } = this.server.endpoint as RemoteEndpoint;
    const found = await discover(url, challenge, known ? { ...this.auth, issuer: known } : this.auth).catch((error) => {
      if (error instanceof MetadataMismatch && challenge === undefined) return undefined;
      if (!known || !(error instanceof OtherIssuer)) throw error;
      throw new Error(
        `the client was last used at ${known}, and the server now names ${error.named}. If you trust that issuer, set auth.issuer to it`,
      );
    });
    this.#discovery = challenge !== undefined || found?.authority.metadata ? found : undefined;
    this.needsChallenge = !this.#discovery && this.#challenge === undefined;
    return this.#discovery;
  });
}
