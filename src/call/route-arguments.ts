// Turns what a caller sent to a custom route into its tool's arguments. The caller knows only the route's names, so the
// tool's own name for a renamed argument is refused, and errors speak of the route's names.
import { GatewayError, type Violation, violationError } from '../base/errors.js';
import { memoised } from '../base/lazy.js';
import { clip, quote } from '../base/text.js';
import type { RouteConfig } from '../config/config.js';
import { sameValue } from '../json/exact.js';
import { type Json, objectText, pointerToken } from '../json/json.js';
import { withFixed } from '../schema/fixed.js';
import { parseQuery, typedMembers } from '../schema/query.js';
import { type ArgumentRules, checkedArguments, readArguments, readJson } from './arguments.js';
import type { Input } from './call.js';

const toolsName = ({ arguments: names }: RouteConfig, ours: string): string =>
  Object.hasOwn(names, ours) ? (names[ours] as string) : ours;

/** The name by which a route's callers know one of its tool's arguments. */
export const routesName = ({ arguments: names }: RouteConfig, theirs: string): string =>
  Object.keys(names).find((ours) => names[ours] === theirs) ?? theirs;

function refusal(name: string, detail: string): GatewayError {
  return violationError('invalid-arguments', 'The arguments are not valid', [
    { pointer: `/${pointerToken(clip(name))}`, detail },
  ]);
}

function renamed(route: RouteConfig, name: string): string {
  const theirs = toolsName(route, name);
  const ours = routesName(route, theirs);
  if (ours !== name) throw refusal(name, `is not an argument of this route (did you mean ${quote(ours)}?)`);
  return theirs;
}

/** The path and the query are typed by the tool's schema. A body's members keep their exact text. */
function assemble(
  route: RouteConfig,
  input: Input,
  pathValues: string[],
  operation: ArgumentRules,
  maxDepth: number,
): Json {
  const texts = new Map<string, string[]>();
  if ('query' in input && input.query)
    for (const [name, values] of parseQuery(input.query)) texts.set(renamed(route, name), values);
  for (const [index, name] of route.parameters.entries()) {
    if (texts.has(toolsName(route, name))) throw refusal(name, 'is in the path already, so leave it out of the query');
    texts.set(toolsName(route, name), [pathValues[index] as string]);
  }
  const members = inRoutesNames(route, () => typedMembers(texts, operation.input));
  for (const [name, { text }] of 'query' in input ? [] : readArguments(input, operation, maxDepth).members()) {
    const theirs = renamed(route, name);
    // A client that PUTs a record back sends its id in both places.
    const inPath = members.get(theirs);
    if (inPath !== undefined && !sameValue(inPath, text)) throw refusal(name, 'has another value in the path');
    members.set(theirs, text);
  }
  // The body has been read already, so only a value from the URL can nest too deeply or repeat a name.
  return inRoutesNames(route, () => readJson(objectText(members), maxDepth, 'The URL'));
}

/** Runs a check that knows only the tool's names, and puts the route's names into the error that it throws. */
function inRoutesNames<Value>(route: RouteConfig, check: () => Value): Value {
  try {
    return check();
  } catch (error) {
    const listed = error instanceof GatewayError && error.facts.members?.errors;
    if (!listed) throw error;
    const rename = (text: string) =>
      text.replace(/(?<=^|[:;] )\/([^/ ]+)/g, (_, name) => `/${routesName(route, name)}`);
    const violations = (JSON.parse(listed) as Violation[]).map((one) => ({ ...one, pointer: rename(one.pointer) }));
    throw error.with({ members: { errors: JSON.stringify(violations) } }, rename(error.message));
  }
}

/** An argument that both the route and its tool fix is added once, with the tool's own. */
const fixedByRouteAlone = memoised(({ fixed }: RouteConfig) =>
  memoised((fixedByTool: object) =>
    Object.fromEntries(Object.entries(fixed).filter(([name]) => !Object.hasOwn(fixedByTool, name))),
  ),
);

/** Reads and checks the arguments of a call to a tool's own path or to a route. */
export function argumentsBy(rules: ArgumentRules, input: Input, pathValues: string[], maxDepth: number): Json {
  const { route, tool } = rules;
  if (!route) return checkedArguments(readArguments(input, rules, maxDepth), rules, maxDepth);
  const sent = assemble(route, input, pathValues, rules, maxDepth);
  const fixed = fixedByRouteAlone(route)(tool?.settings.fixed ?? {});
  return inRoutesNames(route, () => checkedArguments(withFixed(sent, fixed, rules.input), rules, maxDepth));
}
