// Any dialect of JSON Schema → 2020-12, with each target of a reference as a named part. The validator, the query
// parser and the document all start from this one form.
import { isObject, type JsonObject } from '../base/json.js';
import { lazy } from '../base/lazy.js';
import { quote } from '../base/text.js';
import { ANNOTATIONS, ASSERTIONS, isSchema, mapKeyword, type Schema } from './keywords.js';
import { References } from './references.js';

export interface Bundle {
  root: Schema;
  /** By the `$ref` that leads to each. */
  parts: Map<string, Schema>;
  /** Why values cannot be checked against it. */
  flaws: string[];
}

const DISSOLVED = /^(\$schema|\$id|\$anchor|\$dynamicAnchor|\$recursiveAnchor|\$vocabulary)$/;
const REFERENCE = /^\$(ref|dynamicRef|recursiveRef)$/;

/** Rewrites the keywords of draft-04 to draft-07 and OpenAPI 3.0 that 2020-12 spells differently. */
function modernise(schema: JsonObject): JsonObject {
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
  return next;
}

/** `refTo` gives the `$ref` for a part's name; it must give another each time it is called. */
export function bundle(source: Schema, refTo: (name: string) => string): Bundle {
  const references = lazy(() => new References(source));
  const refs = new Map<Schema, string>();
  const flaws: string[] = [];
  /** Keywords of the root, unknown to JSON Schema, that only hold targets of references. */
  const holders = new Set<string>();

  const refFor = (target: Schema, name: string): string => {
    if (!refs.has(target)) refs.set(target, refTo(name));
    return refs.get(target) as string;
  };

  const follow = (reference: string, from: Schema): string | undefined => {
    const target = references().resolve(reference, from);
    const steps = reference.split(/[#/]/).filter(Boolean);
    if (target !== undefined && reference.startsWith('#/') && !ASSERTIONS.has(steps[0] ?? ''))
      holders.add(steps[0] ?? '');
    return target === undefined ? undefined : refFor(target, steps.at(-1) ?? 'Root');
  };

  /** Without a mapping, OpenAPI would read our component names as the tags. */
  const discriminator = (value: unknown, from: Schema): [string, unknown] => {
    const mapping = Object.entries(isObject(value) && isObject(value.mapping) ? value.mapping : {});
    const rebased = mapping.map(([tag, reference]) => [tag, follow(String(reference), from)]);
    if (rebased.length === 0 || rebased.some(([, ref]) => !ref)) return ['x-discriminator', value];
    return ['discriminator', { ...(value as object), mapping: Object.fromEntries(rebased) }];
  };

  const convertKeyword = (keyword: string, value: unknown, from: Schema): [string, unknown] | undefined => {
    if (value === undefined || DISSOLVED.test(keyword)) return undefined;
    if (keyword === '$defs' || keyword === 'definitions') {
      for (const [name, part] of Object.entries(value ?? {})) if (isSchema(part)) refFor(part, name);
      return undefined;
    }
    if (keyword === 'discriminator') return discriminator(value, from);
    if (REFERENCE.test(keyword) && typeof value === 'string') {
      const ref = follow(value, from);
      if (!ref) flaws.push(`refers to ${quote(value)}, which it does not contain`);
      return ref ? ['$ref', ref] : ['x-unresolved-ref', value];
    }
    if ((ASSERTIONS.get(keyword) ?? ANNOTATIONS.get(keyword))?.(value) !== false) {
      return [keyword, mapKeyword(keyword, value, convert)];
    }
    if (value === null) return undefined;
    if (ASSERTIONS.has(keyword)) flaws.push(`has an invalid ${quote(keyword)}`);
    // A map with one bad entry still documents the others.
    if (keyword !== 'properties' || !isObject(value)) return [`x-invalid-${keyword.replace('$', '')}`, value];
    return [
      keyword,
      Object.fromEntries(Object.entries(value).map(([name, one]) => [name, isSchema(one) ? convert(one) : {}])),
    ];
  };

  function convert(schema: Schema): Schema {
    if (typeof schema === 'boolean') return schema;
    const converted = Object.entries(modernise(schema)).map(([keyword, value]) =>
      convertKeyword(keyword, value, schema),
    );
    return Object.fromEntries(converted.filter((entry) => entry !== undefined));
  }

  const root = convert(source);
  const parts = new Map<string, Schema>();
  // The loop also meets the targets that converting adds.
  for (const [target, ref] of refs) parts.set(ref, target === source ? root : convert(target));
  if (isObject(root)) for (const holder of holders) delete root[holder];
  return { root, parts, flaws: [...new Set(flaws)] };
}

export const LOCAL_PREFIX = '#/$defs/';

export function localBundle(source: Schema): Bundle {
  let count = 0;
  return bundle(source, () => `${LOCAL_PREFIX}${count++}`);
}

/** The schema with all that it refers to or is composed of at the same place in the value. */
export function facets(
  schema: unknown,
  resolve: (ref: string) => unknown,
  found = new Set<JsonObject>(),
): Set<JsonObject> {
  if (!isObject(schema) || found.has(schema)) return found;
  found.add(schema);
  if (typeof schema.$ref === 'string') facets(resolve(schema.$ref), resolve, found);
  for (const inner of [schema.allOf, schema.anyOf, schema.oneOf, schema.then, schema.else].flat())
    facets(inner, resolve, found);
  return found;
}
