import type { OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import type { Authority } from './discovery.js';
import type { Token } from './tokens.js';

/** What a login leaves behind. This is a stored format: a change needs a new version and a migration. */
export interface Grant {
  version: 1;
  /** New with each login, and the same across refreshes. */
  id: string;
  /** The client and the tokens are only ever shown to this issuer. */
  authority: Authority;
  /** A configured client's secret stays in the config. */
  client: OAuthClientInformationMixed;
  token: Token;
  refreshToken: string | undefined;
  scope: string | undefined;
  /** Scopes that the server has asked for since, for the next login to add. */
  wantedScope?: string;
  /** The issuer has refused the refresh token, so it is not sent again. */
  revoked?: boolean;
}
