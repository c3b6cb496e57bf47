// What goes into the pipeline, what passes through its layers, and what comes out.
import type { IncomingHttpHeaders } from 'node:http';
import type { Caller } from '../auth/caller.js';
import type { Callers } from '../auth/callers.js';
import type { Cancellation } from '../base/cancellation.js';
import { GatewayError } from '../base/errors.js';
import type { CacheResult, Events } from '../base/events.js';
import type { Json } from '../base/json.js';
import { formatDuration } from '../base/units.js';
import type { Awaitable } from '../base/waiting.js';
import type { Tool } from '../catalog/tool.js';
import type { Limits } from '../config/schema.js';
import type { Ask, Progress, Requester, Trace } from '../mcp/connection.js';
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
  onAdmitted?(call: Call): Awaitable<Answer | undefined>;
}

export interface Call extends Requester {
  readonly request: CallRequest;
  readonly upstream: Upstream;
  readonly session: Session;
  readonly tool: Tool;
  readonly args: Json;
  readonly timeoutMs: number;
}

export interface CacheReport {
  result: CacheResult;
  /** The value of `Cache-Status` (RFC 9211). */
  status: string;
  /** Present when the answer is, or came from, an entry. */
  entry?: { ageMs: number; ttlMs: number; etag: string };
}

export interface Answer {
  /** The JSON that the contract's result table gives. */
  body: string | Buffer;
  /** The MCP result as it came. Finding its text takes a pass over the message, so read it only when needed. */
  result: { readonly text: string };
  /** The kinds of block that `body` leaves out. */
  omitted: string | undefined;
  cache?: CacheReport;
  replayed?: boolean;
}

/** The answer that a cache entry or a record holds. */
export function storedAnswer(
  { body, result, omitted }: { body: Answer['body']; result: string; omitted?: string | undefined },
  cache?: CacheReport,
): Answer {
  return { body, result: { text: result }, omitted, cache };
}

export type Invoke = (call: Call) => Promise<Answer>;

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
