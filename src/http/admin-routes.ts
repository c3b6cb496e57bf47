import type { FastifyInstance } from 'fastify';
import { lazy } from '../base/lazy.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { statusOf } from '../telemetry/status.js';
import { Tallies } from '../telemetry/tallies.js';
import { emptyResponse, responseOf, STRING } from './own-document.js';
import { originOf } from './request.js';
import { type Handler, ownRoute } from './route.js';

const OPEN = { access: 'open' } as const;
const MONITOR = { access: 'monitor' } as const;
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
  const tallies = new Tallies(gateway.events);
  const metrics = lazy(async () => (await import('../telemetry/metrics.js')).metricsOf(gateway, tallies));

  const sendStatus: Handler<object> = async (_, reply) =>
    reply.header('cache-control', 'no-store').send(await statusOf(gateway, tallies));
  const status = {
    operationId: 'status',
    summary: "Each server's state and each tool's figures (monitor or admin)",
    response: { 200: responseOf('The figures. A browser gets the console.') },
  };
  ownRoute(app, '/-/status', { GET: { ...status, handler: sendStatus } }, MONITOR);

  const sendMetrics: Handler<object> = async (_, reply) => {
    const registry = await metrics();
    return reply.type(registry.contentType).send(await registry.metrics());
  };
  const scrape = {
    operationId: 'metrics',
    summary: 'Prometheus metrics (monitor or admin)',
    response: { 200: responseOf('The metrics.', STRING, 'text/plain') },
  };
  ownRoute(app, '/-/metrics', { GET: { ...scrape, handler: sendMetrics } }, MONITOR);
}

function purgeRoutes(app: FastifyInstance, gateway: Gateway): void {
  const handler: Handler<{ server?: string; '*'?: string }> = async (request, reply) => {
    const { params } = request;
    const tool = params['*'] || undefined;
    const server = gateway.soleServer && tool ? SOLE_SERVER : params.server;
    const isEverywhere = await gateway.purge(originOf(request), server, tool);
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
