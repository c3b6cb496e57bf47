// What the rest of the gateway knows of an upstream's protocol.
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import type { Notice } from '../base/events.js';
import type { Limits } from '../config/schema.js';
import type { Json, JsonObject } from '../json/json.js';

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

/** The side of a request that waits for it. */
export interface Requester {
  cancellation: Cancellation;
  /** Who asked, to keep one caller's questions from another. */
  owner?: string;
  onProgress?: (progress: Progress) => void;
  ask?: Ask;
  trace?: Trace;
  /** Set by the connection when a question may have shaped the result. */
  questioned?: boolean;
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

export interface Connection {
  readonly info: ServerInfo;
  /** Whether the server tells us when its tools change. */
  readonly announcesChanges: boolean;
  /** Every page of a list, whose items stand under `field`. */
  list(method: string, field: string, requester: Requester): Promise<Listing>;
  callTool(tool: CallableTool, args: Json, requester: Requester): Promise<Json>;
  readResource(uri: string, requester: Requester): Promise<Json>;
  /** Starts listening for changes to the tools. */
  watchTools(): void;
  close(): Promise<void>;
}

/** Supplies the gateway's own token. */
export interface Authorizer {
  header(): Awaitable<string | undefined>;
  /** Resolves if the request is worth sending again with a new header; otherwise throws what the caller should see. */
  recover(refusal: GatewayError, used: string | undefined, again: boolean): Promise<void>;
}

/** The side of a connection that keeps it. */
export interface ConnectionHost {
  limits: Pick<Limits, 'resultSize' | 'requestSize' | 'tools'>;
  authorizer: Authorizer | undefined;
  /** Blanks out credentials. Text is cleaned before it is clipped, since half a secret is not recognised. */
  redact(text: string): string;
  notice(level: Notice['level'], message: string): void;
  toolsChanged(): void;
  /** The connection can take no more requests. */
  lost(error: GatewayError): void;
}
