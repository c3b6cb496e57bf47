// How the gateway's own routes are declared, and what each of them can rely on.
import type { FastifyContextConfig, FastifyInstance, FastifyReply, FastifyRequest, FastifySchema } from 'fastify';
import type { Caller } from '../auth/caller.js';
import { methodNotAllowed } from '../call/lookup.js';
import type { Gateway } from '../gateway.js';
import type { Reservation } from '../memory/budget.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set before the body is read, on every route that is not `open` or a `page`. */
    caller: Caller;
    /** The memory that a large body holds, until the response is over. */
    reservation: Reservation | undefined;
  }
  interface FastifyContextConfig {
    /**
     * By default a route needs any valid key. An `open` route needs none, or checks the key itself. A `page` is open,
     * and another site may link to it. The other two need a key with that role.
     */
    access?: 'open' | 'page' | 'monitor' | 'admin';
    /** Whether the route's errors say if the tool ran. */
    forTool?: boolean;
    /** Whether the handler reads the body from the socket itself, under limits of its own. */
    streamsBody?: boolean;
  }
}

export type Handler<Params> = (request: FastifyRequest<{ Params: Params }>, reply: FastifyReply) => unknown;

/** A route's schema describes it in /-/openapi.json. A bare handler is left out of that document. */
type Endpoint<Params> = Handler<Params> | (FastifySchema & { handler: Handler<Params> });

/** Declares one of the gateway's own routes. Any other method on its path is a 405. */
export function ownRoute<Params>(
  app: FastifyInstance,
  url: string,
  endpoints: Partial<Record<'GET' | 'POST' | 'DELETE', Endpoint<Params>>>,
  config: FastifyContextConfig = {},
): void {
  for (const [method, endpoint] of Object.entries(endpoints)) {
    const { handler, ...schema } = typeof endpoint === 'function' ? { handler: endpoint, hide: true } : endpoint;
    app.route<{ Params: Params }>({ method, url, config, schema, handler, exposeHeadRoute: true });
  }
  const allowed = Object.keys(endpoints);
  app.route({
    method: app.supportedMethods.filter((method) => !allowed.includes(method === 'HEAD' ? 'GET' : method)),
    url,
    config,
    schema: { hide: true },
    handler({ method }) {
      throw methodNotAllowed(allowed, `This route does not take ${method}.`);
    },
  });
}

/** What callers put before the gateway's paths: a proxy's prefix, and then the prefix of the plugin. */
export function basePath(app: FastifyInstance, { config }: Gateway): string {
  return config.listen.rootPath + app.prefix.replace(/\/$/, '');
}

/** Makes a function that gives a request's path below the plugin's prefix, still percent-encoded. */
export function pathWithin(app: FastifyInstance): (request: FastifyRequest) => string {
  const prefixSegments = app.prefix.split('/').filter(Boolean).length;
  return ({ url }) => {
    let start = 0;
    for (let skipped = 0; skipped < prefixSegments; skipped++) start = url.indexOf('/', start + 1);
    const mark = url.indexOf('?');
    return url.slice(start, mark < 0 ? undefined : mark);
  };
}
