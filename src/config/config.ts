import type { AuthSettings, CallerSettings, FileSettings, Limits, Listen, ServerSettings } from './schema.js';

export type OAuthConfig = Extract<AuthSettings, { type: 'oauth' }> & {
  /** For a bare URL: use a grant if `mcp-rest login` has made one, and otherwise send nothing. */
  optional?: boolean;
};

export type ClientCredentialsConfig = Extract<AuthSettings, { type: 'client_credentials' }>;

export interface PassthroughConfig {
  type: 'passthrough';
  /** The upstream's header or variable ← the caller's header, in lower case. */
  forward: Record<string, string>;
  /** Values for listing tools alone. */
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

type LinkSettings = 'type' | 'command' | 'args' | 'env' | 'envFile' | 'cwd' | 'url' | 'headers' | 'auth' | 'disabled';

export interface ServerConfig extends Omit<ServerSettings, LinkSettings> {
  name: string;
  endpoint: Endpoint;
  auth: PassthroughConfig | OAuthConfig | ClientCredentialsConfig | undefined;
  timeout: number;
  /** Whether any of its tools can be cached. */
  caches: boolean;
  /** Configured values that must not show in errors or logs. */
  secrets: string[];
}

export interface Config {
  /** Absent when one server was named on the command line; routes then have no `/{server}`. */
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
