import { isObject, type JsonObject } from '../json/json.js';

/** Converters of OpenAPI 3.0 write `nullable` beside a reference or a choice, where no `type` can take the null. */
function withNullBranch(schema: JsonObject): JsonObject {
  const { $ref, allOf, anyOf, oneOf, ...rest } = schema;
  if (($ref ?? allOf ?? anyOf ?? oneOf) === undefined) return schema;
  return { ...rest, anyOf: [{ $ref, allOf, anyOf, oneOf }, { type: 'null' }] };
}

/** Rewrites the keywords of draft-04 to draft-07 and OpenAPI 3.0 that 2020-12 spells differently. */
export function modernise(schema: JsonObject): JsonObject {
  const { dependencies, additionalItems, nullable, ...next } = schema;
  if (Array.isArray(next.items)) {
    if (next.items.length > 0) next.prefixItems = next.items;
    next.items = additionalItems;
  }
  for (const [name, need] of Object.entries(isObject(dependencies) ? dependencies : {})) {
    const keyword = Array.isArray(need) ? 'dependentRequired' : 'dependentSchemas';
    next[keyword] = { ...(next[keyword] as object), [name]: need };
  }
  for (const [exclusive, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (next[exclusive] === true) [next[exclusive], next[bound]] = [next[bound], undefined];
    else if (next[exclusive] === false) next[exclusive] = undefined;
  }
  if (nullable !== undefined) next.nullable = nullable;
  if (nullable === true && next.type) next.type = [next.type, 'null'].flat();
  if (nullable === true && Array.isArray(next.enum) && !next.enum.includes(null)) next.enum = [...next.enum, null];
  for (const keyword of ['type', 'required'])
    if (Array.isArray(next[keyword])) next[keyword] = [...new Set(next[keyword])];
  return nullable === true ? withNullBranch(next) : next;
}
