import { shellQuote } from '../base/text.js';
import type { Config, ServerConfig } from '../config/config.js';
import type { Authorizer } from '../mcp/connection.js';
import type { Store } from '../store/store.js';
import { ClientCredentials } from './oauth/client-credentials.js';
import { GrantKeeper } from './oauth/grant-keeper.js';
import { grantStore } from './oauth/grant-store.js';

/** A token that the gateway obtains for itself. */
export interface OwnCredential extends Authorizer {
  /** Changes when the upstream would see another account, and not when a token is refreshed. */
  readonly identity: string;
  /** Recent tokens, to be kept out of errors and logs. */
  readonly secrets: string[];
  /** Calls `changed` after a new login. Returns a function that stops watching, and resolves when it is safe to exit. */
  watch?(changed: () => void): () => Promise<void>;
}

export function ownCredential(server: ServerConfig, config: Config, store: Store): OwnCredential | undefined {
  const { auth, endpoint } = server;
  if (!('url' in endpoint)) return undefined;
  if (auth?.type === 'client_credentials') return new ClientCredentials(endpoint.url, auth);
  if (auth?.type !== 'oauth') return undefined;
  const command = config.file ? `mcp-rest login ${shellQuote(server.name)} --config <file>` : 'mcp-rest login <url>';
  return new GrantKeeper(auth, grantStore(server, config, store), command);
}
