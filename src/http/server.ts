import type { AddressInfo } from 'node:net';
import { messageOf } from '../base/errors.js';
import type { Gateway } from '../gateway.js';
import { buildApp } from './app.js';

export interface Server {
  /** An address at which this machine reaches it, with the root path. */
  url: string;
  /** Lets running calls finish, stops the upstreams, and then closes the port. */
  stop(): Promise<void>;
}

export async function listen(gateway: Gateway): Promise<Server> {
  const { host, port, rootPath, sslCertfile } = gateway.config.listen;
  const app = await buildApp(gateway);
  await app.listen({ host, port, backlog: 4096 }).catch((error) => {
    const inUse = error.code === 'EADDRINUSE';
    throw new Error(
      `Cannot listen on ${host}:${port}: ${inUse ? 'the port is in use. Choose another with --port.' : messageOf(error)}`,
    );
  });
  const reachable = /^(0\.0\.0\.0|::)$/.test(host) ? '127.0.0.1' : host.includes(':') ? `[${host}]` : host;
  return {
    url: `${sslCertfile ? 'https' : 'http'}://${reachable}:${(app.server.address() as AddressInfo).port}${rootPath}`,
    async stop() {
      // The port stays open meanwhile, so that a load balancer can see /-/ready fail and callers can fetch their jobs.
      await gateway.stop();
      app.server.closeAllConnections();
      await app.close();
    },
  };
}
