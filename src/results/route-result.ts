// What a custom route makes of its tool's result. It is applied after the cache, so a route and its tool share entries.
import { GatewayError } from '../base/errors.js';
import type { Tool } from '../catalog/tool.js';
import type { RouteConfig } from '../config/config.js';
import { Json, withMembers } from '../json/json.js';
import { type Data, dataOf, readData } from './data.js';
import { meets } from './error-rules.js';
import { applyResultForm, keepsBody } from './form.js';
import type { CallResult } from './result.js';

function throwIfNotFound({ notFoundWhen }: RouteConfig, data: () => Data): void {
  if (notFoundWhen && meets(data().json, notFoundWhen))
    throw new GatewayError('not-found', 'There is no such record.', { outcome: 'ran' });
}

/** What a route leaves out of its body may be hidden on purpose, so an error that quotes the result is replaced. */
export function throwWithoutResult(route: RouteConfig, caught: unknown, setting: string): never {
  const { code, outcome } = GatewayError.from(caught);
  if (keepsBody(route.result) || (code !== 'invalid-result' && code !== 'incomplete')) throw caught;
  const lack = code === 'incomplete' ? 'may not hold all of the rows' : `does not hold what ${setting} asks for`;
  throw new GatewayError(code, `The tool's result ${lack}. Call the tool itself to see it.`, { outcome });
}

export function routeResult(route: RouteConfig, tool: Tool, result: CallResult, args: Json): CallResult {
  throwIfNotFound(route, () => dataOf(result, tool));
  if (keepsBody(route.result)) return result;
  try {
    const formed = applyResultForm(result, tool, route.result, args);
    // Another `Accept` must not show what the body leaves out.
    return { ...formed, raw: { text: formed.body.toString() } };
  } catch (caught) {
    throwWithoutResult(route, caught, 'the route\'s "result"');
  }
}

/** Many tools report a missing record as an error, so `notFoundWhen` is tried on what the error holds too. */
export function throwRouteError(route: RouteConfig, tool: Tool, error: GatewayError): never {
  const { content, structuredContent } = error.facts.members ?? {};
  if (error.code === 'tool-error' && content !== undefined)
    throwIfNotFound(route, () => readData(Json.parse(withMembers({}, { content, structuredContent })), tool));
  throw error;
}
