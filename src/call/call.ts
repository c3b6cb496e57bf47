// What goes into the pipeline, what passes through its layers, and what comes out.
import type { IncomingHttpHeaders } from 'node:http';
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import type { Caller } from '../auth/caller.js';
import type { Callers } from '../auth/callers.js';
import { GatewayError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import { formatDuration } from '../base/units.js';
import type { Tool } from '../catalog/tool.js';
import type { Limits } from '../config/schema.js';
import type { Json } from '../json/json.js';
import type { Ask, Progress, Requester, Trace } from '../mcp/connection.js';
import type { CallResult } from '../results/result.js';
import type { Store } from '../store/store.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';

/** The request's `Cache-Control`. */
export interface Directives {
  noCache?: boolean;
  noStore?: boolean;
  onlyIfCached?: boolean;
  maxAgeMs?: number;
}

export interface CallRequest {
  id: string;
  caller: Caller;
  server: string;
  tool: string;
  /** Where a forwarded credential is taken from. */
  headers: IncomingHttpHeaders;
  /** Runs once the tool is known, since a query can only be read with its schema. */
  readArguments(tool: Tool): Json;
  cancellation: Cancellation;
  directives: Directives;
  idempotencyKey?: string;
  trace?: Trace;
  /** A job has the longer time limit, and a row of a batch waits out a short rate limit. */
  manner?: 'job' | 'row';
  onProgress?(progress: Progress): void;
  ask?: Ask;
  /** The call is allowed and valid, and is about to run. Returning an answer ends it with that instead. */
  onAdmitted?(call: Call): Awaitable<CallResult | undefined>;
}

export interface Call extends Requester {
  readonly request: CallRequest;
  readonly upstream: Upstream;
  readonly session: Session;
  readonly tool: Tool;
  readonly args: Json;
  readonly timeoutMs: number;
}

export type Invoke = (call: Call) => Promise<CallResult>;

export interface Services {
  readonly store: Store;
  readonly events: Events;
  readonly limits: Limits;
  readonly callers: Callers;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  /** How many writes are running on each server. */
  readonly writes: Map<string, number>;
}

export type Layer = (next: Invoke, services: Services) => Invoke;

export function timedOut(ms: number): GatewayError {
  const remedy = 'Raise the timeout, or send the call with "Prefer: respond-async".';
  return new GatewayError('upstream-timeout', `The call took longer than ${formatDuration(ms)}. ${remedy}`);
}
