// Opens and ends the sessions that calls with a `Tool-Session` header run in.
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { forwardedCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import { timedOut } from '../call/call.js';
import { findUpstream } from '../call/lookup.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { cancelOnHangUp } from './delivery.js';
import { emptyResponse, responseOf, STRING } from './own-document.js';
import { basePath, type Handler, ownRoute, pathWithin } from './route.js';

interface Params {
  server?: string;
  id: string;
}

export function sessionRoutes(app: FastifyInstance, gateway: Gateway): void {
  const pathOf = pathWithin(app);

  function target({ params, caller, headers }: FastifyRequest<{ Params: Params }>) {
    const upstream = findUpstream(gateway.upstreams, params.server ?? SOLE_SERVER, caller);
    const credential = forwardedCredential(upstream.config, headers, gateway.callers, caller);
    return { upstream, user: { request: { caller, headers }, credential } };
  }

  const open: Handler<Params> = async (request, reply) => {
    gateway.assertOpen();
    const { upstream, user } = target(request);
    const cancellation = cancelOnHangUp(reply);
    const opening = upstream.sessions.openToolSession(user, cancellation);
    const id = await cancellation.within(upstream.config.timeout, timedOut, opening);
    const location = `${basePath(app, gateway)}${pathOf(request)}/${id}`;
    return reply.code(201).headers({ location, 'cache-control': 'no-store' }).send({ id });
  };

  const end: Handler<Params> = (request, reply) => {
    const { upstream, user } = target(request);
    if (upstream.sessions.endToolSession(user, request.params.id)) return reply.code(204).send();
    throw new GatewayError('not-found', 'You have no such session here. It has ended, or another replica holds it.');
  };

  const url = `${gateway.soleServer ? '' : '/:server'}/-/sessions`;
  const created = { type: 'object', properties: { id: STRING }, required: ['id'] };
  ownRoute(app, url, {
    POST: {
      operationId: 'openSession',
      summary: 'Open a session of your own, for calls that rely on state',
      response: { 201: responseOf('Send the id as the Tool-Session header of each call.', created) },
      handler: open,
    },
  });
  ownRoute(app, `${url}/:id`, {
    DELETE: {
      operationId: 'endSession',
      summary: 'End a session',
      response: { 204: emptyResponse('Ended.') },
      handler: end,
    },
  });
}
