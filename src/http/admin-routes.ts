import type { FastifyInstance } from 'fastify';
import { ANYONE } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { findTool, findUpstream } from '../call/lookup.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { Metrics } from '../telemetry/metrics.js';
import { statusOf } from '../telemetry/status.js';
import { requireRole } from './access.js';
import { emptyResponse, responseOf, STRING } from './own-document.js';
import { sendPage } from './pages.js';
import { acceptOf, originOf } from './request.js';
import { type Handler, ownRoute } from './route.js';
import { signInPage, statusPage } from './status-page.js';

const OPEN = { access: 'open' } as const;
const ADMIN = { access: 'admin' } as const;

function probeRoutes(app: FastifyInstance, gateway: Gateway): void {
  const probe = (name: string, summary: string, response: object, handler: Handler<object>) =>
    ownRoute(app, `/-/${name}`, { GET: { operationId: name, summary, security: [], response, handler } }, OPEN);

  probe('health', 'Whether the process is alive', { 200: responseOf('Alive.') }, () => ({ status: 'ok' }));
  const readiness = { 200: responseOf('Ready.'), 503: responseOf('Not ready.') };
  probe('ready', 'Whether it has started and is not draining', readiness, (_, reply) =>
    reply.code(gateway.phase === 'ready' ? 200 : 503).send({ status: gateway.phase }),
  );
}

function monitoringRoutes(app: FastifyInstance, gateway: Gateway): void {
  const metrics = new Metrics(gateway);

  const sendStatus: Handler<object> = async (request, reply) => {
    const { headers } = request;
    const wantsPage = acceptOf(headers)?.mediaType() === 'text/html';
    try {
      request.caller = await gateway.callers.authenticate(headers);
      requireRole(request.caller, 'monitor');
    } catch (error) {
      // A browser cannot send a key by itself, so it gets a page that asks for one.
      if (!wantsPage) throw error;
      return sendPage(reply.code(GatewayError.from(error).status), signInPage());
    }
    const found = await statusOf(gateway, metrics);
    return wantsPage ? sendPage(reply, statusPage(found)) : reply.header('cache-control', 'no-store').send(found);
  };
  const status = {
    operationId: 'status',
    summary: "Each server's state and each tool's figures (monitor or admin)",
    response: { 200: responseOf('JSON, or a page for a browser.') },
  };
  ownRoute(app, '/-/status', { GET: { ...status, handler: sendStatus } }, OPEN);

  const sendMetrics: Handler<object> = async (_, reply) => {
    const { type, text } = await metrics.scrape();
    return reply.type(type).send(text);
  };
  const scrape = {
    operationId: 'metrics',
    summary: 'Prometheus metrics (monitor or admin)',
    response: { 200: responseOf('The metrics.', STRING, 'text/plain') },
  };
  ownRoute(app, '/-/metrics', { GET: { ...scrape, handler: sendMetrics } }, { access: 'monitor' });
}

function purgeRoutes(app: FastifyInstance, gateway: Gateway): void {
  const handler: Handler<{ server?: string; '*'?: string }> = async (request, reply) => {
    const { params } = request;
    const tool = params['*'] || undefined;
    const server = gateway.soleServer && tool ? SOLE_SERVER : params.server;
    // A purge of a misspelt name must not look like one that worked. Where callers have sessions of their own, their
    // lists may hold tools that the shared list lacks, so there the tool's name cannot be checked.
    const upstream = server === undefined ? undefined : findUpstream(gateway.upstreams, server, ANYONE);
    if (tool && upstream?.catalog && !upstream.pool) findTool(upstream.catalog, tool, ANYONE);
    const isEverywhere = await gateway.store.cache.drop(server, tool);
    gateway.events.emit('purge', { ...originOf(request), server, tool });
    return reply.code(isEverywhere ? 204 : 202).send();
  };
  const response = {
    204: emptyResponse('Purged.'),
    202: emptyResponse('Purged here. Other replicas follow when Redis is back.'),
  };
  const purge = (url: string, operationId: string, what: string) =>
    ownRoute(app, url, { DELETE: { operationId, summary: `Purge ${what} (admin)`, response, handler } }, ADMIN);

  purge('/-/cache', 'purgeAll', 'the whole cache');
  if (!gateway.soleServer) purge('/-/cache/:server', 'purgeServer', "a server's entries");
  purge(gateway.soleServer ? '/-/cache/*' : '/-/cache/:server/*', 'purgeTool', "a tool's entries");
}

export function adminRoutes(app: FastifyInstance, gateway: Gateway): void {
  probeRoutes(app, gateway);
  monitoringRoutes(app, gateway);
  purgeRoutes(app, gateway);
}
