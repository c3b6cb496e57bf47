// Everything that must hold before a call is looked up in the cache or paid for. Nothing here can run a tool.

import { forwardedCredential } from '../auth/passthrough.js';
import { settingsOf } from '../catalog/tool.js';
import type { ServerConfig } from '../config/config.js';
import { callerBudget } from '../store/keys.js';
import { prepareArguments } from './arguments.js';
import { type Call, type Services, timedOut } from './call.js';
import { withRecordedOutcome } from './idempotency.js';
import { rateLimited } from './layers/limits.js';
import { findOperation, findUpstream, requireMethod } from './lookup.js';
import type { CallScope } from './scope.js';

/** Looks the operation up, authorises the caller, and reads and validates the arguments. It starts the call's clock. */
export async function prepare(scope: CallScope, services: Services): Promise<Call> {
  const { upstreams, callers, limits, store } = services;
  const { request } = scope;
  const { address, caller, cancellation } = request;
  let config: ServerConfig | undefined;
  try {
    const upstream = findUpstream(upstreams, address.server, caller);
    config = upstream.config;
    scope.server = config.name;
    scope.retain(upstream.refs);
    const timeoutMs = Math.max(settingsOf(config, address.name).timeout ?? config.timeout, request.leastTimeoutMs ?? 0);
    cancellation.setDeadline(timeoutMs, timedOut);

    const credential = forwardedCredential(config, request.headers, callers, caller);
    let catalog = upstream.knownCatalog(credential, address.name);
    if (!catalog) {
      const session = await upstream.hold(credential, cancellation);
      scope.keepSession(session.refs);
      catalog = await upstream.catalogFor(session, cancellation, address.name);
    }
    const operation = findOperation(catalog, address, caller);
    scope.tool = operation.name;
    requireMethod(operation, request.method);

    const args = prepareArguments(request.input, operation, limits.nesting);
    scope.args = args;

    if (caller.rateLimit) {
      const spent = await store.spend(
        callerBudget('rateLimit', caller.id, config, services.config.servers),
        caller.rateLimit,
      );
      if (!spent.granted) throw rateLimited('Your credential', caller.rateLimit, spent.retryAfterMs);
    }
    return { request, operation, upstream, credential, args, timeoutMs, cancellation };
  } catch (error) {
    scope.endAttempt();
    // This request ran nothing, but an earlier one with the same Idempotency-Key may have.
    throw await withRecordedOutcome(error, request, store.records, config);
  }
}
