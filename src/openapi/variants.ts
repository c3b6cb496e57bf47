import { isObject, type JsonObject, valueAt } from '../base/json.js';

const MAX_VARIANTS = 200;
const ALL_TYPES = ['object', 'array', 'string', 'number', 'boolean', 'null'];

export const typeOfValue = (value: unknown): string =>
  value === null ? 'null' : Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value;

export const typeCovers = (wide: unknown, narrow: unknown): boolean =>
  wide === narrow || (wide === 'number' && narrow === 'integer');

/** One schema for values that fit both. Where both have a keyword other than these two, the first one's stands. */
export function mergeSchemas(first: JsonObject, second: JsonObject): JsonObject {
  const [ours = {}, theirs = {}] = [first.properties, second.properties] as (JsonObject | undefined)[];
  const properties = Object.keys({ ...ours, ...theirs }).map((name) => [
    name,
    name in ours && name in theirs ? { allOf: [ours[name], theirs[name]] } : (ours[name] ?? theirs[name]),
  ]);
  return {
    ...second,
    ...first,
    properties: Object.fromEntries(properties),
    required: [first.required ?? [], second.required ?? []].flat(),
  };
}

function choices(schema: unknown, document: unknown, trail: unknown[]): JsonObject[] {
  if (schema === false) return [];
  if (!isObject(schema) || trail.includes(schema)) return [{}];
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  const expand = (inner: unknown) => choices(inner, document, [...trail, schema]);
  const factors = [
    ...(typeof $ref === 'string' ? [expand(valueAt(document, $ref.slice(1)))] : []),
    ...(allOf as unknown[]).map(expand),
    ...[anyOf, oneOf].flatMap((list) => (Array.isArray(list) ? [list.flatMap(expand)] : [])),
  ];
  return factors.reduce(
    (sofar, factor) => sofar.flatMap((one) => factor.map((other) => mergeSchemas(one, other))).slice(0, MAX_VARIANTS),
    [own],
  );
}

/** A schema as a list of plain alternatives, each of one `type`, so that two spellings of one thing compare equal. */
export function variantsOf(schema: unknown, document: unknown): JsonObject[] {
  return choices(schema, document, []).flatMap((choice) => {
    const values = 'const' in choice ? [choice.const] : (choice.enum as unknown[] | undefined);
    const implied = Object.keys(choice.properties ?? {}).length > 0 ? ['object'] : ALL_TYPES;
    const types = values ? [...new Set(values.map(typeOfValue))] : [choice.type ?? implied].flat();
    return types.map((type) => ({ ...choice, type, enum: values?.filter((value) => typeOfValue(value) === type) }));
  });
}
