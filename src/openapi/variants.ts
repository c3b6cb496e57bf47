import { canonicalText, LongNumber } from '../json/exact.js';
import { isObject, type JsonObject, jsonType, valueAt } from '../json/json.js';
import { JSON_TYPES } from '../schema/keywords.js';

const MAX_VARIANTS = 200;

export function typeOfValue(value: unknown): string {
  if (typeof value === 'number' || value instanceof LongNumber)
    return Number.isInteger(Number(value)) ? 'integer' : 'number';
  return jsonType(value);
}

export const typeCovers = (wide: unknown, narrow: unknown): boolean =>
  wide === narrow || (wide === 'number' && narrow === 'integer');

export const same = (a: unknown, b: unknown): boolean => canonicalText(a ?? null) === canonicalText(b ?? null);

/** An `allOf` of two schemas. It is kept flat and free of repeats, so that merging along a cycle comes to an end. */
function both(ours: unknown, theirs: unknown): unknown {
  const terms = (schema: unknown) =>
    isObject(schema) && Object.keys(schema).join() === 'allOf' ? schema.allOf : [schema];
  return { allOf: [...new Set([terms(ours), terms(theirs)].flat())] };
}

function mergeKeyword(keyword: string, ours: unknown, theirs: unknown): unknown {
  if (/^(min|exclusiveMin)/.test(keyword) && typeof theirs === 'number') return theirs > Number(ours) ? theirs : ours;
  if (/^(max|exclusiveMax)/.test(keyword) && typeof theirs === 'number') return theirs < Number(ours) ? theirs : ours;
  const [left, right] = [[ours].flat(), [theirs].flat()];
  switch (keyword) {
    case 'required':
    case 'pattern':
      return [...left, ...right];
    case 'enum':
      return left.filter((value) => right.some((other) => same(value, other)));
    case 'type':
      return left.flatMap((a) => right.flatMap((b) => (typeCovers(a, b) ? [b] : typeCovers(b, a) ? [a] : [])));
    case 'items':
      return both(ours, theirs);
    case 'properties':
      return merge(ours as JsonObject, theirs as JsonObject, (_, one, other) => both(one, other));
    default:
      return ours;
  }
}

function merge(first: JsonObject, second: JsonObject, combine: typeof mergeKeyword): JsonObject {
  const shared = Object.keys(first).filter((name) => Object.hasOwn(second, name));
  const combined = shared.map((name) => [name, combine(name, first[name], second[name])]);
  return { ...second, ...first, ...Object.fromEntries(combined) };
}

/**
 * Makes one schema for the values that fit both. Its `pattern` may be a list. Where two values of a keyword cannot be
 * combined, the first schema's is kept.
 */
export const mergeSchemas = (first: JsonObject, second: JsonObject): JsonObject => merge(first, second, mergeKeyword);

function choices(schema: unknown, document: unknown, visited: unknown[]): JsonObject[] {
  if (schema === false) return [];
  if (!isObject(schema) || visited.includes(schema)) return [{}];
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  const expand = (inner: unknown) => choices(inner, document, [...visited, schema]);
  const factors = [
    ...(typeof $ref === 'string' ? [expand(valueAt(document, $ref.slice(1)))] : []),
    ...(allOf as unknown[]).map(expand),
    ...[anyOf, oneOf].flatMap((list) => (Array.isArray(list) ? [list.flatMap(expand)] : [])),
  ];
  return factors.reduce(
    (merged, factor) => merged.flatMap((one) => factor.map((other) => mergeSchemas(one, other))).slice(0, MAX_VARIANTS),
    [own],
  );
}

/** A schema as a list of plain alternatives, each of one `type`, so that two spellings of one thing compare equal. */
export function variantsOf(schema: unknown, document: unknown): JsonObject[] {
  return choices(schema, document, []).flatMap((choice) => {
    const values = 'const' in choice ? [choice.const] : (choice.enum as unknown[] | undefined);
    const implied = Object.keys(choice.properties ?? {}).length > 0 ? ['object'] : JSON_TYPES;
    const types = values ? [...new Set(values.map(typeOfValue))] : [choice.type ?? implied].flat();
    return types.map((type) => ({ ...choice, type, enum: values?.filter((value) => typeOfValue(value) === type) }));
  });
}
