// Takes a caller's vendor credential from its request, to be forwarded to one server. Only the headers that the config
// names are taken, and never one that holds a credential for the gateway itself.

import type { IncomingHttpHeaders } from 'node:http';
import { digest } from '../base/digest.js';
import type { Endpoint, ServerConfig } from '../config/config.js';
import type { Caller } from './caller.js';
import { type Callers, withoutBearer } from './callers.js';

/** What one caller forwards to one server. */
export interface Credential {
  /** A digest of the values, and so safe to store. It is empty when the caller sent none. */
  readonly id: string;
  /** The values, under the name of the upstream's header or variable. */
  readonly values: Record<string, string>;
  /** For a token exchange, the caller's JWT. The id then stands for its subject, so that it outlives each JWT. */
  readonly subjectToken?: string;
}

/** Whether the upstream sees each caller under a credential of the caller's own. */
export const isPerCaller = ({ auth }: ServerConfig): boolean =>
  auth?.type === 'passthrough' || auth?.type === 'token_exchange';

function exchangedCredential({ settings }: Callers, caller: Caller | undefined): Credential {
  if (!caller?.jwt) return { id: '', values: {} };
  return { id: digest(JSON.stringify([settings?.jwt?.issuer, caller.id])), values: {}, subjectToken: caller.jwt };
}

/** The caller headers that a server takes. */
export function forwardedHeaders({ auth }: ServerConfig): string[] {
  return auth?.type === 'passthrough' ? [...new Set(Object.values(auth.forward))] : [];
}

export function forwardedCredential(
  { auth, endpoint }: ServerConfig,
  headers: IncomingHttpHeaders,
  callers: Callers,
  caller?: Caller,
): Credential | undefined {
  if (auth?.type === 'token_exchange') return exchangedCredential(callers, caller);
  if (auth?.type !== 'passthrough') return undefined;
  const values: Record<string, string> = {};
  for (const [name, header] of Object.entries(auth.forward)) {
    const value = headers[header];
    if (typeof value !== 'string' || value === '' || callers.isGatewayCredential(value)) continue;
    // "Bearer " is taken off a value that goes to a variable, or to another header that is not an Authorization.
    values[name] = 'url' in endpoint && (name === header || /authorization$/.test(name)) ? value : withoutBearer(value);
  }
  const text = JSON.stringify(values);
  return { id: text === '{}' ? '' : digest(text), values };
}

export function withCredential(endpoint: Endpoint, values: Record<string, string> | undefined): Endpoint {
  return 'url' in endpoint
    ? { ...endpoint, headers: { ...endpoint.headers, ...values } }
    : { ...endpoint, env: { ...endpoint.env, ...values } };
}
