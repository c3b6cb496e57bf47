// Rewrites a document as OpenAPI 3.0, for importers that cannot read 3.1. The two differ in their schemas. A rule that
// 3.0 cannot express is dropped, so a schema here may accept a value that the gateway refuses.
import { isObject, type JsonObject } from '../json/json.js';
import { mapKeyword, type Schema } from '../schema/keywords.js';

const KEYWORDS = new Set(
  `title description format default example deprecated readOnly writeOnly discriminator type enum nullable
  multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength pattern
  items minItems maxItems uniqueItems properties additionalProperties required minProperties maxProperties
  allOf anyOf oneOf not $ref`.split(/\s+/),
);

/** 3.0 has no null type, and its `nullable` counts only beside a `type`. */
const ONLY_NULL = { type: 'object', nullable: true, enum: [null] };

const withAlso = (schema: JsonObject, also: JsonObject) => ({
  ...schema,
  allOf: [...((schema.allOf ?? []) as Schema[]), also],
});

/** Generators make a plain optional type of a nullable schema, and a union of a choice with null. */
function withoutNullChoice(schema: JsonObject): JsonObject {
  const { anyOf = [], ...rest } = schema;
  const [only, ...others] = (anyOf as JsonObject[]).filter(({ type }) => type !== 'null');
  const isPlain = (anyOf as Schema[]).length === 2 && others.length === 0 && typeof only?.type === 'string';
  if (!isPlain || rest.type !== undefined || 'const' in only || only.enum) return schema;
  return { ...only, ...rest, type: [only.type, 'null'] };
}

function withOneType({ type, ...schema }: JsonObject): JsonObject {
  if (type === undefined) return schema;
  const all = [type].flat();
  const types = all.filter((one) => one !== 'null');
  const typed = (one: unknown) => ({
    type: one,
    ...(types.length < all.length && one === types[0] && { nullable: true }),
    ...(one === 'array' && { items: schema.items ?? {} }),
  });
  if (types.length <= 1) return { ...schema, ...(types.length === 0 ? ONLY_NULL : typed(types[0])) };
  const { items, ...rest } = schema;
  return rest.anyOf ? withAlso(rest, { anyOf: types.map(typed) }) : { ...rest, anyOf: types.map(typed) };
}

/** 3.0 requires a pattern in JavaScript's syntax. This only parses the pattern, and never runs it. */
function isJavaScript(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern));
  } catch {
    return false;
  }
}

function withOlderKeywords(source: JsonObject): JsonObject {
  const { examples, prefixItems, patternProperties, ...schema } = source;
  if ('const' in schema) schema.enum = [schema.const];
  if (Array.isArray(examples) && examples.length > 0) schema.example ??= examples[0];
  if (Array.isArray(prefixItems))
    schema.items = schema.items === undefined ? {} : { anyOf: [...prefixItems, schema.items].filter(Boolean) };
  if (schema.pattern && !isJavaScript(schema.pattern as string)) schema.pattern = undefined;
  if (patternProperties) schema.additionalProperties = true;
  if ((schema.required as string[] | undefined)?.length === 0) schema.required = undefined;
  for (const [bound, exclusive, sign] of [
    ['minimum', 'exclusiveMinimum', 1],
    ['maximum', 'exclusiveMaximum', -1],
  ] as const) {
    if (schema[exclusive] === undefined) continue;
    const boundIsTighter = sign * Number(schema[bound]) > sign * Number(schema[exclusive]);
    if (!boundIsTighter) schema[bound] = schema[exclusive];
    schema[exclusive] = !boundIsTighter;
  }
  return schema;
}

function convert(source: Schema, keyword?: string): Schema {
  if (typeof source === 'boolean') return keyword === 'additionalProperties' ? source : source ? {} : { not: {} };
  const kept = Object.entries(withOlderKeywords(withoutNullChoice(source))).filter(
    ([name, value]) => value !== undefined && (KEYWORDS.has(name) || name.startsWith('x-')),
  );
  const converted = Object.fromEntries(kept.map(([name, value]) => [name, mapKeyword(name, value, convert)]));
  const { $ref, ...schema } = withOneType(converted);
  // A default must have the schema's type.
  if (schema.default === null && !schema.nullable) delete schema.default;
  if ($ref === undefined) return schema;
  // Whatever stands beside a `$ref` is ignored.
  return Object.keys(schema).length === 0 ? { $ref } : withAlso(schema, { $ref });
}

/** Converts each `schema` member outside the schemas themselves, such as a parameter's. */
function withConvertedSchemas(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withConvertedSchemas);
  if (!isObject(value)) return value;
  const converted = (name: string, member: unknown) => {
    if (/^(example|security|x-.*)$/.test(name)) return member;
    if (name === 'schemas') return mapKeyword('$defs', member, convert);
    return name === 'schema' ? convert(member as Schema) : withConvertedSchemas(member);
  };
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, converted(name, member)]));
}

export const asOpenApi30 = (document: JsonObject): JsonObject => ({
  ...(withConvertedSchemas(document) as JsonObject),
  openapi: '3.0.3',
});
