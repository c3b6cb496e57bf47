// The routes of the config. They change with a reload, so they are matched inside Fastify's routes and not by its router.
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { CallRequest } from '../call/call.js';
import { methodNotAllowed } from '../call/lookup.js';
import { routeAddress } from '../catalog/operation.js';
import { matchRoute, type RouteMatch } from '../catalog/routes.js';
import type { Gateway } from '../gateway.js';
import { accessCheck } from './access.js';
import { callHandler, callRequestOf } from './call-handler.js';
import type { Responder } from './responder.js';
import { pathWithin } from './route.js';

export function routeRequestOf(request: FastifyRequest, match: RouteMatch): CallRequest {
  if ('allowed' in match) throw methodNotAllowed(match.allowed, `This route does not take ${request.method}.`);
  return callRequestOf(request, routeAddress(match.route, match.values));
}

/**
 * Lets a custom route win over each `/:server/…` route that is declared after this. Otherwise `GET /pages/{id}` would
 * give the console for the id "docs".
 */
export function preferCustomRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const serve = callHandler(app, gateway, responder);
  const checkAccess = accessCheck(gateway);
  const pathOf = pathWithin(app);
  app.addHook('onRoute', (route) => {
    if (!route.routePath.startsWith('/:server/')) return;
    const { handler } = route;
    route.handler = function (request, reply) {
      const match = matchRoute(gateway.config.routes, request.method, pathOf(request));
      if (!match) return handler.call(this, request, reply);
      // The route that Fastify chose may be open to anyone, and a call is not.
      return Promise.resolve(checkAccess(request, undefined)).then(() => {
        serve(routeRequestOf(request, match), reply);
        return reply;
      });
    };
  });
}
