// Finds what a caller addresses, and checks that it is allowed. A suggestion names only what the caller may use.

import { ANYONE, type Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { memoised } from '../base/lazy.js';
import { didYouMean, quote } from '../base/text.js';
import type { Catalog } from '../catalog/catalog.js';
import {
  type Address,
  type Operation,
  ROUTES,
  resourceOperation,
  routeOperation,
  toolOperation,
} from '../catalog/operation.js';
import { routeFault, routeLabel } from '../catalog/routes.js';
import type { Tool } from '../catalog/tool.js';
import type { RouteConfig } from '../config/config.js';
import type { Contract } from '../contract/contract.js';
import type { Upstream } from '../upstream/upstream.js';

function forbidden(what: string): GatewayError {
  return new GatewayError('forbidden', `Your credential does not allow ${what}. Ask for it to be added to "allow".`);
}

export function findUpstream(upstreams: ReadonlyMap<string, Upstream>, name: string, caller: Caller): Upstream {
  const upstream = upstreams.get(name);
  if (upstream && caller.maySee(name)) return upstream;
  if (upstream) throw forbidden(`the server ${quote(name)}`);
  const visible = [...upstreams.keys()].filter((other) => caller.maySee(other));
  const advice = didYouMean(name, visible) ?? 'Tools are at /{server}/{tool}; /docs lists them.';
  throw new GatewayError('unknown-server', `There is no server ${quote(name)}. ${advice}`);
}

/** A route is allowed by its own name. Its caller needs no right to the server behind it, and gains none. */
export function findUpstreamFor(
  { server, route }: Address,
  upstreams: ReadonlyMap<string, Upstream>,
  caller: Caller,
): Upstream {
  if (!route) return findUpstream(upstreams, server, caller);
  if (!caller.mayCall(ROUTES, route.name)) throw forbidden(`the route ${quote(`${ROUTES}/${route.name}`)}`);
  return findUpstream(upstreams, route.server, ANYONE);
}

/** Gives a route's operation, or nothing if the route is broken. Neither a catalog nor a route ever changes. */
const routesOn = memoised((catalog: Catalog) =>
  memoised((route: RouteConfig) =>
    routeFault(route, catalog) ? undefined : routeOperation(route, catalog.allTools.get(route.tool) as Tool),
  ),
);

/** A broken route is a 502. A 404 would tell its caller that the record does not exist. */
function findRoute(catalog: Catalog, route: RouteConfig, contract: Contract | undefined): Operation {
  const operation = routesOn(catalog)(route);
  if (!operation)
    throw new GatewayError('upstream-error', `The route ${routeLabel(route)} is broken. "mcp-rest check" says why.`);
  if (contract?.serves(operation) ?? true) return operation;
  throw new GatewayError('not-found', `There is no such route: ${routeLabel(route)} is not in the contract.`);
}

/** A tool that the contract withholds looks the same as one that does not exist. */
export function findTool({ tools, config }: Catalog, name: string, caller: Caller, contract?: Contract): Tool {
  const tool = tools.get(name);
  if (tool && (contract?.serves({ tool }) ?? true)) {
    if (caller.mayCall(config.name, name)) return tool;
    throw forbidden(`the tool ${quote(name)}`);
  }
  const visible = [...tools.values()].filter(
    (other) => caller.mayCall(config.name, other.name) && (contract?.serves({ tool: other }) ?? true),
  );
  const advice =
    didYouMean(
      name,
      visible.map((other) => other.name),
    ) ?? '/docs lists the tools.';
  throw new GatewayError('unknown-tool', `There is no tool ${quote(name)}. ${advice}`);
}

export function findOperation(
  catalog: Catalog,
  { kind, server, name, route }: Address,
  caller: Caller,
  contract: Contract | undefined,
): Operation {
  if (kind === 'route') return findRoute(catalog, route as RouteConfig, contract);
  if (kind === 'tool') return toolOperation(findTool(catalog, name, caller, contract));
  if (!catalog.config.resources) {
    throw new GatewayError(
      'not-found',
      'There is no such route. Resources are served where the server has "resources": true.',
    );
  }
  if (!caller.mayUse(server, name)) throw forbidden(quote(name));
  return resourceOperation(kind, server);
}

export function methodNotAllowed(allowed: readonly string[], why: string): GatewayError {
  return new GatewayError('method-not-allowed', `${why} Use ${allowed.join(' or ')}.`, {
    headers: { allow: allowed.join(', ') },
  });
}

export function requireMethod({ methods, tool }: Operation, method: string | undefined): void {
  if (method === undefined || methods.includes(method === 'HEAD' ? 'GET' : method)) return;
  if (!tool) throw methodNotAllowed(methods, 'Resources can only be read.');
  throw methodNotAllowed(
    methods,
    tool.readOnly ? `A tool does not take ${method}.` : 'This tool is not marked read-only.',
  );
}
