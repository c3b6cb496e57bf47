// The one check of what a caller may reach. Suggestions name only what it may call.
import type { Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { didYouMean, quote } from '../base/text.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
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

export function findTool({ tools, resources, config }: Catalog, name: string, caller: Caller): Tool {
  const tool = tools.get(name) ?? resources.get(name);
  if (tool && caller.mayCall(config.name, name)) return tool;
  if (tool) throw forbidden(`the tool ${quote(name)}`);
  if (name.startsWith('-/')) {
    const advice = config.resources ? '' : ' Resources are served where the server has "resources": true.';
    throw new GatewayError('not-found', `There is no such route.${advice}`);
  }
  const visible = [...tools.keys()].filter((other) => caller.mayCall(config.name, other));
  throw new GatewayError(
    'unknown-tool',
    `There is no tool ${quote(name)}. ${didYouMean(name, visible) ?? '/docs lists the tools.'}`,
  );
}
