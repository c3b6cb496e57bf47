import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { GatewayError } from '../base/errors.js';
import { isLoopback } from '../config/config.js';
import { libraryConfig } from '../config/load.js';
import { gatewayRoutes } from '../http/plugin.js';
import { openGateway } from './open.js';
import type { McpRestOptions } from './types.js';

/** The command refuses to listen on a public address with no key. A plugin does not choose the address, so it looks at each peer. */
function refuseOtherMachines(app: FastifyInstance): void {
  const remedy = 'Set "callers" in its config or, if your app checks callers itself, pass noAuth: true.';
  app.addHook('onRequest', async ({ socket, headers }) => {
    // A proxy on this machine has a local address too, but what it forwards may come from anywhere.
    const isForwarded = headers.forwarded ?? headers['x-forwarded-for'] ?? headers['x-real-ip'];
    if (!isForwarded && isLoopback(socket.remoteAddress?.replace(/^::ffff:/, '') ?? '')) return;
    throw new GatewayError('forbidden', `With no key, the gateway serves only its own machine. ${remedy}`);
  });
}

export async function serveInApp(app: FastifyInstance, { config: written, noAuth }: McpRestOptions): Promise<void> {
  const config = libraryConfig(written);
  // The check of `Host` applies on loopback alone, and an app that does its own checks answers to its own names.
  const listen = { ...config.listen, host: noAuth ? '0.0.0.0' : '127.0.0.1' };
  // An app with logging off has a logger that lacks pino's own methods.
  const gateway = await openGateway(
    { ...config, listen },
    'isLevelEnabled' in app.log ? (app.log as Logger) : undefined,
  );
  app.addHook('preClose', () => gateway.stop());
  gateway.start();
  if (!config.callers && !noAuth) refuseOtherMachines(app);
  await gatewayRoutes(app, { gateway });
}
