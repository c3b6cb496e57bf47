// Exchanges each caller's JWT for a vendor token in that caller's name (RFC 8693). A token is kept under the id of its
// subject's credential, and is only ever reached through that id, so no caller is sent upstream with another's token.
// The caller's JWT goes to the issuer and never to the MCP server.

import { LRUCache } from 'lru-cache';
import { GatewayError } from '../../base/errors.js';
import type { ServerConfig } from '../../config/config.js';
import type { Store } from '../../store/store.js';
import type { OwnCredential } from '../own-credential.js';
import type { Credential } from '../passthrough.js';
import { TokenDenied } from './oauth-fetch.js';
import { RequestedToken } from './requested-token.js';
import { TokenClient } from './token-client.js';
import { tokenError } from './tokens.js';

const MAX_SUBJECTS = 10_000;

const grantFor = (subjectToken: string) => ({
  grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
  subject_token: subjectToken,
  subject_token_type: 'urn:ietf:params:oauth:token-type:access_token',
});

function exchangeError(cause: unknown): GatewayError {
  if (!(cause instanceof TokenDenied) || cause.concernsClient) return tokenError(cause);
  const detail = `The authorization server would not exchange your token (${cause.message}).`;
  return new GatewayError('upstream-denied', detail, { status: 403, upstream: { status: 401 } });
}

export class TokenExchange {
  #subjects = new LRUCache<string, { subjectToken: string; token: RequestedToken }>({ max: MAX_SUBJECTS });

  private constructor(private readonly client: TokenClient) {}

  /** Returns undefined for a server that does not exchange tokens. */
  static for(server: ServerConfig, store: Store): TokenExchange | undefined {
    const { auth, endpoint } = server;
    if (auth?.type !== 'token_exchange' || !('url' in endpoint)) return undefined;
    return new TokenExchange(new TokenClient(server, auth, store.records));
  }

  /** Must be called for each call before it uses a session, so that the next exchange shows the caller's latest JWT. */
  admit({ id, subjectToken }: Credential): void {
    if (subjectToken === undefined) {
      throw new GatewayError(
        'forbidden',
        "This server is called in the caller's own name, so it needs a JWT and not a key.",
      );
    }
    const subject = this.#subjectOf(id, subjectToken);
    if (subject.subjectToken === subjectToken) return;
    subject.subjectToken = subjectToken;
    subject.token.replaceGrant(grantFor(subjectToken));
  }

  /** Returns the authorizer for the session of a caller who was admitted. */
  authorizerFor({ id, subjectToken = '' }: Credential): OwnCredential {
    // A session can outlive its subject's place in the cache, so the token is looked up each time.
    const current = () => this.#subjectOf(id, subjectToken).token;
    return {
      identity: id,
      get secrets() {
        return current().secrets;
      },
      header: () => current().header(),
      recover: (denial, sentHeader, isRetry) => current().recover(denial, sentHeader, isRetry),
    };
  }

  #subjectOf(id: string, subjectToken: string) {
    const known = this.#subjects.get(id);
    if (known) return known;
    const subject = { subjectToken, token: new RequestedToken(this.client, grantFor(subjectToken), exchangeError) };
    this.#subjects.set(id, subject);
    return subject;
  }
}
