// The settings that say whose credential an upstream sees.

import * as z from 'zod';
import * as is from './values.js';

const passthrough = z.strictObject({
  type: z.literal('passthrough'),
  headers: z
    .record(is.headerName, is.headerName)
    .optional()
    .describe("Maps each upstream header to the caller's header that fills it."),
  env: z
    .record(is.word, is.headerName)
    .optional()
    .describe("Maps each variable of the child to the caller's header that fills it."),
  discoveryHeaders: is.headers.optional().describe('Sent to list tools, never with a call.'),
});

const clientSecret = is.word.optional().describe("That client's secret.");

const tokenRequest = {
  issuer: is.webUrl.optional().describe('The only authorization server that may be used.'),
  scopes: is.words.prefault([]).describe('Scopes to ask for, beyond those that the server names.'),
  resource: z
    .union([z.literal(false), is.word], 'must be false or a name, such as "api://crm"')
    .optional()
    .describe("The resource parameter; by default the server's own name for itself. false leaves it out."),
  tokenUrl: is.webUrl.optional().describe('The token endpoint, for an issuer that publishes no metadata.'),
};

/** These parameters make the flow safe, or have a setting of their own. */
const FLOW_PARAMETER = /^(response_type|client_id|redirect_uri|state|scope|resource|code_challenge(_method)?)$/;

const oauth = z.strictObject({
  type: z.literal('oauth'),
  clientId: is.word.optional().describe('A client registered beforehand.'),
  clientSecret,
  clientMetadataUrl: is.url('https').optional().describe('A client ID metadata document that you host.'),
  redirectUri: is.webUrl.optional().describe('Where the browser returns after the sign-in.'),
  authorizationUrl: is.webUrl.optional().describe('The sign-in page, for an issuer that publishes no metadata.'),
  authorizationParams: z
    .record(
      is.word.refine((name) => !FLOW_PARAMETER.test(name), 'is set by the login itself'),
      is.text,
    )
    .optional()
    .describe('Further parameters for the sign-in page. An empty value takes one out.'),
  ...tokenRequest,
});

const clientCredentials = z.strictObject({
  type: z.literal('client_credentials'),
  clientId: is.word.describe('The registered client.'),
  clientSecret,
  privateKey: is.word.optional().describe('A PEM private key that signs client assertions.'),
  algorithm: is.word.optional().describe('The signing algorithm; by default the usual one for the key.'),
  audience: is.word.optional().describe("The issuer's name for the server, where it asks for one."),
  ...tokenRequest,
});

const tokenExchange = clientCredentials.extend({ type: z.literal('token_exchange') });

export const auth = z.discriminatedUnion(
  'type',
  [passthrough, oauth, clientCredentials, tokenExchange],
  'must be "passthrough", "oauth", or an object whose type is one of those, "client_credentials" or "token_exchange"',
);
