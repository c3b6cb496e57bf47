// Finds the authorization server of an MCP server (RFC 9728 and RFC 8414), and the scopes to ask it for. What is found
// decides where a client's secret is sent, so nothing is guessed during an outage: metadata that could not be fetched is
// an error, and only metadata that is known to be absent leads to a fallback.

import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { fetchIssuerMetadata, fetchResourceMetadata, type ResourceMetadata } from './metadata.js';
import { oauthHelpers, readChallenge } from './tokens.js';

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

export class OtherIssuer extends MetadataMismatch {
  constructor(
    readonly named: string,
    allowed: string,
  ) {
    super(`the server names the issuer ${named}, and auth.issuer allows only ${allowed}`);
  }
}

export const isSameIssuer = (one: string, other: string): boolean =>
  one.replace(/\/$/, '') === other.replace(/\/$/, '');

/** Returns the `resource` parameter to send, where the config has the last word. */
export const resourceFor = ({ resource }: DiscoverySettings, discovered: string | undefined): string | undefined =>
  (resource ?? discovered) || undefined;

async function resourceMetadataOf(serverUrl: string, named: URL | undefined, settings: DiscoverySettings) {
  const knowsIssuer = Boolean(settings.issuer || settings.tokenUrl);
  const metadata = await fetchResourceMetadata(serverUrl, named).catch((error) => {
    // Some servers answer every unknown path with a 500. The config can say all that their metadata would.
    if (knowsIssuer && settings.resource !== undefined) return undefined;
    throw error;
  });
  if (!metadata && named && !knowsIssuer) {
    throw new Error(`the metadata that the server names, ${named}, cannot be read. Set auth.issuer`);
  }
  return metadata;
}

/** A server that could name any resource could have a token made for another server, and then use it there. */
async function checkedResource(serverUrl: string, { resources }: ResourceMetadata): Promise<string> {
  const { checkResourceAllowed, resourceUrlFromServerUrl } = await oauthHelpers();
  const requestedResource = resourceUrlFromServerUrl(serverUrl);
  const isThisServer = (name: string) =>
    URL.canParse(name) && checkResourceAllowed({ requestedResource, configuredResource: name });
  const resource = resources.find(isThisServer);
  if (resource) return resource;
  throw new MetadataMismatch(
    `the server's metadata describes another resource, ${resources[0]}. If that is this server, set auth.resource to it`,
  );
}

/** RFC 8414 §3.3 says that metadata must name the URL it was found at as its issuer. `pinned` can allow another. */
async function checkedIssuer(url: string, pinned: string | undefined): Promise<Omit<AuthorizationServer, 'resource'>> {
  const metadata = await fetchIssuerMetadata(url);
  const issuer = metadata?.issuer ?? url;
  if (pinned && !isSameIssuer(pinned, issuer)) throw new OtherIssuer(issuer, pinned);
  if (isSameIssuer(issuer, url)) return { issuer, url, metadata };
  if (!pinned) {
    throw new MetadataMismatch(
      `the metadata of ${url} names another issuer, ${issuer}. If you trust that issuer, set auth.issuer to it`,
    );
  }
  // Anyone can write the pinned issuer's name above endpoints of their own, and some issuers host their users' files.
  // So the document is believed only if it and its token endpoint are both on the pinned issuer's origin.
  const isAtPinned = (one = '') => URL.parse(one)?.origin === new URL(pinned).origin;
  return isAtPinned(url) && isAtPinned(metadata?.token_endpoint)
    ? { issuer, url, metadata }
    : checkedIssuer(pinned, pinned);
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
  // Where the config sets `resource`, the server's name for itself is not sent, and so needs no check.
  const resource =
    ofResource && settings.resource === undefined ? await checkedResource(serverUrl, ofResource) : undefined;
  const named = ofResource?.issuers.find((one) => issuer && isSameIssuer(one, issuer)) ?? ofResource?.issuers[0];
  // Before revision 2025-06-18, a server published no such metadata and was its own issuer.
  const found = tokenUrl
    ? configuredIssuer(issuer ?? named ?? new URL(tokenUrl).origin, tokenUrl, authorizationUrl)
    : await checkedIssuer(named ?? issuer ?? new URL('/', serverUrl).href, issuer);
  // If neither the challenge nor the config names a scope, the specification says to ask for all that are listed.
  const scope =
    (await oauthHelpers()).computeScopeUnion(challenged, ...scopes) ?? (ofResource?.scopes.join(' ') || undefined);
  return { authority: { ...found, resource: resourceFor(settings, resource) }, scope };
}
