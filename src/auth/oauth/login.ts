// Signs a person in with the authorization code flow and PKCE, and saves the grant. It holds the grant's lock only
// while it saves, so a running gateway is not held up while the person signs in.

import { randomUUID } from 'node:crypto';
import type { OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import { GatewayError } from '../../base/errors.js';
import { product } from '../../base/product.js';
import { clip } from '../../base/text.js';
import type { OAuthConfig } from '../../config/config.js';
import { type AuthorizationServer, discover, isSameIssuer } from './discovery.js';
import type { Grant } from './grant.js';
import type { GrantStore } from './grant-store.js';
import { registrationFetch, tokenFetch } from './oauth-fetch.js';
import { describeFailure, oauthHelpers, tokenFrom } from './tokens.js';

/** A client that was registered beforehand has a fixed redirect; one that registers itself takes any free port. */
export const FIXED_REDIRECT = 'http://127.0.0.1:3030/callback';

/** Some issuers, such as Google, give a refresh token only with these. Others must ignore what they do not know. */
const OFFLINE_PARAMETERS = { access_type: 'offline', prompt: 'consent' };

export interface Login {
  serverUrl: string;
  auth: OAuthConfig;
  store: GrantStore;
  /** The `WWW-Authenticate` with which the server denied a request that had no token. */
  challenge: string | undefined;
  redirectUri: string;
  /** Takes a person to the sign-in page, and resolves to the address that their browser was sent back to. */
  visit(page: URL, state: string): Promise<URL>;
}

async function clientFor({ auth, redirectUri }: Login, authority: AuthorizationServer, scope: string | undefined) {
  const { metadata } = authority;
  if (auth.clientId) return { client_id: auth.clientId };
  if (auth.clientMetadataUrl && metadata?.client_id_metadata_document_supported)
    return { client_id: auth.clientMetadataUrl };
  const unregistered = (why: string) =>
    new Error(
      `${authority.issuer} ${why}. Register a client there with the redirect ${auth.redirectUri ?? FIXED_REDIRECT}, and set auth.clientId (and auth.clientSecret)`,
    );
  if (metadata && !metadata.registration_endpoint) throw unregistered('does not register clients by itself');
  const methods = metadata?.token_endpoint_auth_methods_supported ?? ['none'];
  const method = ['none', 'client_secret_basic', 'client_secret_post'].find((one) => methods.includes(one));
  const clientMetadata = {
    client_name: product.name,
    application_type: 'native',
    redirect_uris: [redirectUri],
    grant_types: ['authorization_code', 'refresh_token'],
    response_types: ['code'],
    token_endpoint_auth_method: method,
  };
  const { registerClient } = await oauthHelpers();
  const register = (withScope?: string) =>
    registerClient(authority.url, {
      metadata,
      clientMetadata,
      scope: withScope,
      fetchFn: registrationFetch(redirectUri),
    });
  try {
    // Some issuers let a client ask for scopes that they do not let it register.
    return await register(scope).catch((error) => (scope && error.status < 500 ? register() : Promise.reject(error)));
  } catch (error) {
    if (!metadata) {
      throw new Error(
        'the server publishes no OAuth metadata. If it takes a token, give that in "headers". Otherwise set auth.issuer',
      );
    }
    throw unregistered(
      `would not register the gateway (${describeFailure(error)}). If it refuses the redirect, set auth.redirectUri`,
    );
  }
}

/** A grant that cannot be read is replaced, unless a later release wrote it. */
function ignoreDamagedGrant(error: unknown): undefined {
  if (error instanceof GatewayError && error.code === 'login-required') return undefined;
  throw error;
}

async function readRedirect({ searchParams: query }: URL, state: string, { metadata }: AuthorizationServer) {
  if (query.get('state') !== state) throw new Error('that address belongs to another sign-in: its state differs');
  const iss = query.get('iss') ?? undefined;
  // The issuer is checked before the error is read, since an error from the wrong issuer is forged too (RFC 9207).
  const issParameterSupported = metadata?.authorization_response_iss_parameter_supported === true;
  const { validateAuthorizationResponseIssuer } = await oauthHelpers();
  validateAuthorizationResponseIssuer({ iss, expectedIssuer: metadata?.issuer, issParameterSupported });
  const authorizationCode = query.get('code');
  if (authorizationCode) return { authorizationCode, iss };
  const reason = `${query.get('error')} ${query.get('error_description') ?? ''}`;
  throw new Error(`the sign-in was refused: ${clip(reason.trim())}`);
}

export async function logIn(login: Login): Promise<Grant> {
  const { serverUrl, auth, store, challenge, redirectUri } = login;
  const helpers = await oauthHelpers();
  const { authority, scope: needed } = await discover(serverUrl, challenge, auth);
  const { metadata } = authority;
  if (metadata && !metadata.authorization_endpoint) {
    throw new Error(`${authority.issuer} has no sign-in page. Use an auth of the type client_credentials`);
  }
  const earlier = await store.read().catch(ignoreDamagedGrant);
  const sameIssuer = earlier && isSameIssuer(earlier.authority.issuer, authority.issuer);
  // A configured client, and above all its secret, belongs to the issuer that it was registered with.
  if (earlier && !sameIssuer && earlier.client.client_id === auth.clientId && !auth.issuer) {
    throw new Error(
      `auth.clientId was last used at ${earlier.authority.issuer}, and the server now names ${authority.issuer}. If the client is registered there too, set auth.issuer to that`,
    );
  }
  const wantedScope = sameIssuer ? earlier.wantedScope : undefined;
  const offline = metadata?.scopes_supported?.includes('offline_access') ? 'offline_access' : undefined;
  const scope = helpers.computeScopeUnion(needed, wantedScope && earlier?.scope, wantedScope, offline);

  const client: OAuthClientInformationMixed = await clientFor(login, authority, scope);
  const clientInformation = auth.clientSecret ? { ...client, client_secret: auth.clientSecret } : client;
  const state = randomUUID();
  const request = { ...authority, clientInformation, redirectUrl: redirectUri, scope, state };
  const { authorizationUrl, codeVerifier } = await helpers.startAuthorization(authority.url, request);
  if (!/^https?:$/.test(authorizationUrl.protocol)) throw new Error('the sign-in page is not a web address');
  for (const [name, value] of Object.entries({ ...OFFLINE_PARAMETERS, ...auth.authorizationParams })) {
    if (value === '') authorizationUrl.searchParams.delete(name);
    else authorizationUrl.searchParams.set(name, value);
  }

  const redirect = await login.visit(authorizationUrl, state);
  const authorization = await readRedirect(redirect, state, authority);

  const requestedAt = Date.now();
  const exchange = { ...request, ...authorization, codeVerifier, redirectUri, fetchFn: tokenFetch(clientInformation) };
  const tokens = await helpers.exchangeAuthorization(authority.url, exchange);
  const grant: Grant = {
    version: 1,
    id: randomUUID(),
    authority,
    client,
    token: tokenFrom(tokens, requestedAt),
    refreshToken: tokens.refresh_token,
    scope,
    // An issuer may leave offline_access out of its list, and still want it in a refresh.
    grantedScope: helpers.computeScopeUnion(tokens.scope ?? scope, offline),
    wantedScope,
  };
  await store.exclusively(() => store.write(grant));
  return grant;
}
