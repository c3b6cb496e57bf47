// Turns a tool's schema into the rules that the gateway enforces. The rules are never stricter than the schema: where
// one is in doubt it is left to the tool, because refusing a valid call is worse than passing on one that the tool
// will refuse.
import { isObject, type JsonObject } from '../json/json.js';
import { type Bundle, branchesOf } from './bundle.js';
import { ASSERTIONS, eachSubschema, mapKeyword, type Schema } from './keywords.js';
import { compilePattern } from './patterns.js';

/** JSON Schema 2020-12 schemas, each by the reference that leads to it. */
export type Rules = Map<string, Schema>;

export const ROOT = '#';
/** Rules hold this in place of `$ref`, so that the validator follows references itself and can bound their cost. */
export const REFERENCE_KEYWORD = 'x-definition';

const AFTER_DRAFT_7 = /^(unevaluated(Items|Properties)|(min|max)Contains)$/;

/** The required names that have no default. Real servers mark an argument as required and still fill it in. */
function requiredWithoutDefault({ required, properties }: JsonObject, { definitions }: Bundle): string[] {
  const hasDefault = (schema: unknown) => isObject(schema) && 'default' in schema;
  return (required as string[]).filter((name) => {
    const property = isObject(properties) && Object.hasOwn(properties, name) ? properties[name] : undefined;
    return !hasDefault(property) && !(isObject(property) && hasDefault(definitions.get(property.$ref as string)));
  });
}

const usesReference = (branches: JsonObject[]) => branches.some(({ $ref }) => $ref !== undefined);

/** Whether the schema, or any that it leads to, has a rule that the gateway enforces less strictly than it is meant. */
function isLoosened(schema: unknown, bundled: Bundle, seen = new Set<unknown>()): boolean {
  if (Array.isArray(schema)) return schema.some((one) => isLoosened(one, bundled, seen));
  if (!isObject(schema) || seen.has(schema)) return false;
  seen.add(schema);
  const { format, pattern, required, $ref, unevaluatedItems, unevaluatedProperties } = schema;
  if (format !== undefined || (typeof pattern === 'string' && !compilePattern(pattern))) return true;
  if (Array.isArray(required) && requiredWithoutDefault(schema, bundled).length < required.length) return true;
  if ((unevaluatedItems ?? unevaluatedProperties) !== undefined && usesReference(branchesOf(schema, bundled)))
    return true;
  const inner: unknown[] = [bundled.definitions.get($ref as string)];
  eachSubschema(schema, (one) => inner.push(one));
  return isLoosened(inner, bundled, seen);
}

/**
 * Ajv cannot see what a referenced definition has evaluated. So every name that any branch lists is taken as evaluated,
 * and where the branches take names that they do not list, the keyword is left to the tool.
 */
function loosenUnevaluated(rules: JsonObject, branches: JsonObject[]): void {
  if (!usesReference(branches)) return;
  const names = branches.flatMap(({ properties }) => Object.keys(properties ?? {}));
  rules.properties = { ...Object.fromEntries(names.map((name) => [name, true])), ...(rules.properties as object) };
  delete rules.unevaluatedItems;
  const takesOthers = (branch: JsonObject) =>
    branch.patternProperties ?? branch.dependentSchemas ?? branch.additionalProperties ?? branch.unevaluatedProperties;
  if (branches.slice(1).some(takesOthers)) delete rules.unevaluatedProperties;
}

/** Gives nothing if no value can safely be refused. */
export function rulesOf(bundled: Bundle, options: { arguments: boolean; draft7: boolean }): Rules | undefined {
  let usable = bundled.flaws.length === 0;

  const toRules = (schema: Schema): Schema => {
    if (typeof schema === 'boolean') return schema;
    const rules: JsonObject = schema.$ref ? { [REFERENCE_KEYWORD]: schema.$ref } : {};
    // Up to draft-07, the keywords that stand beside a `$ref` have no effect.
    if (options.draft7 && schema.$ref) return rules;
    for (const [keyword, value] of Object.entries(schema)) {
      if (keyword === '$ref' || !ASSERTIONS.has(keyword) || (options.draft7 && AFTER_DRAFT_7.test(keyword))) continue;
      rules[keyword] = mapKeyword(keyword, value, toRules);
    }
    if (rules.required && options.arguments) rules.required = requiredWithoutDefault(schema, bundled);
    if ((rules.unevaluatedItems ?? rules.unevaluatedProperties) !== undefined)
      loosenUnevaluated(rules, branchesOf(schema, bundled));
    // Under `not` and `if`, a looser part would make the whole stricter.
    usable &&= !isLoosened([schema.not, schema.if], bundled);
    usable &&= Object.keys(schema.patternProperties ?? {}).every(compilePattern);
    // Likewise, a value could match two loosened choices of a `oneOf`, so that is checked as `anyOf`.
    const tagged = schema.discriminator ?? schema['x-discriminator'];
    if (!rules.oneOf || !(tagged || isLoosened(schema.oneOf, bundled))) return rules;
    const { oneOf, allOf = [], ...rest } = rules;
    return { ...rest, allOf: [...(allOf as Schema[]), { anyOf: oneOf }] };
  };

  const rules: Rules = new Map([[ROOT, toRules(bundled.root)]]);
  for (const [ref, definition] of bundled.definitions) rules.set(ref, toRules(definition));
  return usable ? rules : undefined;
}
