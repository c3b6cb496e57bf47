// The config as the rest of the gateway sees it: checked, with units parsed, defaults applied and paths resolved. It is
// frozen, so a reload builds a new one and never changes the one that running calls hold.

import type { AuthSettings, CallerSettings, FileSettings, Limits, Listen, ServerSettings } from './schema.js';

export type OAuthConfig = Extract<AuthSettings, { type: 'oauth' }> & {
  /** Set for a URL on the command line, which uses a grant if `mcp-rest login` has made one and needs none otherwise. */
  optional?: boolean;
};

export type ClientCredentialsConfig = Extract<AuthSettings, { type: 'client_credentials' }>;

export interface PassthroughConfig {
  type: 'passthrough';
  /** Maps each of the upstream's headers or variables to the caller's header that fills it, in lower case. */
  forward: Record<string, string>;
  /** The values that are sent to list tools. They are never sent with a call. */
  discovery: Record<string, string> | undefined;
}

export interface CommandEndpoint {
  type: 'stdio' | 'lines';
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string | undefined;
}

export interface RemoteEndpoint {
  /** `detect` tries Streamable HTTP and then the older HTTP+SSE. */
  type: 'http' | 'sse' | 'detect';
  url: string;
  headers: Record<string, string>;
}

export type Endpoint = CommandEndpoint | RemoteEndpoint;

type ResolvedKeys = 'type' | 'command' | 'args' | 'env' | 'envFile' | 'cwd' | 'url' | 'headers' | 'auth' | 'disabled';

export interface ServerConfig extends Omit<ServerSettings, ResolvedKeys> {
  name: string;
  endpoint: Endpoint;
  auth: PassthroughConfig | OAuthConfig | ClientCredentialsConfig | undefined;
  timeout: number;
  /** Whether any of its tools can be cached. */
  caches: boolean;
  /** The configured values that must not show in errors or logs. */
  secrets: string[];
}

export interface Config {
  /** This is absent when one server was named on the command line, and routes then have no `/{server}`. */
  file: string | undefined;
  listen: Listen;
  redis: string | undefined;
  secret: string | undefined;
  stateDir: string;
  logLevel: Exclude<FileSettings['logLevel'], 'warning'>;
  limits: Limits;
  callers: CallerSettings | undefined;
  servers: ServerConfig[];
}

/** The name of a server that was given on the command line. */
export const SOLE_SERVER = 'default';

export const isLoopback = (host: string): boolean =>
  /^(localhost|.+\.localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
