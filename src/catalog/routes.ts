// Finds the custom route for a request, and what a server's tools show to be wrong with its routes. The config has
// refused every clash already, so of the routes that fit a request, exactly one is the most exact.

import type { Notice } from '../base/events.js';
import { memoised } from '../base/lazy.js';
import { didYouMean, percentDecoded, quote } from '../base/text.js';
import type { RouteConfig } from '../config/config.js';
import { fixedFault } from '../schema/fixed.js';
import type { Catalog } from './catalog.js';
import type { Tool } from './tool.js';

interface Pattern {
  route: RouteConfig;
  /** A parameter's place holds `undefined`. */
  segments: (string | undefined)[];
}

export type RouteMatch =
  /** `values` has the text of each of the route's `parameters`, in order. */
  | { route: RouteConfig; values: string[] }
  /** Routes have this path, but only with other methods. */
  | { allowed: string[] };

export const routeLabel = ({ method, path }: RouteConfig): string => `${method} ${path}`;

/** Groups the routes by their first segment, which is never a parameter. Those with the fewest parameters come first. */
const tableOf = memoised((routes: readonly RouteConfig[]) => {
  const table = new Map<string | undefined, Pattern[]>();
  for (const route of routes.toSorted((a, b) => a.parameters.length - b.parameters.length)) {
    const segments = route.path.split('/').map((segment) => (segment.startsWith('{') ? undefined : segment));
    table.set(segments[1], [...(table.get(segments[1]) ?? []), { route, segments }]);
  }
  return table;
});

/** `path` is still percent-encoded, so that a value may hold a slash. */
export function matchRoute(routes: readonly RouteConfig[], method: string, path: string): RouteMatch | undefined {
  if (routes.length === 0) return undefined;
  const given = path.split('/').map(percentDecoded);
  const fits = ({ segments }: Pattern) =>
    segments.length === given.length &&
    segments.every((segment, index) => (segment === undefined ? given[index] !== '' : segment === given[index]));
  const fitting = tableOf(routes).get(given[1])?.filter(fits) ?? [];
  const found = fitting.find(({ route }) => route.method === (method === 'HEAD' ? 'GET' : method));
  if (found) return { route: found.route, values: given.filter((_, index) => found.segments[index] === undefined) };
  return fitting.length > 0 ? { allowed: [...new Set(fitting.map(({ route }) => route.method))] } : undefined;
}

/** An argument that the tool does not list would be ignored by many servers. */
function unlistedArgument(route: RouteConfig, tool: Tool): string | undefined {
  const listed = tool.input?.root().listed;
  if (!listed?.size || tool.settings.unlistedArguments) return undefined;
  const fromPath = route.parameters.filter((name) => !Object.hasOwn(route.arguments, name));
  const names = [...Object.values(route.arguments), ...fromPath];
  const unlisted = names.find((name) => !listed.has(name));
  return unlisted && `its tool has no argument ${quote(unlisted)}. ${didYouMean(unlisted, listed) ?? ''}`.trim();
}

/** Says why a route cannot be served from this catalog, if it cannot. */
export function routeFault(route: RouteConfig, { allTools }: Catalog): string | undefined {
  const tool = allTools.get(route.tool);
  const name = quote(route.tool);
  if (!tool) return `its tool ${name} is gone or disabled. ${didYouMean(route.tool, allTools.keys()) ?? ''}`.trim();
  if (route.method === 'GET' && !tool.readOnly)
    return `its tool ${name} is not read-only, and a GET must not write. Use POST, or set readOnly on the tool.`;
  return unlistedArgument(route, tool) ?? fixedFault(route.fixed, tool);
}

export function routeFindings(routes: readonly RouteConfig[], catalog: Catalog): Notice[] {
  return routes
    .filter(({ server }) => server === catalog.config.name)
    .flatMap((route) => {
      const fault = routeFault(route, catalog);
      return fault ? { level: 'error', message: `The route ${routeLabel(route)} is broken: ${fault}` } : [];
    });
}
