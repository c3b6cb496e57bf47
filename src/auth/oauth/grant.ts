import type { OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import type { AuthorizationServer } from './discovery.js';
import type { Token } from './tokens.js';

/** What a login leaves behind. This is a stored format: any change but a new optional member needs a new version. */
export interface Grant {
  version: 1;
  /** Each login makes a new id, and a refresh keeps it. */
  id: string;
  /** The client and the tokens are only ever shown to this issuer. */
  authority: AuthorizationServer;
  /** A configured client's secret stays in the config. */
  client: OAuthClientInformationMixed;
  token: Token;
  refreshToken: string | undefined;
  /** The scopes that the login asked for. */
  scope: string | undefined;
  /** The scopes that the issuer granted. Grants from release 0.1 lack this. */
  grantedScope?: string;
  /** The scopes that the server has asked for since the login. The next login adds them. */
  wantedScope?: string;
  /** The issuer has denied the refresh token, so it is not sent again. */
  revoked?: boolean;
}
