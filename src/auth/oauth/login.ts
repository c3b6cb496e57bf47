import { randomUUID } from 'node:crypto';
import type { OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import { GatewayError } from '../../base/errors.js';
import { boundedFetch } from '../../base/network.js';
import { product } from '../../base/product.js';
import { clip } from '../../base/text.js';
import type { OAuthConfig } from '../../config/config.js';
import { type Authority, discover } from './discovery.js';
import type { Grant } from './grant.js';
import type { GrantStore } from './grant-store.js';
import { oauthHelpers, tokenFrom } from './tokens.js';

export interface Login {
  serverUrl: string;
  auth: OAuthConfig;
  store: GrantStore;
  /** The `WWW-Authenticate` with which the server refused a request that had no token. */
  challenge: string | undefined;
  redirectUri: string;
  /** Takes a person to the sign-in page, and resolves to the address that their browser was sent back to. */
  visit(page: URL, state: string): Promise<URL>;
}

async function clientFor({ auth, redirectUri }: Login, authority: Authority, scope: string | undefined) {
  const { metadata } = authority;
  if (auth.clientId) return { client_id: auth.clientId };
  if (auth.clientMetadataUrl && metadata?.client_id_metadata_document_supported)
    return { client_id: auth.clientMetadataUrl };
  if (metadata && !metadata.registration_endpoint) {
    throw new Error(
      `${authority.issuer} does not register clients by itself. Register one there with the redirect ${redirectUri}, and set auth.clientId (and auth.clientSecret).`,
    );
  }
  const methods = metadata?.token_endpoint_auth_methods_supported ?? ['none'];
  const clientMetadata = {
    client_name: product.name,
    application_type: 'native',
    redirect_uris: [redirectUri],
    grant_types: ['authorization_code', 'refresh_token'],
    response_types: ['code'],
    token_endpoint_auth_method: ['none', 'client_secret_basic', 'client_secret_post'].find((one) =>
      methods.includes(one),
    ),
  };
  return (await oauthHelpers()).registerClient(authority.url, {
    metadata,
    clientMetadata,
    scope,
    fetchFn: boundedFetch,
  });
}

/** A grant that cannot be read is replaced, unless a later release wrote it. */
function unlessDamaged(error: unknown): undefined {
  if (error instanceof GatewayError && error.code === 'login-required') return undefined;
  throw error;
}

/** The authorization code flow with PKCE. It holds the grant's lock only to save, so it blocks nothing. */
export async function logIn(login: Login): Promise<Grant> {
  const { serverUrl, auth, store, challenge, redirectUri } = login;
  const helpers = await oauthHelpers();
  const { authority, scope: needed } = await discover(serverUrl, challenge, auth);
  const { metadata } = authority;
  const earlier = await store.read().catch(unlessDamaged);
  const stepUp =
    earlier?.authority.issuer === authority.issuer && earlier.wantedScope ? [earlier.scope, earlier.wantedScope] : [];
  const offline = metadata?.scopes_supported?.includes('offline_access') ? 'offline_access' : undefined;
  const scope = helpers.computeScopeUnion(needed, ...stepUp, offline);

  const client: OAuthClientInformationMixed = await clientFor(login, authority, scope);
  const clientInformation = auth.clientSecret ? { ...client, client_secret: auth.clientSecret } : client;
  const state = randomUUID();
  const request = { ...authority, clientInformation, redirectUrl: redirectUri, scope, state };
  const { authorizationUrl, codeVerifier } = await helpers.startAuthorization(authority.url, request);
  if (!/^https?:$/.test(authorizationUrl.protocol)) throw new Error('the sign-in page is not a web address');

  const answer = (await login.visit(authorizationUrl, state)).searchParams;
  if (answer.get('state') !== state) throw new Error('that address belongs to another sign-in: its state differs');
  const iss = answer.get('iss') ?? undefined;
  // RFC 9207: an error from the wrong issuer is not to be believed either.
  const issParameterSupported = metadata?.authorization_response_iss_parameter_supported === true;
  helpers.validateAuthorizationResponseIssuer({ iss, expectedIssuer: metadata?.issuer, issParameterSupported });
  const authorizationCode = answer.get('code');
  if (!authorizationCode) {
    throw new Error(
      `the sign-in was refused: ${clip(`${answer.get('error')} ${answer.get('error_description') ?? ''}`.trim())}`,
    );
  }

  const askedAt = Date.now();
  const exchange = {
    ...authority,
    clientInformation,
    authorizationCode,
    iss,
    codeVerifier,
    redirectUri,
    fetchFn: boundedFetch,
  };
  const tokens = await helpers.exchangeAuthorization(authority.url, exchange);
  const grant: Grant = {
    version: 1,
    id: randomUUID(),
    authority,
    client,
    token: tokenFrom(tokens, askedAt),
    refreshToken: tokens.refresh_token,
    scope,
    wantedScope: stepUp[1],
  };
  await store.exclusively(() => store.write(grant));
  return grant;
}
