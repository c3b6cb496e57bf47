import type { FastifyInstance } from 'fastify';
import { ANYONE } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { findTool, findUpstream } from '../call/lookup.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { statusOf } from '../telemetry/status.js';
import type { Tally } from '../telemetry/tally.js';
import { Accept } from './accept.js';
import { type Handler, ownRoute } from './context.js';
import { sendPage } from './pages.js';
import { signInPage, statusPage } from './status-page.js';

export function requireAdmin({ admin }: { admin: boolean }): void {
  if (!admin) throw new GatewayError('forbidden', 'This route needs a credential with "admin": true.');
}

export function adminRoutes(app: FastifyInstance, gateway: Gateway, tally: Tally): void {
  const registry = lazy(async () => (await import('../telemetry/metrics.js')).createRegistry(tally, gateway));

  const purge: Handler<{ server?: string; '*'?: string }> = async ({ params }, reply) => {
    const tool = params['*'] || undefined;
    const server = gateway.soleServer && tool ? SOLE_SERVER : params.server;
    // A purge of a misspelt name must not look like one that worked. Callers' own lists may hold more tools.
    const upstream = server === undefined ? undefined : findUpstream(gateway.upstreams, server, ANYONE);
    if (tool && upstream?.catalog && !upstream.pool) findTool(upstream.catalog, tool, ANYONE);
    return reply.code((await gateway.store.cache.drop(server, tool)) ? 204 : 202).send();
  };

  const status: Handler<object> = async ({ headers }, reply) => {
    const wantsPage = Accept.unlessJson(headers.accept)?.isFavourite('text/html');
    try {
      requireAdmin(await gateway.callers.authenticate(headers));
    } catch (error) {
      // A browser cannot send a key by itself, so it gets a page that asks for one.
      if (!wantsPage) throw error;
      return sendPage(reply.code(GatewayError.from(error).status), signInPage());
    }
    const found = statusOf(gateway, tally);
    return wantsPage ? sendPage(reply, statusPage(found)) : reply.header('cache-control', 'no-store').send(found);
  };

  ownRoute(app, '/-/health', { GET: () => ({ status: 'ok' }) }, { access: 'open' });
  ownRoute(
    app,
    '/-/ready',
    { GET: (_, reply) => reply.code(gateway.phase === 'ready' ? 200 : 503).send({ status: gateway.phase }) },
    { access: 'open' },
  );
  ownRoute(app, '/-/status', { GET: status }, { access: 'open' });
  ownRoute(
    app,
    '/-/metrics',
    { GET: async (_, reply) => reply.type((await registry()).contentType).send(await (await registry()).metrics()) },
    { access: 'admin' },
  );
  const scopes = gateway.soleServer ? ['', '/*'] : ['', '/:server', '/:server/*'];
  for (const scope of scopes) ownRoute(app, `/-/cache${scope}`, { DELETE: purge }, { access: 'admin' });
}
