// Who may use a route. All of this is decided before a body is read, so a stranger cannot make the gateway hold one.
import type { FastifyInstance } from 'fastify';
import type { Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import type { Gateway } from '../gateway.js';
import { checkHost, checkSite } from './browser-guard.js';

/** Every admin is a monitor too. */
function requireRole(caller: Caller, role: 'admin' | 'monitor'): void {
  if (caller[role]) return;
  const settings = role === 'admin' ? '"admin": true' : '"monitor": true or "admin": true';
  throw new GatewayError('forbidden', `This route needs a credential with ${settings}.`);
}

/** Checks where each request comes from and who sent it, as its route's `access` asks, and sets `request.caller`. */
export function checkAccess(app: FastifyInstance, gateway: Gateway): void {
  const { listen } = gateway.config;
  // Nearly all requests name the same host, so the last one that passed is not checked again.
  let lastGoodHost: string | undefined;
  if (!app.hasRequestDecorator('caller')) app.decorateRequest('caller');

  app.addHook('onRequest', (request, _reply, done) => {
    const { headers } = request;
    const { callers } = gateway;
    const { access } = request.routeOptions.config;
    if (!callers.settings && headers.host !== undefined && headers.host !== lastGoodHost) {
      checkHost(headers.host, listen);
      lastGoodHost = headers.host;
    }
    if (access !== 'page') checkSite(headers, listen);
    if (access === 'open' || access === 'page') return done();

    const admit = (caller: Caller) => {
      request.caller = caller;
      if (access !== undefined) requireRole(caller, access);
    };
    // Only a JWT that has not been seen before takes time to check.
    const caller = callers.authenticate(headers);
    if (caller instanceof Promise) return void caller.then(admit).then(() => done(), done);
    admit(caller);
    done();
  });
}
