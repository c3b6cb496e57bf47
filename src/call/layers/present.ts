// Gives a result the form that its tool's settings or its route ask for, and holds it to the contract. It is the
// outermost layer, so entries and records hold the plain result, and one paid call can serve every form.
import { GatewayError } from '../../base/errors.js';
import { applyResultForm, keepsBody } from '../../results/form.js';
import { prepareData } from '../../results/large-results.js';
import type { CallResult } from '../../results/result.js';
import { routeResult, throwRouteError, throwWithoutResult } from '../../results/route-result.js';
import { checkBody } from '../../schema/output.js';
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
    const readsData =
      route?.notFoundWhen ||
      !keepsBody(route?.result ?? tool.settings.result) ||
      (tool.bodySchema && !keepsBody(tool.settings.result));
    const preparing = readsData && prepareData(plain, tool, services.memory, call.cancellation);
    if (preparing) await preparing;
    const formed = route
      ? routeResult(route, tool, plain, args)
      : applyResultForm(plain, tool, tool.settings.result, args);
    // The config's schema describes the body at the tool's own path, so that body is checked for a route too.
    if (tool.bodySchema && tool.config.validateOutput) {
      try {
        const own = route ? applyResultForm(plain, tool, tool.settings.result, args) : formed;
        await checkBody(tool.bodySchema, own.body);
      } catch (error) {
        if (route) throwWithoutResult(route, error, 'its "outputSchema"');
        throw error;
      }
    }
    const result = services.contract ? await services.contract.enforce(operation, formed) : formed;
    return result === plain || call.request.page ? plain : withOwnETag(result);
  }

  return (call) => {
    if (!isToolCall(call)) return next(call);
    const { tool, route } = call.operation;
    if (services.contract || tool.bodySchema) return inItsForm(call);
    // A pull finds the rows in the plain result itself.
    return !call.request.page && (route || tool.settings.result !== 'default') ? inItsForm(call) : next(call);
  };
};
