/**
 * All that the rest of the gateway knows of an upstream's protocol. A `Connection` hides the transport and the
 * revision. It never opens itself again: once it has reported that it is lost, its host replaces it.
 */
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import type { Notice } from '../base/events.js';
import type { Limits } from '../config/schema.js';
import type { Json, JsonObject } from '../json/json.js';
import type { MemoryBudget } from '../memory/budget.js';

export interface Progress {
  progress?: number;
  total?: number;
  message?: string;
}

/** Puts an elicitation's parameters to a person, and resolves to the answer as JSON text. */
export type Ask = (question: JsonObject) => Promise<string>;

export interface Trace {
  traceparent: string;
  tracestate?: string;
}

/** Whoever waits for a request: how to cancel it, and where its progress and questions go. */
export interface Requester {
  cancellation: Cancellation;
  /** Identifies the caller, so that one caller's questions are kept from another. */
  owner?: string;
  onProgress?: (progress: Progress) => void;
  ask?: Ask;
  trace?: Trace;
}

/** An argument that is repeated in an `Mcp-Param-*` header. */
export interface ParamHeader {
  header: string;
  path: string[];
}

export interface CallableTool {
  readonly name: string;
  readonly paramHeaders: readonly ParamHeader[];
  readonly requiresTask: boolean;
  readonly readOnly: boolean;
}

export interface ServerInfo {
  transport: 'stdio' | 'http' | 'sse' | 'lines';
  /** Absent for a server that named none. */
  revision: string | undefined;
  name?: string;
  version?: string;
  instructions?: string;
}

export interface Listing {
  items: Json[];
  ttlMs: number | undefined;
  private: boolean;
}

export interface Reply {
  result: Json;
  /** A question may have shaped the result, so it is for this caller alone and must not be cached or shared. */
  questioned: boolean;
}

export interface Connection {
  readonly info: ServerInfo;
  /** Whether the server tells us when its tools change. */
  readonly announcesChanges: boolean;
  /** Whether the server can keep anything between two calls on this connection. */
  readonly stateful: boolean;
  /** Whether a call of this caller that ran alone from now on would get its questions. See questions.ts. */
  isCleanFor(owner: string | undefined): Promise<boolean>;
  call(tool: CallableTool, args: Json, requester: Requester): Promise<Reply>;
  read(uri: string, requester: Requester): Promise<Reply>;
  /** Reads every page of a list. `field` is the member of each page that holds the items. */
  list(method: string, field: string, requester: Requester): Promise<Listing>;
  /** Starts listening for changes to the tools. */
  watchTools(): void;
  close(): Promise<void>;
}

/** Supplies the gateway's own token. */
export interface Authorizer {
  header(): Awaitable<string | undefined>;
  /** Resolves if the request is worth sending again with a new header; otherwise throws what the caller should see. */
  recover(denial: GatewayError, used: string | undefined, again: boolean): Promise<void>;
}

/** What a connection needs from the session that owns it. */
export interface ConnectionHost {
  limits: Pick<Limits, 'resultSize' | 'requestSize' | 'tools'>;
  memory: MemoryBudget;
  authorizer: Authorizer | undefined;
  /** Blanks out credentials. Call it before clipping a text, because half a secret is not recognised. */
  redact(text: string): string;
  notice(level: Notice['level'], message: string): void;
  toolsChanged(): void;
  /** The connection can take no more requests. */
  lost(error: GatewayError): void;
}
