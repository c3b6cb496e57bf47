// Everything that must hold before a call is looked up in the cache or paid for. Nothing here can run a tool.

import type { Awaitable } from '../async/promises.js';
import type { RefCount } from '../async/ref-count.js';
import { forwardedCredential } from '../auth/passthrough.js';
import type { Rate } from '../base/units.js';
import type { Catalog } from '../catalog/catalog.js';
import type { ServerConfig } from '../config/config.js';
import { ownSettings } from '../config/tool.js';
import { callerBudget } from '../store/keys.js';
import { type Call, type Services, timedOut } from './call.js';
import { withRecordedOutcome } from './idempotency.js';
import { argumentsOf } from './large-arguments.js';
import { rateLimited } from './layers/limits.js';
import { findOperation, findUpstreamFor, requireMethod } from './lookup.js';
import type { CallScope } from './scope.js';

/** Finds the operation in a catalog, and reads and validates the arguments by its schema. */
function readRequest(
  scope: CallScope,
  catalog: Catalog,
  services: Services,
): Awaitable<Pick<Call, 'operation' | 'args'>> {
  const { request } = scope;
  const operation = findOperation(catalog, request.address, request.caller, services.contract);
  scope.tool = operation.tool?.name ?? operation.name;
  requireMethod(operation, request.method);
  const args = argumentsOf(request, operation, services);
  return args instanceof Promise ? args.then((read) => ({ operation, args: read })) : { operation, args };
}

async function spendCallersRate(id: string | undefined, rate: Rate, server: ServerConfig, { store, config }: Services) {
  const spent = await store.spend(callerBudget('rateLimit', id, server, config.servers), rate);
  if (!spent.granted) throw rateLimited('Your credential', rate, spent.retryAfterMs);
}

/** Looks the operation up, authorises the caller, and reads and validates the arguments. It starts the call's clock. */
export async function prepare(scope: CallScope, services: Services): Promise<Call> {
  const { request } = scope;
  const { address, caller, cancellation } = request;
  const toolName = address.route?.tool ?? address.name;
  let config: ServerConfig | undefined;
  scope.route = address.route?.name;
  try {
    const upstream = findUpstreamFor(address, services.upstreams, caller);
    config = upstream.config;
    scope.server = config.name;
    scope.retain(upstream.refs);
    const timeoutMs = Math.max(ownSettings(config, toolName).timeout ?? config.timeout, request.leastTimeoutMs ?? 0);
    cancellation.setDeadline(timeoutMs, timedOut);

    const credential = forwardedCredential(config, request.headers, services.callers, caller);
    const user = { request, credential };
    const keepSession = (refs: RefCount) => scope.keepSession(refs);
    // The catalog is nearly always at hand, and an `await` would add to the cost of every call.
    const finding = upstream.catalogs.find(user, toolName, cancellation, keepSession);
    const catalog = finding instanceof Promise ? await finding : finding;
    let read: Pick<Call, 'operation' | 'args'>;
    try {
      const reading = readRequest(scope, catalog, services);
      read = reading instanceof Promise ? await reading : reading;
    } catch (error) {
      if (upstream.catalogs.listerOf(user)?.tools.list) throw error;
      // That catalog was kept from an earlier run, and must not refuse what the server has begun to accept since.
      read = await readRequest(
        scope,
        await upstream.catalogs.current(user, cancellation, keepSession).catch(() => catalog),
        services,
      );
    }

    scope.args = read.args;
    if (caller.rateLimit) await spendCallersRate(caller.id, caller.rateLimit, config, services);
    // Every call has the same members, so that V8 gives all of them one shape.
    const { operation, args } = read;
    return {
      request,
      operation,
      upstream,
      credential,
      args,
      timeoutMs,
      cancellation,
      onProgress: undefined,
      ask: undefined,
    };
  } catch (error) {
    scope.endAttempt();
    // This request ran nothing, but an earlier one with the same Idempotency-Key may have.
    throw await withRecordedOutcome(error, request, services.store.records, config);
  }
}
