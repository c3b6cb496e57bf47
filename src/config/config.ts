// The config as the rest of the gateway sees it: checked, with units parsed, defaults applied and paths resolved. It is
// frozen, so a reload builds a new one and never changes the one that running calls hold.

import type {
  AuthSettings,
  CallerSettings,
  FileSettings,
  Limits,
  Listen,
  RouteSettings,
  ServerSettings,
} from './schema.js';

export type OAuthConfig = Extract<AuthSettings, { type: 'oauth' }> & {
  /** Set for a URL on the command line, which uses a grant if `mcp-rest login` has made one and needs none otherwise. */
  optional?: boolean;
};

export type ClientCredentialsConfig = Extract<AuthSettings, { type: 'client_credentials' }>;

export type TokenExchangeConfig = Extract<AuthSettings, { type: 'token_exchange' }>;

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
  protocolVersion?: string;
}

export interface RemoteEndpoint {
  /** `detect` tries Streamable HTTP and then the older HTTP+SSE. */
  type: 'http' | 'sse' | 'detect';
  url: string;
  headers: Record<string, string>;
  protocolVersion?: string;
}

export type Endpoint = CommandEndpoint | RemoteEndpoint;

type ResolvedKeys =
  'type' | 'command' | 'args' | 'env' | 'envFile' | 'cwd' | 'url' | 'headers' | 'auth' | 'disabled' | 'protocolVersion';

export interface ServerConfig extends Omit<ServerSettings, ResolvedKeys> {
  name: string;
  endpoint: Endpoint;
  auth: PassthroughConfig | OAuthConfig | ClientCredentialsConfig | TokenExchangeConfig | undefined;
  timeout: number;
  /** Whether any of its tools can be cached. */
  caches: boolean;
  recording: { mode: 'record' | 'replay'; folder: string } | undefined;
  /** This server's own configured values that must not show in errors or logs. */
  secrets: string[];
}

export const ROUTE_METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;

/** A REST route over a tool. The values in `fixed` are JSON text, under the tool's names for them. */
export interface RouteConfig extends RouteSettings {
  method: (typeof ROUTE_METHODS)[number];
  /** The path as OpenAPI writes it, such as `/customers/{id}`. */
  path: string;
  /** The names between braces in the path, in order. */
  parameters: string[];
  name: string;
  server: string;
  /** The tool's own name, without its server. */
  tool: string;
}

/** Every path of a file or folder here is absolute, except `file`, which is as the user gave it. */
export interface Config {
  file: string | undefined;
  /** Whether one server was named on the command line, so that its routes have no `/{server}`. */
  soleServer: boolean;
  /** The files that `${file:…}` has read. A change in one of them calls for a reload. */
  secretFiles: string[];
  /** Sentences for the log, about parts of the file that are not served. */
  warnings: string[];
  listen: Listen;
  store: FileSettings['store'] | 'redis';
  redis: string | undefined;
  secret: string | undefined;
  stateDir: string;
  logLevel: Exclude<FileSettings['logLevel'], 'warning'>;
  audit: FileSettings['audit'];
  limits: Limits;
  callers: CallerSettings | undefined;
  openapi: FileSettings['openapi'];
  contract: string | undefined;
  routes: RouteConfig[];
  servers: ServerConfig[];
}

/** The name of a server that was given on the command line. */
export const SOLE_SERVER = 'default';

export const isLoopback = (host: string): boolean =>
  /^(localhost|.+\.localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
