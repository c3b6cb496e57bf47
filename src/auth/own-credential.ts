import { shellQuote } from '../base/text.js';
import type { Config, ServerConfig } from '../config/config.js';
import type { Authorizer } from '../mcp/connection.js';
import type { Store } from '../store/store.js';
import { GrantCredential } from './oauth/grant-credential.js';
import { grantStore } from './oauth/grant-store.js';
import { RequestedToken } from './oauth/requested-token.js';
import { TokenClient } from './oauth/token-client.js';

/** A token that the gateway obtains for itself. */
export interface OwnCredential extends Authorizer {
  /** Changes when the upstream would see another account, and not when a token is refreshed. */
  readonly identity: string;
  /** The current and recent tokens, which must be kept out of errors and logs. */
  readonly secrets: string[];
  /** Reads the stored grant, with no network, so that `identity` is known. It never rejects. */
  load?(): Promise<void>;
  /** Calls `changed` after a new login. The function that it returns stops watching, once it is safe to exit. */
  watch?(changed: () => void): () => Promise<void>;
}

export function ownCredential(server: ServerConfig, config: Config, store: Store): OwnCredential | undefined {
  const { auth, endpoint } = server;
  if (!('url' in endpoint)) return undefined;
  if (auth?.type === 'client_credentials') {
    return new RequestedToken(new TokenClient(server, auth, store.records), { grant_type: 'client_credentials' });
  }
  if (auth?.type !== 'oauth') return undefined;
  const command = config.soleServer
    ? 'mcp-rest login <url>'
    : `mcp-rest login ${shellQuote(server.name)} --config <file>`;
  return new GrantCredential(auth, grantStore(server, config, store), command);
}
