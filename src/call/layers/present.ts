// Gives a result the form that its tool's settings or its route ask for, and holds it to the contract. It is the
// outermost layer, so entries and records hold the plain result, and one paid call can serve every form.
import { GatewayError } from '../../base/errors.js';
import { applyResultForm } from '../../results/form.js';
import type { CallResult } from '../../results/result.js';
import { routeResult, throwRouteError } from '../../results/route-result.js';
import { isToolCall, type Layer, type ToolCall } from '../call.js';
import { etagOf } from '../keys.js';

/** An entry's ETag is that of the plain body. Another body needs its own, or a client could keep the wrong one. */
function withOwnETag(result: CallResult): CallResult {
  const { cache, body } = result;
  return cache?.entry ? { ...result, cache: { ...cache, entry: { ...cache.entry, etag: etagOf(body) } } } : result;
}

export const present: Layer = (next, services) => {
  async function inItsForm(call: ToolCall): Promise<CallResult> {
    const { operation, args } = call;
    const { tool, route } = operation;
    let plain: CallResult;
    try {
      plain = await next(call);
    } catch (error) {
      if (route) throwRouteError(route, tool, GatewayError.from(error));
      throw error;
    }
    const formed = route
      ? routeResult(route, tool, plain, args)
      : applyResultForm(plain, tool, tool.settings.result, args);
    const result = (await services.contract?.enforce(operation, formed)) ?? formed;
    return result === plain || call.request.page ? plain : withOwnETag(result);
  }

  return (call) => {
    if (!isToolCall(call)) return next(call);
    if (services.contract) return inItsForm(call);
    // A pull finds the rows in the plain result itself.
    if (call.request.page) return next(call);
    const { tool, route } = call.operation;
    return route || tool.bodySchema || tool.settings.result !== 'default' ? inItsForm(call) : next(call);
  };
};
