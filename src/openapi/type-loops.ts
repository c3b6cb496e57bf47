// A definition such as "any JSON value" holds an array of itself, with no object in between. openapi-typescript turns
// that into a type that does not compile, which makes the whole generated client unusable.
import { isObject } from '../json/json.js';
import type { Bundle } from '../schema/bundle.js';
import { mapKeyword, type Schema } from '../schema/keywords.js';

const CHOICES = ['allOf', 'anyOf', 'oneOf'];
const ITEMS = ['items', 'prefixItems'];

/** Puts such items under a double `not`. That means the same to a validator, and generators read it as any value. */
export function withoutTypeLoops(definition: Schema, { definitions }: Bundle): Schema {
  const leadsBack = (schema: unknown, seen: Set<unknown>): boolean => {
    if (!isObject(schema) || seen.has(schema)) return false;
    seen.add(schema);
    const next = [
      definitions.get(schema.$ref as string),
      ...[...CHOICES, ...ITEMS].flatMap((keyword) => schema[keyword]),
    ];
    return schema === definition || next.some((inner) => leadsBack(inner, seen));
  };
  const visit = (inner: Schema, keyword: string): Schema => {
    if (CHOICES.includes(keyword)) return rewrite(inner);
    return ITEMS.includes(keyword) && leadsBack(inner, new Set()) ? { not: { not: inner } } : inner;
  };
  const rewrite = (schema: Schema): Schema =>
    isObject(schema)
      ? Object.fromEntries(
          Object.entries(schema).map(([keyword, value]) => [keyword, mapKeyword(keyword, value, visit)]),
        )
      : schema;
  return rewrite(definition);
}
