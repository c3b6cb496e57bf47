// What goes into the pipeline, and what passes through its layers.

import type { IncomingHttpHeaders } from 'node:http';
import type { Cancellation } from '../async/cancellation.js';
import type { Caller } from '../auth/caller.js';
import type { Callers } from '../auth/callers.js';
import type { Credential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import { formatDuration } from '../base/units.js';
import type { Address, Operation } from '../catalog/operation.js';
import type { Tool } from '../catalog/tool.js';
import type { Config } from '../config/config.js';
import type { Limits } from '../config/schema.js';
import type { Contract } from '../contract/contract.js';
import type { Json } from '../json/json.js';
import type { Ask, Progress, Trace } from '../mcp/connection.js';
import type { MemoryBudget, Reservation } from '../memory/budget.js';
import type { PageRequest } from '../results/page.js';
import type { CallResult } from '../results/result.js';
import type { Store } from '../store/store.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import type { PullCache } from './layers/pull-cache.js';

/** The request's `Cache-Control`. */
export interface Directives {
  noCache?: boolean;
  noStore?: boolean;
  onlyIfCached?: boolean;
  maxAgeMs?: number;
}

/**
 * The arguments as they arrived. They are read only once the operation is found, because a query needs its schema.
 * A `fault` is the reason why the request cannot hold any, and is likewise reported only then.
 */
export type Input =
  { json: Json | undefined } | { body: Uint8Array | string } | { query: string } | { fault: GatewayError };

/** What a caller asks for. It is plain data: nothing in it calls back to where it came from. */
export interface CallRequest {
  id: string;
  caller: Caller;
  address: Address;
  /** The HTTP method, where the caller chose one. */
  method?: string;
  input: Input;
  /** Where a forwarded credential is taken from. */
  headers: IncomingHttpHeaders;
  cancellation: Cancellation;
  directives: Directives;
  idempotencyKey?: string;
  trace?: Trace;
  /** The client's IP address. */
  from?: string | undefined;
  /** A row of a batch or a page of a pull, which yields to calls that someone is waiting for. */
  background?: boolean;
  /** Set on a page of a pull, whose result gets no `result` setting. */
  page?: PageRequest;
  /** What the pages of that pull share in the cache. Its first page must be run before any other. */
  pull?: PullCache;
  /** The memory that the arguments take. The call keeps it until it ends. */
  reservation?: Reservation | undefined;
  /** Raises the time limit, as a job does. */
  leastTimeoutMs?: number;
}

/**
 * Gives a request every member. V8 makes a new hidden class each time that a copy of an object gains one, as the request
 * for a page or a job would, and all the code that reads it is then several times slower.
 */
export function newRequest(given: CallRequest): CallRequest {
  return {
    id: given.id,
    caller: given.caller,
    address: given.address,
    method: given.method,
    input: given.input,
    headers: given.headers,
    cancellation: given.cancellation,
    directives: given.directives,
    idempotencyKey: given.idempotencyKey,
    trace: given.trace,
    from: given.from,
    background: given.background,
    page: given.page,
    pull: given.pull,
    reservation: given.reservation,
    leastTimeoutMs: given.leastTimeoutMs,
  } satisfies Record<keyof CallRequest, unknown>;
}

/** A request that is allowed and valid, and so is ready to run. */
export interface Call {
  readonly request: CallRequest;
  readonly operation: Operation;
  readonly upstream: Upstream;
  /** What the caller forwards, where the server takes each caller's own credential. */
  readonly credential: Credential | undefined;
  readonly args: Json;
  readonly timeoutMs: number;
  /** The request's own, unless a layer has detached the call from its caller. */
  readonly cancellation: Cancellation;
  readonly onProgress?: (progress: Progress) => void;
  /** Puts the tool's questions to a person. Without it, a question ends the call. */
  readonly ask?: Ask;
}

export type ToolCall = Call & { readonly operation: { readonly tool: Tool } };

export const isToolCall = (call: Call): call is ToolCall => call.operation.tool !== undefined;

/** A call that the cache could not serve, with the session in which it is sent. */
export interface SessionCall extends Call {
  readonly session: Session;
}

/** Whose call it is: the caller's identity at the gateway or, with none, the digest of its forwarded credential. */
export const ownerOf = ({ request, credential }: Call): string | undefined => request.caller.id ?? credential?.id;

export interface Services {
  readonly config: Config;
  readonly store: Store;
  readonly events: Events;
  readonly limits: Limits;
  readonly memory: MemoryBudget;
  readonly callers: Callers;
  readonly contract: Contract | undefined;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  readonly tracing:
    | { aroundUpstreamCall(call: SessionCall, send: Invoke<SessionCall>): Promise<CallResult> }
    | undefined;
}

export type Invoke<Kind extends Call = Call> = (call: Kind) => Promise<CallResult>;

/** Wraps the layers inside it. It may serve the call itself, or pass the call to `next`. */
export type Layer<Kind extends Call = Call> = (next: Invoke<Kind>, services: Services) => Invoke<Kind>;

export function timedOut(ms: number): GatewayError {
  const remedy = 'Raise the timeout, or send the call with "Prefer: respond-async".';
  return new GatewayError('upstream-timeout', `The call took longer than ${formatDuration(ms)}. ${remedy}`);
}
