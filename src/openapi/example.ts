// Makes the smallest arguments that a schema accepts, as the example in a document and in the start-up hint. The same
// schema always gives the same example, so that a saved document does not change from run to run.
import { isObject, type JsonObject } from '../json/json.js';
import type { Bundle } from '../schema/bundle.js';
import { bound, numberFor, stringFor } from './example-scalars.js';
import { mergeSchemas, typeCovers, typeOfValue } from './variants.js';

/** An example stays small however much a schema demands. */
const MAX = { values: 2000, items: 50, depth: 32, attempts: 6 };

const COMPOSING = ['$ref', 'allOf', 'anyOf', 'oneOf', 'if', 'then', 'else'];

function typeOf({ type, properties, required, items, prefixItems }: JsonObject): unknown {
  if (type) return Array.isArray(type) ? (type.find((one) => one !== 'null') ?? 'null') : type;
  const hasMembers = Object.keys({ ...(properties as object), ...(required as object) }).length > 0;
  return hasMembers ? 'object' : items || prefixItems ? 'array' : 'string';
}

function itemsFor(schema: JsonObject, depth: number, valueFor: (item: unknown, nth: number) => unknown): unknown[] {
  const { items, contains, minItems, maxItems, minContains, uniqueItems } = schema;
  const leading = (schema.prefixItems ?? []) as unknown[];
  const usual = depth < 3 && items !== false && leading.length === 0 ? 1 : 0;
  const least = Math.max(bound(minItems, usual), leading.length, contains ? bound(minContains, 1) : 0);
  const length = Math.min(least, bound(maxItems, MAX.items), MAX.items);
  return Array.from({ length }, (_, index) =>
    valueFor(leading[index] ?? { allOf: [contains, items] }, uniqueItems ? index : 0),
  );
}

function membersFor(schema: JsonObject, valueFor: (member: unknown) => unknown): JsonObject {
  const known = new Map(Object.entries(schema.properties ?? {}));
  const needs = new Map(Object.entries(schema.dependentRequired ?? {}));
  const [namePattern, matched] = Object.entries(schema.patternProperties ?? {})[0] ?? [];
  const names = new Set((schema.required ?? []) as string[]);
  const least = Math.min(bound(schema.minProperties, 0), MAX.items);
  for (const name of [...known.keys()].sort()) if (names.size < least) names.add(name);
  for (let nth = 0; nth < least && names.size < least; nth++) {
    const naming: JsonObject = { pattern: namePattern, ...(isObject(schema.propertyNames) && schema.propertyNames) };
    const listed = (naming.enum as unknown[] | undefined)?.[nth];
    names.add(typeof listed === 'string' ? listed : stringFor(naming, nth));
  }
  for (const name of names) for (const needed of needs.get(name) ?? []) names.add(needed);
  const schemaOf = (name: string) => {
    const member = known.get(name) ?? matched ?? schema.additionalProperties;
    // Some validators follow a `$ref` even inside an example.
    return name === '$ref' ? { allOf: [member, { default: '#' }] } : member;
  };
  return Object.fromEntries([...names].sort().map((name) => [name, valueFor(schemaOf(name))]));
}

/** One attempt at an example. The first uses the schema's own examples; later ones ignore them and try other branches. */
class Candidate {
  readonly value: unknown;
  /** Whether the value may not fit the schema. Only then is it worth compiling the schema to check it. */
  guessed = false;
  #budget = MAX.values;

  constructor(
    private readonly bundle: Bundle,
    private readonly attempt: number,
  ) {
    this.value = this.#valueFor(bundle.root, 0);
  }

  /** Makes one plain schema: follows references, merges `allOf`, and takes a choice that is neither null nor a loop. */
  #flatten(schema: unknown, visited: Set<unknown>, outer: unknown[]): JsonObject {
    if (!isObject(schema) || visited.has(schema) || --this.#budget < 0) return {};
    visited.add(schema);
    this.guessed ||= Boolean(schema.oneOf ?? schema.if ?? schema.not);
    if (!COMPOSING.some((keyword) => keyword in schema)) return schema;
    const { $ref, allOf = [], anyOf, oneOf, if: condition, then, else: otherwise, ...own } = schema;
    const target = (ref: unknown) => this.bundle.definitions.get(ref as string);
    const leadsOn = (one: unknown) =>
      isObject(one) && one.type !== 'null' && ![...outer, ...visited].includes(target(one.$ref));
    const choices = [anyOf, oneOf].filter(Array.isArray).map((list) => {
      // A choice that is met for the second time is part of a loop, so a branch with no reference is preferred.
      const exits = outer.includes(schema) ? list.filter((one) => !JSON.stringify(one).includes('"$ref"')) : [];
      const open = exits.length > 0 ? exits : list.filter(leadsOn);
      return open[Math.max(this.attempt - 1, 0) % open.length] ?? list.find((one) => one.type === 'null') ?? list[0];
    });
    const branch = this.attempt === 0 ? [] : this.attempt % 2 ? [condition, then] : [otherwise];
    const others = [target($ref), ...(allOf as unknown[]), ...choices, ...branch].filter(isObject);
    return others.map((other) => this.#flatten(other, visited, outer)).reduce(mergeSchemas, own);
  }

  /** `outer` holds the schemas of the values around this one. */
  #valueFor(source: unknown, depth: number, nth = 0, outer: unknown[] = []): unknown {
    const visited = new Set<unknown>();
    const schema = this.#flatten(source, visited, outer);
    const type = depth === 0 ? 'object' : typeOf(schema);
    const isOfType = (value: unknown) => typeCovers(type, typeOfValue(value));
    const turn = nth + Math.max(this.attempt - 1, 0);
    if ('const' in schema) return schema.const;
    if (Array.isArray(schema.enum)) {
      const choices = schema.enum.some(isOfType) ? schema.enum.filter(isOfType) : schema.enum;
      return choices[turn % choices.length] ?? null;
    }
    const { examples = [], example, default: usual } = schema;
    const offered = [...(examples as unknown[]), example, usual].find((one) => one && isOfType(one));
    if (offered && nth === 0 && this.attempt === 0) {
      this.guessed = true;
      return offered;
    }
    if (type === 'string') return stringFor(schema, turn);
    if (type === 'number' || type === 'integer') return numberFor(schema, type === 'integer', turn);
    if (type !== 'array' && type !== 'object') return type === 'boolean' ? turn % 2 > 0 : null;
    if (depth > MAX.depth || this.#budget < 0) return type === 'array' ? [] : {};
    const around = [...outer, ...visited];
    const inner = (part: unknown, index: number) => this.#valueFor(part, depth + 1, index, around);
    return type === 'array' ? itemsFor(schema, depth, inner) : membersFor(schema, (part) => inner(part, nth));
  }
}

/** `refuses` is asked only about an example that may be wrong. */
export function exampleFor(bundle: Bundle, refuses?: (example: unknown) => boolean): JsonObject {
  let candidate = new Candidate(bundle, 0);
  const isDoubtful = candidate.guessed;
  for (let attempt = 1; isDoubtful && attempt < MAX.attempts && refuses?.(candidate.value); attempt++) {
    candidate = new Candidate(bundle, attempt);
  }
  return isObject(candidate.value) ? candidate.value : {};
}
