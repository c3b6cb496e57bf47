// Finds the authorization server of an MCP server (RFC 9728 and RFC 8414), and the scopes to ask it for. Metadata that
// describes another resource, or names another issuer than the configured one, is an error.

import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { boundedFetch } from '../../base/network.js';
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
  scopes: readonly string[];
}

/** The metadata could be read, but does not match this server or its config. */
export class MetadataMismatch extends Error {}

export const isSameIssuer = (one: string, other: string): boolean =>
  one.replace(/\/$/, '') === other.replace(/\/$/, '');

export async function discover(serverUrl: string, challenge: string | undefined, settings: DiscoverySettings) {
  const helpers = await oauthHelpers();
  const { resourceMetadataUrl, scope: challenged } = await readChallenge(challenge);
  const found = await helpers.discoverOAuthServerInfo(serverUrl, { resourceMetadataUrl, fetchFn: boundedFetch });
  const { authorizationServerUrl: url, authorizationServerMetadata: metadata, resourceMetadata } = found;
  const resource = resourceMetadata?.resource;
  const requestedResource = helpers.resourceUrlFromServerUrl(serverUrl);
  if (resource && !helpers.checkResourceAllowed({ requestedResource, configuredResource: resource })) {
    throw new MetadataMismatch(`the server's metadata describes another resource, ${resource}`);
  }
  const issuer = metadata?.issuer ?? url;
  if (settings.issuer && !isSameIssuer(settings.issuer, issuer)) {
    throw new MetadataMismatch(`the server names the issuer ${issuer}, and auth.issuer allows only ${settings.issuer}`);
  }
  // If neither the challenge nor the config names a scope, the specification says to ask for all that are listed.
  const scope =
    helpers.computeScopeUnion(challenged, ...settings.scopes) ??
    (resourceMetadata?.scopes_supported?.join(' ') || undefined);
  return { authority: { issuer, url, metadata, resource } satisfies AuthorizationServer, scope };
}
