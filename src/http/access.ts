// Who may use a route. All of this is decided before a body is read, so a stranger cannot make the gateway hold one.
import type { FastifyContextConfig, FastifyInstance, FastifyRequest, onRequestHookHandler } from 'fastify';
import type { Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import type { Gateway } from '../gateway.js';
import { checkHost, checkSite } from './browser-guard.js';

function admit(request: FastifyRequest, caller: Caller, role: 'admin' | 'monitor' | undefined): undefined {
  request.caller = caller;
  if (role === undefined || caller[role]) return;
  // Every admin is a monitor too.
  const settings = role === 'admin' ? '"admin": true' : '"monitor": true or "admin": true';
  throw new GatewayError('forbidden', `This route needs a credential with ${settings}.`);
}

/**
 * Makes the function that checks where a request comes from and who sent it, and sets `request.caller`. It throws or
 * rejects if the request is refused. It returns a promise only for a JWT that has not been seen before.
 */
export function accessCheck(gateway: Gateway) {
  const { listen } = gateway.config;
  // Nearly all requests name the same host, so the last one that passed is not checked again.
  let lastGoodHost: string | undefined;

  return (request: FastifyRequest, access: FastifyContextConfig['access']): Promise<void> | undefined => {
    const { headers } = request;
    const { callers } = gateway;
    if (!callers.settings && headers.host !== undefined && headers.host !== lastGoodHost) {
      checkHost(headers.host, listen);
      lastGoodHost = headers.host;
    }
    if (access !== 'page') checkSite(headers, listen);
    if (access === 'open' || access === 'page') return undefined;
    const caller = callers.authenticate(headers);
    return caller instanceof Promise
      ? caller.then((found) => admit(request, found, access))
      : admit(request, caller, access);
  };
}

/** Checks every request to a route that is declared after this, as that route's `access` asks. */
export function guardRoutes(app: FastifyInstance, gateway: Gateway): void {
  const checkAccess = accessCheck(gateway);
  if (!app.hasRequestDecorator('caller')) app.decorateRequest('caller');
  // Each route gets a hook of its own, because `request.routeOptions` builds a new object every time that it is read.
  app.addHook('onRoute', (route) => {
    const guard: onRequestHookHandler = (request, _reply, done) => {
      const checking = checkAccess(request, route.config?.access);
      if (checking) checking.then(() => done(), done);
      else done();
    };
    route.onRequest = [guard, route.onRequest ?? []].flat();
  });
}
