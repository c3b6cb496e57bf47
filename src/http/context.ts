import type { FastifyInstance, FastifyReply, FastifyRequest, HTTPMethods, RouteShorthandOptions } from 'fastify';
import type { Caller } from '../auth/caller.js';
import { methodNotAllowed } from '../call/lookup.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set before the body is read, on every route that is not open. */
    caller: Caller;
  }
  interface FastifyContextConfig {
    /** `open` needs no key, or checks it itself. `page` is open, and may be linked to from another site. */
    access?: 'open' | 'page' | 'admin';
    /** Its errors say whether the tool ran. */
    forTool?: boolean;
  }
}

export type Handler<Params> = (request: FastifyRequest<{ Params: Params }>, reply: FastifyReply) => unknown;

/** Mounts one of the gateway's own routes, so that any other method on it is a 405. */
export function ownRoute<Params>(
  app: FastifyInstance,
  url: string,
  handlers: Partial<Record<HTTPMethods, Handler<Params>>>,
  config: RouteShorthandOptions['config'] = {},
): void {
  app.all<{ Params: Params }>(url, { config }, async (request, reply) => {
    const handler = handlers[request.method === 'HEAD' ? 'GET' : request.method];
    if (!handler) throw methodNotAllowed(Object.keys(handlers), `This route does not take ${request.method}.`);
    return handler(request, reply);
  });
}
