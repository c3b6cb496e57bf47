// A tool's schema → the rules that the gateway enforces. Where a rule is in doubt, it is left to the tool:
// refusing a valid call is worse than passing on one that the tool will refuse.
import { isObject, type JsonObject } from '../json/json.js';
import { type Bundle, LOCAL_PREFIX } from './bundle.js';
import { ASSERTIONS, eachSubschema, mapKeyword, type Schema } from './keywords.js';

const AFTER_DRAFT_7 = /^(unevaluated(Items|Properties)|(min|max)Contains)$/;
/** Python, Ruby, Go and POSIX syntax that JavaScript would read as something else. */
const FOREIGN_SYNTAX = /(?<!\\)\\[AZzQhpP]|\[:\w+:\]/;

export function compilePattern(pattern: string): RegExp | undefined {
  for (const flags of FOREIGN_SYNTAX.test(pattern) ? ['u'] : ['u', '']) {
    try {
      return new RegExp(pattern, flags);
    } catch {}
  }
  return undefined;
}

/** Real servers mark an argument as required and give it a default, which they then fill in. */
function stillRequired({ required, properties }: JsonObject, { parts }: Bundle): string[] {
  const hasDefault = (schema: unknown) => isObject(schema) && 'default' in schema;
  return (required as string[]).filter((name) => {
    const property = isObject(properties) && Object.hasOwn(properties, name) ? properties[name] : undefined;
    return !hasDefault(property) && !(isObject(property) && hasDefault(parts.get(property.$ref as string)));
  });
}

/** Whether the schema, or any that it leads to, has a rule that the gateway enforces less strictly than it is meant. */
function isLoosened(schema: unknown, bundled: Bundle, seen = new Set<unknown>()): boolean {
  if (Array.isArray(schema)) return schema.some((one) => isLoosened(one, bundled, seen));
  if (!isObject(schema) || seen.has(schema)) return false;
  seen.add(schema);
  const { format, pattern, required, $ref } = schema;
  if (format !== undefined || (typeof pattern === 'string' && !compilePattern(pattern))) return true;
  if (Array.isArray(required) && stillRequired(schema, bundled).length < required.length) return true;
  const inner: unknown[] = [bundled.parts.get($ref as string)];
  eachSubschema(schema, (one) => inner.push(one));
  return isLoosened(inner, bundled, seen);
}

/** One self-contained 2020-12 schema, or nothing if no value can safely be refused. */
export function rulesOf(bundled: Bundle, options: { arguments: boolean; draft7: boolean }): Schema | undefined {
  let usable = bundled.flaws.length === 0;

  const strip = (schema: Schema): Schema => {
    if (typeof schema === 'boolean') return schema;
    if (options.draft7 && schema.$ref) return { $ref: schema.$ref };
    const rules: JsonObject = {};
    for (const [keyword, value] of Object.entries(schema)) {
      if (!ASSERTIONS.has(keyword) || (options.draft7 && AFTER_DRAFT_7.test(keyword))) continue;
      if (keyword !== 'pattern' || compilePattern(value as string)) rules[keyword] = mapKeyword(keyword, value, strip);
    }
    if (rules.required && options.arguments) rules.required = stillRequired(schema, bundled);
    // Under `not`, `if` and `oneOf`, a looser part would make the whole stricter.
    usable &&= !isLoosened([schema.not, schema.if], bundled);
    usable &&= Object.keys(schema.patternProperties ?? {}).every(compilePattern);
    const tagged = schema.discriminator ?? schema['x-discriminator'];
    if (!rules.oneOf || !(tagged || isLoosened(schema.oneOf, bundled))) return rules;
    const { oneOf, allOf = [], ...rest } = rules;
    return { ...rest, allOf: [...(allOf as Schema[]), { anyOf: oneOf }] };
  };

  const root = strip(bundled.root);
  const parts = [...bundled.parts].map(([ref, part]) => [ref.slice(LOCAL_PREFIX.length), strip(part)]);
  if (!usable) return undefined;
  return typeof root === 'boolean' ? root : { ...root, $defs: Object.fromEntries(parts) };
}
