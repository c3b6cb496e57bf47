import type { FastifyRequest } from 'fastify';
import type { CallRequest } from '../call/call.js';
import { methodNotAllowed } from '../call/lookup.js';
import { routeAddress } from '../catalog/operation.js';
import type { RouteMatch } from '../catalog/routes.js';
import { callRequestOf } from './call-handler.js';

export function routeRequestOf(request: FastifyRequest, match: RouteMatch): CallRequest {
  if ('allowed' in match) throw methodNotAllowed(match.allowed, `This route does not take ${request.method}.`);
  return callRequestOf(request, routeAddress(match.route, match.values));
}
