import { EventEmitter } from 'node:events';
import type { GatewayError } from './errors.js';

export type ServerState = 'starting' | 'up' | 'down' | 'login-required' | 'per-caller';

/** How a call to a cached tool was served. Every result but `miss` and `bypass` saved an upstream call. */
export type CacheResult = 'hit' | 'stale' | 'joined' | 'miss' | 'bypass';

export interface CallEvent {
  requestId: string;
  caller: string | undefined;
  /** Set only for names that exist, so that callers cannot invent labels. */
  server: string | undefined;
  tool: string | undefined;
  ms: number;
  cache: CacheResult | undefined;
  /** What the caller got in place of a result. */
  error: GatewayError | undefined;
}

export interface Notice {
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  server?: string;
}

/** What the core reports. Logs and metrics are its only listeners. */
export class Events extends EventEmitter<{
  call: [CallEvent];
  /** A request that failed before it became a call. */
  refusal: [{ requestId: string; error: GatewayError }];
  /** A request left for an upstream. */
  sent: [{ server: string; name: string }];
  server: [{ server: string; state: ServerState; error?: GatewayError }];
  notice: [Notice];
}> {}
