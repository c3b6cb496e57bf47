// One route serves every tool, because Fastify cannot add routes while it listens and tool lists change.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { percentDecoded } from '../base/text.js';
import { type Address, type ResourceKind, resourceOperation } from '../catalog/operation.js';
import { matchRoute } from '../catalog/routes.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { callHandler, callRequestOf } from './call-handler.js';
import { routeRequestOf } from './custom-routes.js';
import { responseOf, STRING } from './own-document.js';
import type { Responder } from './responder.js';
import { type Handler, ownRoute, pathWithin } from './route.js';
import { rowsHandler, rowsTargetOf } from './rows-route.js';
import { endOfTurn, sendAtEndOfTurn } from './turns.js';

const noSuchRoute = (docs: string) => new GatewayError('not-found', `There is no such route. ${docs} lists them.`);

function addressOf(path: string, soleServer: boolean): Address {
  const slash = soleServer ? 0 : path.indexOf('/', 1);
  const server = soleServer ? SOLE_SERVER : percentDecoded(path.slice(1, slash < 0 ? undefined : slash));
  const rest = slash < 0 ? '' : path.slice(slash + 1);
  if (server !== '-' && !rest.startsWith('-/')) return { kind: 'tool', server, name: percentDecoded(rest) };
  throw noSuchRoute('/-/docs');
}

export function toolRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { soleServer } = gateway;
  const serve = callHandler(app, gateway, responder);
  const pull = rowsHandler(gateway, responder);
  const pathOf = pathWithin(app);

  function start(request: FastifyRequest, reply: FastifyReply): void {
    const { routes } = gateway.config;
    const path = pathOf(request);
    const match = matchRoute(routes, request.method, path);
    if (match) return serve(routeRequestOf(request, match), reply);
    const rows = rowsTargetOf(path, soleServer);
    const address = addressOf(rows?.path ?? path, soleServer);
    // A path that begins as a custom route does was meant for one, and not for a server of that name.
    if (!gateway.upstreams.has(address.server) && routes.some((route) => route.path.split('/')[1] === address.server))
      throw noSuchRoute('/docs');
    const call = callRequestOf(request, address);
    return rows ? pull(call, rows.format, reply) : serve(call, reply);
  }

  // The CORS plugin, where it is on, has taken OPTIONS.
  const hasCors = gateway.config.listen.corsAllowOrigins.length > 0;
  app.route({
    method: app.supportedMethods.filter((name) => name !== 'OPTIONS' || !hasCors),
    url: '/*',
    config: { forTool: true },
    schema: { hide: true },
    onSend: sendAtEndOfTurn,
    handler(request, reply) {
      endOfTurn().then(() => {
        try {
          start(request, reply);
        } catch (error) {
          reply.send(error);
        }
      });
    },
  });
}

export function resourceRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const serve = callHandler(app, gateway, responder);
  const handlerFor =
    (kind: ResourceKind): Handler<{ server?: string }> =>
    (request, reply) =>
      serve(callRequestOf(request, resourceOperation(kind, request.params.server ?? SOLE_SERVER)), reply);
  const list = {
    operationId: 'listResources',
    summary: "List a server's resources and templates",
    response: { 200: responseOf('Every page of both lists.') },
    handler: handlerFor('resource-list'),
  };
  const read = {
    operationId: 'readResource',
    summary: 'Read a resource',
    querystring: { type: 'object', required: ['uri'], properties: { uri: STRING } },
    response: { 200: responseOf('Its bytes, in its own media type.', {}, '*/*') },
    handler: handlerFor('resource-read'),
  };
  const url = gateway.soleServer ? '/-/resources' : '/:server/-/resources';
  ownRoute(app, url, { GET: list }, { forTool: true });
  ownRoute(app, `${url}/read`, { GET: read }, { forTool: true });
}
