// What a document describes: tools, and the routes that the config lays over them.
import type { Catalog } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
import type { RouteConfig } from '../config/config.js';

export interface Endpoint {
  /** Names it in any document, whether merged or not. */
  readonly key: string;
  readonly tool: Tool;
  /** The route by which the tool is reached. Without one, it is reached at its own path. */
  readonly route?: RouteConfig;
}

/** A GET of a server's `docs` or `openapi.json` gives its page or document, so tools of those names take only POST. */
export const takesGet = ({ readOnly, name }: Tool): boolean => readOnly && !/^(docs|openapi\.json)$/.test(name);

export const toolKey = (server: string, name: string): string => `${server}/${name}`;

export const routeKey = ({ method, path }: { method: string; path: string }): string =>
  `${method.toUpperCase()} ${path}`;

/** A route whose tool is in none of the catalogs is left out. */
export function endpointsOf(catalogs: readonly Catalog[], routes: readonly RouteConfig[]): Endpoint[] {
  return catalogs.flatMap(({ config, tools, allTools }) => {
    const routed = routes.flatMap((route) => {
      const tool = route.server === config.name ? allTools.get(route.tool) : undefined;
      return tool ? [{ key: routeKey(route), tool, route }] : [];
    });
    return [...routed, ...[...tools.values()].map((tool) => ({ key: toolKey(tool.server, tool.name), tool }))];
  });
}
