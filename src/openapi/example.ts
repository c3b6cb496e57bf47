// The smallest arguments that a schema accepts, for "Try it out" and the start-up hint.
import { isObject, type JsonObject } from '../json/json.js';
import type { Bundle } from '../schema/bundle.js';
import { bound, numberFor, stringFor } from './example-scalars.js';
import { mergeSchemas, typeCovers, typeOfValue } from './variants.js';

/** An example stays small however much a schema demands. */
const MAX = { values: 2000, items: 50, depth: 32, attempts: 6 };

function typeOf({ type, properties, required, items, prefixItems }: JsonObject): unknown {
  if (type) return [type].flat().find((one) => one !== 'null') ?? 'null';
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
  const naming: JsonObject = { pattern: namePattern, ...(isObject(schema.propertyNames) && schema.propertyNames) };
  for (let nth = 0; nth < least && names.size < least; nth++) {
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

/** One try at an example. Each later attempt passes over the schema's own examples and takes other branches. */
class Draft {
  readonly value: unknown;
  /** Whether it rests on a guess, so that it is worth the cost of a check. */
  guessed = false;
  #budget = MAX.values;

  constructor(
    private readonly bundle: Bundle,
    private readonly attempt: number,
  ) {
    this.value = this.#valueFor(bundle.root, 0);
  }

  /** One plain schema: references followed, `allOf` merged, and a choice taken that is not null or a loop. */
  #flatten(schema: unknown, trail: Set<unknown>, outer: unknown[]): JsonObject {
    if (!isObject(schema) || trail.has(schema) || --this.#budget < 0) return {};
    trail.add(schema);
    const { $ref, allOf = [], anyOf, oneOf, if: condition, then, else: otherwise, ...own } = schema;
    this.guessed ||= Boolean(oneOf ?? condition ?? own.not);
    const target = (ref: unknown) => this.bundle.parts.get(ref as string);
    const leadsOn = (one: unknown) =>
      isObject(one) && one.type !== 'null' && ![...outer, ...trail].includes(target(one.$ref));
    const choices = [anyOf, oneOf].filter(Array.isArray).map((list) => {
      // Met for the second time, a choice must take a way out of its loop if it has one.
      const exits = outer.includes(schema) ? list.filter((one) => !JSON.stringify(one).includes('"$ref"')) : [];
      const open = exits.length > 0 ? exits : list.filter(leadsOn);
      return open[Math.max(this.attempt - 1, 0) % open.length] ?? list.find((one) => one.type === 'null') ?? list[0];
    });
    const branch = this.attempt === 0 ? [] : this.attempt % 2 ? [condition, then] : [otherwise];
    const others = [target($ref), ...(allOf as unknown[]), ...choices, ...branch].filter(isObject);
    return others.map((other) => this.#flatten(other, trail, outer)).reduce(mergeSchemas, own);
  }

  /** `outer` holds the schemas of the values around this one. */
  #valueFor(source: unknown, depth: number, nth = 0, outer: unknown[] = []): unknown {
    const trail = new Set<unknown>();
    const schema = this.#flatten(source, trail, outer);
    const type = depth === 0 ? 'object' : typeOf(schema);
    const isOfType = (value: unknown) => typeCovers(type, typeOfValue(value));
    const turn = nth + Math.max(this.attempt - 1, 0);
    if ('const' in schema) return schema.const;
    if (Array.isArray(schema.enum)) {
      const choices = schema.enum.some(isOfType) ? schema.enum.filter(isOfType) : schema.enum;
      return choices[turn % choices.length] ?? null;
    }
    const offered = [schema.examples ?? [], [schema.example, schema.default]]
      .flat()
      .find((one) => one && isOfType(one));
    if (offered && nth === 0 && this.attempt === 0) {
      this.guessed = true;
      return offered;
    }
    if (type === 'string') return stringFor(schema, turn);
    if (type === 'number' || type === 'integer') return numberFor(schema, type === 'integer', turn);
    if (type !== 'array' && type !== 'object') return type === 'boolean' ? turn % 2 > 0 : null;
    if (depth > MAX.depth || this.#budget < 0) return type === 'array' ? [] : {};
    const inner = (part: unknown, index: number) => this.#valueFor(part, depth + 1, index, [...outer, ...trail]);
    return type === 'array' ? itemsFor(schema, depth, inner) : membersFor(schema, (part) => inner(part, nth));
  }
}

/** `refuses` is asked only about an example that may be wrong. */
export function exampleFor(bundle: Bundle, refuses?: (example: unknown) => boolean): JsonObject {
  let draft = new Draft(bundle, 0);
  const isDoubtful = draft.guessed;
  for (let attempt = 1; isDoubtful && attempt < MAX.attempts && refuses?.(draft.value); attempt++) {
    draft = new Draft(bundle, attempt);
  }
  return isObject(draft.value) ? draft.value : {};
}
