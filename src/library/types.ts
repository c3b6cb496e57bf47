// The library's public types. They stand apart so that the declarations which users load reach no further into the source.
import type { WrittenConfig } from '../config/schema.js';

/** An object in the shape of the config file, or the path of such a file. */
export type GatewayConfig = WrittenConfig | string;

export interface CallOptions {
  /** Cancels the call, upstream too. */
  signal?: AbortSignal;
  /** The headers of a request, such as a passthrough server's `Authorization`, `Cache-Control` or `Idempotency-Key`. */
  headers?: Record<string, string>;
  /** Turns the JSON text of a result or a row into its value. By default an integer past 2^53 becomes a BigInt. */
  parse?: (json: string) => unknown;
}

export interface McpGateway {
  /** Resolves to the value of the body that `POST /{server}/{tool}` would give. It rejects with a GatewayError. */
  call<Result = unknown>(server: string, tool: string, args?: object, options?: CallOptions): Promise<Result>;
  /** Yields every row of every page. If it cannot get them all, it throws a GatewayError. */
  rows<Row = unknown>(server: string, tool: string, args?: object, options?: CallOptions): AsyncGenerator<Row, void>;
  /** Lets running calls finish, and ends the servers' connections and processes. */
  close(): Promise<void>;
}

export interface GatewayOptions {
  /** Gets a line for each call and for each change in a server's state. A pino logger fits. By default nothing is logged. */
  logger?: import('pino').Logger;
}

export interface McpRestOptions {
  config: GatewayConfig;
  /** Your app decides who may call. Without this or `callers` in the config, only this machine is served. */
  noAuth?: boolean;
}
