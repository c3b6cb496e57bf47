import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { boundedFetch } from '../../base/network.js';
import { oauthHelpers, readChallenge } from './tokens.js';

/** Who issues a server's tokens, and what to ask them for. */
export interface Authority {
  issuer: string;
  url: string;
  metadata: AuthorizationServerMetadata | undefined;
  /** RFC 8707: the server as its own metadata names it. */
  resource: string | undefined;
}

export interface Wish {
  /** The only issuer to accept. */
  issuer?: string;
  scopes: readonly string[];
}

/** The metadata was read, and is not for this server or this config. */
export class MetadataMismatch extends Error {}

export const isSameIssuer = (one: string, other: string): boolean =>
  one.replace(/\/$/, '') === other.replace(/\/$/, '');

export async function discover(serverUrl: string, challenge: string | undefined, wish: Wish) {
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
  if (wish.issuer && !isSameIssuer(wish.issuer, issuer)) {
    throw new MetadataMismatch(`the server names the issuer ${issuer}, and auth.issuer allows only ${wish.issuer}`);
  }
  // With no word from the challenge or the config, the specification asks for all that the server lists.
  const scope =
    helpers.computeScopeUnion(challenged, ...wish.scopes) ??
    (resourceMetadata?.scopes_supported?.join(' ') || undefined);
  return { authority: { issuer, url, metadata, resource } satisfies Authority, scope };
}
