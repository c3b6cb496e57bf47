// Fetches the metadata of a protected resource (RFC 9728) and of an issuer (RFC 8414, OpenID Connect Discovery). The
// official client refuses a document for faults in members that nobody reads, and takes an outage for "no metadata".
// Here only the members in use must be sound, and undefined means that every URL answered and none had a document.

import type { AuthorizationServerMetadata } from '@modelcontextprotocol/client';
import { messageOf } from '../../base/errors.js';
import { boundedFetch } from '../../base/network.js';
import { Json, type JsonObject } from '../../json/json.js';
import { filledMembers, isOutage } from './oauth-fetch.js';

export interface ResourceMetadata {
  /** The names that the server has for itself. The standard allows one, and some servers list several. */
  resources: string[];
  issuers: string[];
  scopes: string[];
}

const stringsIn = (value: unknown): string[] => [value].flat().filter((one) => typeof one === 'string');

/** A document is a JSON object that has the member `mark`. Many sites answer every unknown path with a page. */
async function firstDocument(urls: string[], mark: string): Promise<JsonObject | undefined> {
  let outage: Error | undefined;
  for (const url of new Set(urls)) {
    const response = await boundedFetch(url, { headers: { accept: 'application/json' } }).catch((error) => {
      throw new Error(`${withoutQuery(url)} cannot be reached: ${messageOf(error)}`);
    });
    const document = filledMembers(Json.tryParse(await response.text())?.fields ?? {});
    if (response.ok && mark in document) return document;
    if (isOutage(response.status)) outage ??= new Error(`${withoutQuery(url)} answered HTTP ${response.status}`);
  }
  if (outage) throw outage;
  return undefined;
}

/** A server's URL may have a key in its query. */
const withoutQuery = (url: string) => url.split('?')[0];

function partsOf(url: string) {
  const { origin, pathname, search } = new URL(url);
  return { origin, path: pathname.replace(/\/$/, ''), search };
}

/** `named` is the URL that the server's challenge gave, if any. */
export async function fetchResourceMetadata(serverUrl: string, named?: URL): Promise<ResourceMetadata | undefined> {
  const { origin, path, search } = partsOf(serverUrl);
  const root = `${origin}/.well-known/oauth-protected-resource`;
  const document = await firstDocument(named ? [named.href] : [root + path + search, root], 'resource');
  return (
    document && {
      resources: stringsIn(document.resource),
      issuers: stringsIn(document.authorization_servers),
      scopes: stringsIn(document.scopes_supported),
    }
  );
}

/** Returns an issuer's document unchecked. The order of the URLs is the one that the MCP specification gives. */
export function fetchIssuerDocument(issuer: string, mark: string): Promise<JsonObject | undefined> {
  const { origin, path } = partsOf(issuer);
  const urls = [
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}${path}/.well-known/oauth-authorization-server`,
  ];
  return firstDocument(urls, mark);
}

export async function fetchIssuerMetadata(issuer: string): Promise<AuthorizationServerMetadata | undefined> {
  const document = await fetchIssuerDocument(issuer, 'token_endpoint');
  if (!document) return undefined;
  for (const name of ['issuer', 'token_endpoint', 'authorization_endpoint', 'registration_endpoint']) {
    const isNeeded = name === 'issuer' || name in document;
    if (isNeeded && !/^https?:$/.test(URL.parse(String(document[name]))?.protocol ?? '')) {
      throw new Error(`the metadata of ${issuer} has no valid ${name}. Set auth.tokenUrl in its place`);
    }
  }
  return { response_types_supported: ['code'], ...document } as AuthorizationServerMetadata;
}
