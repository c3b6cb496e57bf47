// Finds the authorization server of an MCP server (RFC 9728 and RFC 8414), and the scopes to ask it for. What is found
// decides where a client's secret is sent, so nothing is guessed during an outage: metadata that could not be fetched is
// an error, and only metadata that is known to be absent leads to a fallback.

import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { isOutage, lenientFetch } from './oauth-fetch.js';
import { describeFailure, oauthHelpers, readChallenge } from './tokens.js';

/** Who issues a server's tokens, and what to ask them for. */
export interface AuthorizationServer {
  issuer: string;
  url: string;
  metadata: AuthorizationServerMetadata | undefined;
  /** The MCP server's name for itself, which is sent as the `resource` parameter (RFC 8707). */
  resource: string | undefined;
}

export interface DiscoverySettings {
  /** The only issuer to accept. */
  issuer?: string;
  authorizationUrl?: string;
  tokenUrl?: string;
  resource?: string | false;
  scopes: readonly string[];
}

export interface Discovery {
  authority: AuthorizationServer;
  scope: string | undefined;
}

/** The metadata could be read, but does not match this server or its config. */
export class MetadataMismatch extends Error {}

export const isSameIssuer = (one: string, other: string): boolean =>
  one.replace(/\/$/, '') === other.replace(/\/$/, '');

/** Returns the `resource` parameter to send, where the config has the last word. */
export const resourceFor = ({ resource }: DiscoverySettings, discovered: string | undefined): string | undefined =>
  (resource ?? discovered) || undefined;

/** Runs a helper that tries several well-known URLs. If it finds nothing and one of them had an outage, that is thrown. */
async function lookUp<Found>(find: (fetchFn: ReturnType<typeof lenientFetch>) => Promise<Found | undefined>) {
  let outage: unknown;
  const found = await find(async (url, init) => {
    const response = await lenientFetch()(url, init).catch((error) => {
      outage = error;
      throw error;
    });
    if (isOutage(response.status)) outage = new Error(`${url} answered HTTP ${response.status}`);
    return response;
  });
  if (!found && outage) throw outage;
  return found;
}

async function resourceMetadataOf(
  serverUrl: string,
  resourceMetadataUrl: URL | undefined,
  settings: DiscoverySettings,
) {
  const helpers = await oauthHelpers();
  // The helper throws alike for metadata that is absent and for an outage. `lookUp` tells the two apart.
  const metadata = await lookUp((fetchFn) =>
    helpers.discoverOAuthProtectedResourceMetadata(serverUrl, { resourceMetadataUrl }, fetchFn).catch(() => undefined),
  );
  if (!metadata && resourceMetadataUrl && !settings.issuer && !settings.tokenUrl) {
    throw new Error(`the metadata that the server names, ${resourceMetadataUrl}, cannot be read. Set auth.issuer`);
  }
  const requestedResource = helpers.resourceUrlFromServerUrl(serverUrl);
  const configuredResource = metadata?.resource;
  // A configured `resource` replaces the server's name for itself, so that name is then never sent.
  if (
    configuredResource &&
    !settings.resource &&
    !helpers.checkResourceAllowed({ requestedResource, configuredResource })
  ) {
    throw new MetadataMismatch(
      `the server's metadata describes another resource, ${configuredResource}. If that is this server, set auth.resource to it`,
    );
  }
  return metadata;
}

async function issuerMetadataAt(url: string): Promise<AuthorizationServerMetadata | undefined> {
  const { discoverAuthorizationServerMetadata } = await oauthHelpers();
  return lookUp((fetchFn) => discoverAuthorizationServerMetadata(url, { fetchFn, skipIssuerValidation: true })).catch(
    (error) => {
      throw new Error(`the metadata of ${url} cannot be read: ${describeFailure(error)}`);
    },
  );
}

/** RFC 8414 §3.3 says that metadata must name the URL it was found at as its issuer. `pinned` can allow another. */
async function checkedIssuer(url: string, pinned: string | undefined): Promise<Omit<AuthorizationServer, 'resource'>> {
  const metadata = await issuerMetadataAt(url);
  const issuer = metadata?.issuer ?? url;
  if (pinned && !isSameIssuer(pinned, issuer)) {
    throw new MetadataMismatch(`the server names the issuer ${issuer}, and auth.issuer allows only ${pinned}`);
  }
  if (isSameIssuer(issuer, url)) return { issuer, url, metadata };
  if (!pinned) {
    throw new MetadataMismatch(
      `the metadata of ${url} names another issuer, ${issuer}. If you trust that issuer, set auth.issuer to it`,
    );
  }
  // Anyone can write the pinned issuer's name above endpoints of their own, so only its own origin is believed.
  return new URL(url).origin === new URL(pinned).origin ? { issuer, url, metadata } : checkedIssuer(pinned, pinned);
}

/** Stands in for the metadata of an issuer whose endpoints are in the config. */
function configuredIssuer(issuer: string, tokenUrl: string, authorizationUrl = tokenUrl) {
  const endpoints = { token_endpoint: tokenUrl, authorization_endpoint: authorizationUrl };
  return { issuer, url: issuer, metadata: { issuer, ...endpoints, response_types_supported: ['code'] } };
}

export async function discover(
  serverUrl: string,
  challenge: string | undefined,
  settings: DiscoverySettings,
): Promise<Discovery> {
  const { issuer, tokenUrl, authorizationUrl, scopes } = settings;
  const { resourceMetadataUrl, scope: challenged } = await readChallenge(challenge);
  const ofResource = await resourceMetadataOf(serverUrl, resourceMetadataUrl, settings);
  const named = ofResource?.authorization_servers?.[0];
  // Before revision 2025-06-18, a server published no such metadata and was its own issuer.
  const found = tokenUrl
    ? configuredIssuer(issuer ?? named ?? new URL(tokenUrl).origin, tokenUrl, authorizationUrl)
    : await checkedIssuer(named ?? issuer ?? new URL('/', serverUrl).href, issuer);
  // If neither the challenge nor the config names a scope, the specification says to ask for all that are listed.
  const scope =
    (await oauthHelpers()).computeScopeUnion(challenged, ...scopes) ??
    (ofResource?.scopes_supported?.join(' ') || undefined);
  return { authority: { ...found, resource: resourceFor(settings, ofResource?.resource) }, scope };
}
