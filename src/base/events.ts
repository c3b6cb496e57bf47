import { EventEmitter } from 'node:events';
import type { GatewayError } from './errors.js';

export type ServerState = 'starting' | 'up' | 'down' | 'login-required' | 'per-caller';

/** How a call to a cached tool was served. Every result but `miss` and `bypass` saved an upstream call. */
export type CacheResult = 'hit' | 'stale' | 'joined' | 'miss' | 'bypass';

/** Who sent a request, as far as that is known. */
export interface Origin {
  requestId: string;
  caller?: string | undefined;
  /** The client's IP address, for a request that came over HTTP. */
  from?: string | undefined;
  traceId?: string | undefined;
}

export interface CallEvent extends Origin {
  /** These two are set only for names that exist, so that callers cannot invent labels. */
  server: string | undefined;
  tool: string | undefined;
  /** The name of the route, for a call that came through one. */
  route: string | undefined;
  /** What the caller asked for, whether or not it exists. */
  address: { server: string; name: string };
  /** For the audit trail alone. They must not reach a log. */
  args: { readonly text: string } | undefined;
  ms: number;
  cache: CacheResult | undefined;
  replayed: boolean;
  /** What the caller got in place of a result. */
  error: GatewayError | undefined;
}

export interface RefusalEvent extends Origin {
  method?: string;
  /** Without the query, which may hold arguments. */
  path?: string;
  error: GatewayError;
}

export interface Notice {
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  server?: string;
}

/** What the core reports. Logs, metrics, usage, traces and the audit trail are all made from these. */
export class Events extends EventEmitter<{
  call: [CallEvent];
  /** A request that failed before it became a call. */
  refusal: [RefusalEvent];
  /** A request left for an upstream. */
  sent: [{ server: string; name: string; caller?: string | undefined }];
  purge: [Origin & { server?: string | undefined; tool?: string | undefined }];
  /** The config was read again. `error` says why it was not taken. */
  reload: [{ error?: string }];
  server: [{ server: string; state: ServerState; error?: GatewayError }];
  notice: [Notice];
}> {}
