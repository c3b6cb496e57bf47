/**
 * What JSON-RPC and a transport know of each other. A transport must set `sent` on a request before any byte of it can
 * have reached the server, because a failure claims that the tool did not run only while `sent` is false.
 */
import type { GatewayError } from '../base/errors.js';
import type { IdTable } from '../base/id-table.js';
import type { Json } from '../json/json.js';
import type { Requester, ServerInfo } from './connection.js';

/** How a request travels. 2026-07-28 repeats the first two in HTTP headers, so that proxies can route it. */
export interface Routing {
  /** The tool, resource or task that it concerns. */
  name?: string;
  headers?: Record<string, string>;
  /** The request may change something, so it cannot be sent again if its outcome is unknown. */
  writes?: boolean;
  /** The request only asks which revision the server speaks, and an older server may deny it whatever the token. */
  isProbe?: boolean;
}

export interface Abortable {
  abort(): void;
}

/** A request that waits for its response. */
export interface PendingRequest extends Routing {
  readonly id: number;
  readonly method: string;
  readonly text: string;
  readonly stateless: boolean;
  readonly requester: Requester;
  /** Set by the transport once the server may have the request. */
  sent: boolean;
  readonly settled: boolean;
  /** Names the HTTP exchange that `abort` closes. If the request has settled already, that happens at once. */
  attachExchange(exchange: Abortable): void;
  abort(): void;
  fail(error: GatewayError): void;
}

/** Where a transport delivers what it reads. */
export interface Receiver {
  /** `via` is the request whose own stream carried the message. Returns true if it settled a request. */
  receive(message: Json, via?: PendingRequest): boolean;
  readonly pending: IdTable<PendingRequest>;
  /** Finds out whether a failure that belongs to no request means that the session is lost. */
  isSessionLost(error: GatewayError): Promise<boolean>;
  /** Nothing more will arrive. */
  ended(detail: string, diagnosis?: string): void;
}

export interface Transport {
  readonly kind: ServerInfo['transport'];
  /** Whether the server can keep anything between two requests. */
  readonly stateful: boolean;
  /** Whether we have stopped reading its shared stream for want of memory, so that its silence is our doing. */
  readonly isPaused?: boolean;
  request(pending: PendingRequest): void;
  /** Sends a notification or a response. */
  post(text: string): Promise<void>;
  /** These two are called during the handshake, for a transport that has headers and streams to set up. */
  agreed?(revision: string | undefined): void;
  initialized?(): Promise<void>;
  /** Resolves when the first call may be sent. A call may end a wrapper, so the wrapper's descendants must be known. */
  ready?(): Promise<void>;
  /** Opens the stream for messages that belong to no request, on a transport that has a separate one. */
  listen?(): void;
  /** The end of a child's stderr. It is for operators alone, because it may hold other callers' data. */
  stderrTail?(): string | undefined;
  close(sessionIsLost: boolean): Promise<void>;
}
