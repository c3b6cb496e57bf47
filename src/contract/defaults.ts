// A consumer that leaves an argument out relies on the default that the contract publishes. If the vendor flips that of
// `dry_run`, the same call would do something else, so the gateway then sends the published default itself.
import type { Tool } from '../catalog/tool.js';
import type { RouteConfig } from '../config/config.js';
import { exactText } from '../json/exact.js';
import type { JsonObject } from '../json/json.js';
import { parametersOf, type SavedOperation } from '../openapi/saved.js';
import { same } from '../openapi/variants.js';
import { pagingOf } from '../results/paging.js';
import { bundle } from '../schema/bundle.js';
import { SchemaNode } from '../schema/node.js';
import { publicNames } from '../schema/unlisted.js';

export type Defaults = [name: string, text: string][];

/** The saved defaults of the top-level arguments whose default is another today, under the tool's names. */
export function changedDefaults(
  { operation, requestType = {} }: SavedOperation,
  document: JsonObject,
  tool: Tool,
  route: RouteConfig | undefined,
): Defaults {
  const today = tool.input?.root();
  if (!today) return [];
  const saved = SchemaNode.rootOf(bundle({ allOf: [parametersOf(operation), requestType] }, document));
  const publicName = publicNames(tool, route);
  // A limit that is sent counts as the caller's choice, so a result that it cuts short would pass for the whole.
  const limit = pagingOf(tool).limit?.path.join();
  return [...today.listed].flatMap((name): Defaults => {
    const ours = publicName(name);
    const [was] = ours === undefined || name === limit ? [] : saved.member(ours).defaults;
    const now = today.member(name);
    const canBeSent = was !== undefined && (was !== null || now.allowedTypes.has('null'));
    return canBeSent && !same(was, now.defaults[0]) ? [[name, exactText(was)]] : [];
  });
}
