// Reads a call's arguments and checks them. Every way into the gateway comes through here, so a rule such as a fixed
// argument holds for batches, jobs, routes and the command alike.
import { GatewayError, messageOf, violationError } from '../base/errors.js';
import { clip, utf8 } from '../base/text.js';
import type { RouteConfig } from '../config/config.js';
import type { ToolConfig } from '../config/tool.js';
import { withTrueNames } from '../json/exact.js';
import { isObject, Json, nestsDeeperThan, repeatedName } from '../json/json.js';
import { coercedText, withRequiredDefaults } from '../schema/adjust.js';
import { fixedFault, withAdded, withFixed } from '../schema/fixed.js';
import { parseQuery, typedArguments } from '../schema/query.js';
import type { ToolSchema } from '../schema/tool-schema.js';
import { publicNames, unlistedNames } from '../schema/unlisted.js';
import type { Input } from './call.js';

/** What decides whether arguments are right. An Operation has all of it. Apart from the schema, it is plain data. */
export interface ArgumentRules {
  readonly input: ToolSchema | undefined;
  readonly tool: { settings: ToolConfig; config: { validateInput: boolean } } | undefined;
  readonly route?: RouteConfig | undefined;
  /** The defaults that the contract publishes and that the tool has changed since, as JSON texts. */
  readonly contractDefaults?: [name: string, text: string][] | undefined;
}

const NO_ARGUMENTS = Json.parse('{}');

export function readJson(input: Uint8Array | string, maxDepth: number, what = 'The body'): Json {
  return unambiguous(parseJson(input, maxDepth, what), what);
}

/** The depth is checked first, because parsing deep nesting costs far more than its length. */
export function parseJson(input: Uint8Array | string, maxDepth: number, what: string): Json {
  const text = typeof input === 'string' ? input : utf8(input);
  if (text === undefined) throw unreadable(`${what} is not UTF-8`, 'must be UTF-8');
  if (nestsDeeperThan(text, maxDepth))
    throw unreadable(`${what} is past limits.nesting`, `nests deeper than ${maxDepth} levels`);
  try {
    return withTrueNames(Json.parse(text));
  } catch (error) {
    throw unreadable(`${what} is not JSON`, clip(messageOf(error), 200));
  }
}

/** Parsers differ on which value of a repeated name counts, so the tool might act on one that was never checked. */
export function unambiguous(json: Json, what: string): Json {
  const repeated = repeatedName(json);
  if (repeated) throw unreadable(`${what} is ambiguous`, 'appears twice; keep one', clip(repeated));
  return json;
}

function unreadable(lead: string, detail: string, pointer = ''): GatewayError {
  return violationError('invalid-json', lead, [{ pointer, detail }]);
}

export function asArguments(json: Json | undefined): Json {
  if (!json) return NO_ARGUMENTS;
  if (isObject(json.value)) return json;
  throw violationError('invalid-arguments', 'The arguments are not valid', [
    { pointer: '', detail: 'must be a JSON object' },
  ]);
}

export function readArguments(input: Input, operation: ArgumentRules, maxDepth: number): Json {
  if ('body' in input) return asArguments(readJson(input.body, maxDepth));
  if ('query' in input)
    return readJson(typedArguments(parseQuery(input.query), operation.input), maxDepth, 'The query');
  if ('json' in input) return asArguments(input.json);
  throw input.fault;
}

/** The fault is the operator's to mend, so the caller gets no 400, and learns nothing of the fixed arguments. */
function requireFixedToFit({ input, tool, route }: ArgumentRules): void {
  if (!tool) return;
  const fixing = { input, settings: tool.settings, config: tool.config };
  if (fixedFault(tool.settings.fixed, fixing) || (route && fixedFault(route.fixed, fixing))) {
    const detail = 'The arguments that the config fixes do not fit the tool. "mcp-rest check" says why.';
    throw new GatewayError('upstream-error', detail, { outcome: 'not-run' });
  }
}

function validate(args: Json, input: ToolSchema, { tool, route }: ArgumentRules): void {
  const unlisted = tool?.settings.unlistedArguments
    ? []
    : unlistedNames(args.fields, input.root(), publicNames(tool, route));
  const violations = input.violations(args);
  if (unlisted.length === 0 && !violations) return;
  // A schema that forbids other names finds the same ones, but has no advice to give.
  const others = violations?.filter(({ pointer }) => !unlisted.some((one) => one.pointer === pointer)) ?? [];
  const error = violationError('invalid-arguments', "The arguments do not fit the tool's schema", [
    ...unlisted,
    ...others,
  ]);
  const remedy = 'If the tool takes names that it does not list, set "unlistedArguments": true on it.';
  throw tool && !violations ? error.with({}, `${error.message} ${remedy}`) : error;
}

/** Gives the arguments that go to the upstream, or throws if those that were sent do not fit. */
export function checkedArguments(sent: Json, rules: ArgumentRules, maxDepth: number): Json {
  const { input, tool, contractDefaults } = rules;
  requireFixedToFit(rules);
  const coerced = input && tool?.settings.coerce ? coercedText(sent, input.root()) : undefined;
  // A string that has become an object was not parsed before, so it may nest too deeply or repeat a name.
  let args = coerced ? readJson(coerced, maxDepth) : sent;
  if (tool) args = withFixed(args, tool.settings.fixed, input);
  if (contractDefaults)
    args = withAdded(
      args,
      contractDefaults.filter(([name]) => !Object.hasOwn(args.fields, name)),
    );
  if (!input) return args;
  if (tool?.config.validateInput !== false) validate(args, input, rules);
  return input.hasDefaults() ? withRequiredDefaults(args, input.root()) : args;
}
