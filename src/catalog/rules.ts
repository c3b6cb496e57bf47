// A tool's schema → the rules that the gateway enforces. Where a rule is in doubt, it is left to the tool:
// refusing a valid call is worse than passing on one that the tool will refuse.
import { isObject, type JsonObject } from '../base/json.js';
import { type Bundle, LOCAL_PREFIX } from './bundle.js';
import { ASSERTIONS, eachSubschema, mapKeyword, type Schema } from './keywords.js';

/** Under these, a looser subschema can make the whole stricter. */
const INVERTING = /^(not|if|oneOf)$/;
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

function inverts(schema: Schema): boolean {
  let found = false;
  eachSubschema(schema, (inner, keyword) => {
    found ||= INVERTING.test(keyword) || inverts(inner);
  });
  return found;
}

/** Real servers mark an argument as required and give it a default, which they then fill in. */
function stillRequired({ required, properties }: JsonObject, { parts }: Bundle): string[] {
  const hasDefault = (schema: unknown) => isObject(schema) && 'default' in schema;
  return (required as string[]).filter((name) => {
    const property = isObject(properties) && Object.hasOwn(properties, name) ? properties[name] : undefined;
    return !hasDefault(property) && !(isObject(property) && hasDefault(parts.get(property.$ref as string)));
  });
}

/** One self-contained 2020-12 schema, or nothing if no value can safely be refused. */
export function rulesOf(bundled: Bundle, options: { arguments: boolean; draft7: boolean }): Schema | undefined {
  const mayInvert = [bundled.root, ...bundled.parts.values()].some(inverts);
  let usable = bundled.flaws.length === 0;

  const strip = (schema: Schema, mayLoosen: boolean): Schema => {
    if (typeof schema === 'boolean') return schema;
    if (options.draft7 && schema.$ref) return { $ref: schema.$ref };
    const rules: JsonObject = {};
    for (const [keyword, value] of Object.entries(schema)) {
      if (!ASSERTIONS.has(keyword) || (options.draft7 && AFTER_DRAFT_7.test(keyword))) continue;
      if (keyword === 'pattern' && !compilePattern(value as string)) usable &&= mayLoosen;
      else if (keyword === 'required' && options.arguments && mayLoosen)
        rules.required = stillRequired(schema, bundled);
      else rules[keyword] = mapKeyword(keyword, value, (inner) => strip(inner, mayLoosen && !INVERTING.test(keyword)));
      if (keyword === 'patternProperties') usable &&= Object.keys(value as object).every(compilePattern);
    }
    return rules;
  };

  const root = strip(bundled.root, true);
  const parts = [...bundled.parts].map(([ref, part]) => [ref.slice(LOCAL_PREFIX.length), strip(part, !mayInvert)]);
  if (!usable) return undefined;
  return typeof root === 'boolean' ? root : { ...root, $defs: Object.fromEntries(parts) };
}
