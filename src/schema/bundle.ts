// Converts a schema in any dialect to JSON Schema 2020-12, and lifts each target of a reference out as a named
// definition. In the result, every `$ref` is a key of `definitions` and every known keyword has its proper form. The
// validator, the query parser and the document all start from this one form, so none of them meets a broken schema.

import { lazy } from '../base/lazy.js';
import { quote } from '../base/text.js';
import { LongNumber } from '../json/exact.js';
import { isObject, type JsonObject } from '../json/json.js';
import { ANNOTATIONS, ASSERTIONS, isSchema, mapKeyword, type Schema } from './keywords.js';
import { modernise } from './modernise.js';
import { References } from './references.js';

export interface Bundle {
  root: Schema;
  /** The targets of references, each by the `$ref` that leads to it. */
  definitions: Map<string, Schema>;
  /** The reasons why values cannot be checked against the schema. Each completes "The schema …". */
  flaws: string[];
}

/** These keywords only serve to resolve references, which bundling does once and for all. */
const IDENTIFIER = /^(\$schema|\$id|\$anchor|\$dynamicAnchor|\$recursiveAnchor|\$vocabulary)$/;
const REFERENCE = /^\$(ref|dynamicRef|recursiveRef)$/;
/** These steps of a pointer say nothing of what it leads to, so they are left out of a definition's name. */
const CONTAINER = /^(\$defs|definitions|components|schemas|properties)$/;

/** Programs that read OpenAPI follow a `$ref` wherever it stands, so none may dangle in a keyword that we do not know. */
function withoutRefs(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutRefs);
  if (!isObject(value) || value instanceof LongNumber) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, one]) => [name === '$ref' ? 'x-ref' : name, withoutRefs(one)]),
  );
}

/** The name that the schema's author gave to a definition. It need not be unique. */
export const definitionName = (ref: string): string => ref.slice(ref.indexOf('/') + 1);

/** References are resolved in `container`, which may be a whole document of which the schema is a part. */
export function bundle(source: Schema, container = source): Bundle {
  const references = lazy(() => new References(container));
  const refs = new Map<Schema, string>();
  const flaws: string[] = [];
  /** Members of the root, such as `components`, that are no keywords and only hold the targets of references. */
  const containers = new Set<string>();

  const refFor = (target: Schema, name: string): string => {
    if (!refs.has(target)) refs.set(target, `#${refs.size}/${name.replace(/\W/g, '_')}`);
    return refs.get(target) as string;
  };

  const follow = (reference: string, from: Schema): string | undefined => {
    const target = references().resolve(reference, from);
    const steps = reference.split(/[#/]/).filter(Boolean);
    if (target !== undefined && reference.startsWith('#/') && !ASSERTIONS.has(steps[0] ?? ''))
      containers.add(steps[0] ?? '');
    const name = steps.filter((step) => !CONTAINER.test(step)).join('_');
    return target === undefined ? undefined : refFor(target, name || 'Root');
  };

  /** Without a mapping, OpenAPI would read our component names as the tags. */
  const discriminator = (value: unknown, from: Schema): [string, unknown] => {
    const mapping = Object.entries(isObject(value) && isObject(value.mapping) ? value.mapping : {});
    const rebased = mapping.map(([tag, reference]) => [tag, typeof reference === 'string' && follow(reference, from)]);
    if (rebased.length === 0 || rebased.some(([, ref]) => !ref)) return ['x-discriminator', withoutRefs(value)];
    return ['discriminator', { ...(value as object), mapping: Object.fromEntries(rebased) }];
  };

  const convertKeyword = (keyword: string, value: unknown, from: Schema): [string, unknown] | undefined => {
    if (value === undefined || IDENTIFIER.test(keyword)) return undefined;
    if (keyword === '$defs' || keyword === 'definitions') {
      for (const [name, target] of Object.entries(value ?? {})) if (isSchema(target)) refFor(target, name);
      return undefined;
    }
    if (keyword === 'discriminator') return discriminator(value, from);
    if (REFERENCE.test(keyword) && typeof value === 'string') {
      const ref = follow(value, from);
      if (!ref) flaws.push(`refers to ${quote(value)}, which it does not contain`);
      return ref ? ['$ref', ref] : ['x-unresolved-ref', value];
    }
    const isWellFormed = ASSERTIONS.get(keyword) ?? ANNOTATIONS.get(keyword);
    if (!isWellFormed) return [keyword, withoutRefs(value)];
    if (isWellFormed(value)) return [keyword, mapKeyword(keyword, value, convert)];
    if (value === null) return undefined;
    if (ASSERTIONS.has(keyword)) flaws.push(`has an invalid ${quote(keyword)}`);
    // A map with one bad entry still documents the others.
    if (keyword !== 'properties' || !isObject(value))
      return [`x-invalid-${keyword.replace('$', '')}`, withoutRefs(value)];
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
  const definitions = new Map<string, Schema>();
  // The loop also meets the targets that converting adds.
  for (const [target, ref] of refs) definitions.set(ref, target === source ? root : convert(target));
  if (isObject(root)) for (const container of containers) delete root[container];
  return { root, definitions, flaws: [...new Set(flaws)] };
}

/** Replaces a root that only refers to a definition with that definition, so that its members can be read or changed. */
export function withInlineRoot(bundled: Bundle): Bundle {
  const { $ref, ...beside } = isObject(bundled.root) ? bundled.root : {};
  const target = bundled.definitions.get($ref as string);
  const onlyRefers = Object.keys(beside).every((keyword) => keyword === 'type' || !ASSERTIONS.has(keyword));
  return isObject(target) && onlyRefers ? { ...bundled, root: { ...target, ...beside } } : bundled;
}

/**
 * The schema and all others that describe the same value: those that it refers to, is composed of or chooses among.
 * The schema itself comes first.
 */
export function branchesOf(schema: unknown, { definitions }: Bundle): JsonObject[] {
  const found = new Set([schema].filter(isObject));
  // The loop also meets the branches that it adds.
  for (const branch of found) {
    const { $ref, allOf, anyOf, oneOf, dependentSchemas = {} } = branch;
    const inner = [definitions.get($ref as string), allOf, anyOf, oneOf, branch.then, branch.else];
    for (const one of [...inner.flat(), ...Object.values(dependentSchemas as JsonObject)])
      if (isObject(one)) found.add(one);
  }
  return [...found];
}
