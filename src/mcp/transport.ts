import type { GatewayError } from '../base/errors.js';
import type { IdTable } from '../base/id-table.js';
import type { Requester, ServerInfo } from './connection.js';

/** What a request says of itself beside its parameters. */
export interface Routing {
  /** The tool, resource or task that it concerns. */
  name?: string;
  headers?: Record<string, string>;
}

export interface Abortable {
  abort(): void;
}

/** A request that waits for its response. */
export interface Pending extends Routing {
  readonly id: number;
  readonly method: string;
  readonly text: string;
  readonly stateless: boolean;
  readonly requester: Requester;
  /** Set by the transport once the server may have the request. */
  sent: boolean;
  readonly settled: boolean;
  /** Names the HTTP exchange that `abort` lets go of. If the request has settled already, that happens at once. */
  carriedBy(exchange: Abortable): void;
  abort(): void;
  fail(error: GatewayError): void;
}

/** Where a transport delivers what it reads. */
export interface Inbox {
  /** `via` is the request whose own stream carried the message. Returns false for text that was of no use. */
  receive(text: string, via?: Pending): boolean;
  readonly pending: IdTable<Pending>;
  /** Nothing more will arrive. */
  ended(detail: string, diagnosis?: string): void;
}

export interface Transport {
  readonly kind: ServerInfo['transport'];
  request(pending: Pending): void;
  /** Sends a notification or a response. */
  post(text: string): Promise<void>;
  /** The two steps of a handshake, for a transport that has headers and streams to set up. */
  agreed?(revision: string | undefined): void;
  initialized?(): Promise<void>;
  /** Opens a stream for messages that belong to no request, where that takes a step. */
  listen?(): void;
  /** Looks at a JSON-RPC error for signs that concern the transport. */
  judge?(error: GatewayError, pending: Pending): GatewayError;
  close(): Promise<void>;
}
