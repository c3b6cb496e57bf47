// Any dialect of JSON Schema → 2020-12, with each target of a reference as a named part. The validator, the query
// parser and the document all start from this one form.

import { lazy } from '../base/lazy.js';
import { quote } from '../base/text.js';
import { LongNumber } from '../json/exact.js';
import { isObject, type JsonObject } from '../json/json.js';
import { ANNOTATIONS, ASSERTIONS, isSchema, mapKeyword, type Schema } from './keywords.js';
import { modernise } from './modernise.js';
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
/** Steps of a pointer that say nothing of what it leads to. */
const CONTAINER = /^(\$defs|definitions|components|schemas|properties)$/;

/** Programs that read OpenAPI follow a `$ref` wherever it stands, so none may dangle in a keyword that we do not know. */
function inert(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inert);
  if (!isObject(value) || value instanceof LongNumber) return value;
  return Object.fromEntries(Object.entries(value).map(([name, one]) => [name === '$ref' ? 'x-ref' : name, inert(one)]));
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
    const name = steps.filter((step) => !CONTAINER.test(step)).join('_');
    return target === undefined ? undefined : refFor(target, name || 'Root');
  };

  /** Without a mapping, OpenAPI would read our component names as the tags. */
  const discriminator = (value: unknown, from: Schema): [string, unknown] => {
    const mapping = Object.entries(isObject(value) && isObject(value.mapping) ? value.mapping : {});
    const rebased = mapping.map(([tag, reference]) => [tag, typeof reference === 'string' && follow(reference, from)]);
    if (rebased.length === 0 || rebased.some(([, ref]) => !ref)) return ['x-discriminator', inert(value)];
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
    const isWellFormed = ASSERTIONS.get(keyword) ?? ANNOTATIONS.get(keyword);
    if (!isWellFormed) return [keyword, inert(value)];
    if (isWellFormed(value)) return [keyword, mapKeyword(keyword, value, convert)];
    if (value === null) return undefined;
    if (ASSERTIONS.has(keyword)) flaws.push(`has an invalid ${quote(keyword)}`);
    // A map with one bad entry still documents the others.
    if (keyword !== 'properties' || !isObject(value)) return [`x-invalid-${keyword.replace('$', '')}`, inert(value)];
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
