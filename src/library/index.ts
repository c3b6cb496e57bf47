// All that the package exports. Importing it starts nothing and changes nothing in the process, because the gateway and
// its libraries are loaded only when one of the two functions is called.
import type { FastifyInstance } from 'fastify';
import type { GatewayConfig, GatewayOptions, McpGateway, McpRestOptions } from './types.js';

export { type ErrorCode, GatewayError, type Outcome, UsageError as ConfigError } from '../base/errors.js';
export type * from './types.js';

/** Starts a gateway with no port. It rejects with a ConfigError for a wrong config, and not for a server that is down. */
export async function createGateway(config: GatewayConfig, options: GatewayOptions = {}): Promise<McpGateway> {
  return (await import('./in-process.js')).startInProcess(config, options);
}

/** A Fastify plugin that serves a gateway's routes under the `prefix` that you register it with. It ends with the app. */
export async function mcpRest(app: FastifyInstance, options: McpRestOptions): Promise<void> {
  return (await import('./plugin.js')).serveInApp(app, options);
}
