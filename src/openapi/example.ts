// The smallest arguments that a schema accepts, for "Try it out" and the start-up hint.
import { isObject, type JsonObject } from '../base/json.js';
import { lazyRequire } from '../base/lazy.js';
import type { Bundle } from '../catalog/bundle.js';
import { mergeSchemas } from './variants.js';

const randexp = lazyRequire<typeof import('randexp')>('randexp');

/** An example stays small however much a schema demands. */
const MAX = { values: 500, length: 1000, items: 50, depth: 32 };

const BY_FORMAT: Record<string, string> = {
  'date-time': '2026-01-01T00:00:00Z',
  date: '2026-01-01',
  time: '00:00:00Z',
  duration: 'P1D',
  email: 'user@example.com',
  hostname: 'example.com',
  ipv4: '192.0.2.1',
  ipv6: '2001:db8::1',
  uri: 'https://example.com/',
  url: 'https://example.com/',
  uuid: '00000000-0000-4000-8000-000000000000',
};

const bound = (value: unknown, otherwise: number) => (value === undefined ? otherwise : Number(value));

/** Text for a pattern, by choices that are fixed so that the document is the same each time. */
function matching(pattern: string, least: number): string | undefined {
  if (pattern.length > MAX.length || /\{\d{4}|\}\)+\{/.test(pattern)) return undefined;
  try {
    const generator = new (randexp())(pattern);
    generator.max = least;
    generator.randInt = (from, to) => (least > 1 && to - from === least ? to : from);
    return generator.gen();
  } catch {
    return undefined;
  }
}

function stringFor({ format, pattern, minLength, maxLength }: JsonObject): string {
  const [least, most] = [Math.min(bound(minLength, 0), MAX.length), bound(maxLength, MAX.length)];
  const formatted = Object.hasOwn(BY_FORMAT, String(format)) ? BY_FORMAT[String(format)] : undefined;
  const plain = 'string'.padEnd(least, 's').slice(0, most);
  return formatted ?? (typeof pattern === 'string' ? matching(pattern, least) : undefined) ?? plain;
}

function numberFor(schema: JsonObject, whole: boolean): number {
  const [above, below] = [bound(schema.exclusiveMinimum, -Infinity), bound(schema.exclusiveMaximum, Infinity)];
  const [least, most] = [
    Math.max(bound(schema.minimum, -Infinity), above),
    Math.min(bound(schema.maximum, Infinity), below),
  ];
  const step = bound(schema.multipleOf, 1);
  const [up, down] = [Math.ceil(least / step), Math.floor(most / step)];
  const candidates = [
    ...[Math.ceil(1 / step), up, up + 1, down, down - 1].map((count) => count * step),
    (least + most) / 2,
  ];
  const fits = (one: number) =>
    one >= least && one <= most && one > above && one < below && (!whole || Number.isInteger(one));
  return candidates.find(fits) ?? 1;
}

function typeOf({ type, properties, required, items, prefixItems }: JsonObject): unknown {
  if (type) return [type].flat().find((one) => one !== 'null') ?? 'null';
  const hasMembers = Object.keys({ ...(properties as object), ...(required as object) }).length > 0;
  return hasMembers ? 'object' : items || prefixItems ? 'array' : 'string';
}

export function exampleFor({ root, parts }: Bundle): unknown {
  let budget = MAX.values;

  /** One plain schema: references followed, `allOf` merged, and the first choice that is not null or a loop taken. */
  function flatten(schema: unknown, trail: Set<unknown>): JsonObject {
    if (!isObject(schema) || trail.has(schema) || --budget < 0) return {};
    const inner = new Set(trail).add(schema);
    const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
    const leadsOn = (one: unknown) => isObject(one) && one.type !== 'null' && !inner.has(parts.get(one.$ref as string));
    const choices = [anyOf, oneOf].map((list) => (Array.isArray(list) ? (list.find(leadsOn) ?? list[0]) : undefined));
    const others = [parts.get($ref as string), ...(allOf as unknown[]), ...choices].filter(isObject);
    return others.map((other) => flatten(other, inner)).reduce(mergeSchemas, own);
  }

  function valueFor(source: unknown, depth: number, nth = 0): unknown {
    const schema = flatten(source, new Set());
    const { enum: choices, examples, properties = {}, additionalProperties } = schema;
    if ('const' in schema) return schema.const;
    if (Array.isArray(choices)) return choices[nth % choices.length];
    const type = depth === 0 ? 'object' : typeOf(schema);
    const kind = (value: unknown) => (Array.isArray(value) ? 'array' : value === null ? 'null' : typeof value);
    const offered = [...(Array.isArray(examples) ? examples : []), schema.default].find(
      (one) => one && kind(one) === (type === 'integer' ? 'number' : type),
    );
    if (offered && nth === 0) return offered;
    if (type === 'string') return stringFor(schema) + (nth && !schema.pattern ? nth : '');
    if (type === 'number' || type === 'integer') return numberFor(schema, type === 'integer') + nth;
    if (type !== 'array' && type !== 'object') return type === 'boolean' ? nth > 0 : null;
    if (depth > MAX.depth || budget < 0) return type === 'array' ? [] : {};
    if (type === 'array') {
      const leading = (schema.prefixItems ?? []) as unknown[];
      const usual = depth < 3 && schema.items !== false ? 1 : 0;
      const length = Math.min(
        Math.max(bound(schema.minItems, usual), leading.length),
        bound(schema.maxItems, MAX.items),
        MAX.items,
      );
      return Array.from({ length }, (_, index) =>
        valueFor(leading[index] ?? schema.items ?? schema.contains, depth + 1, schema.uniqueItems ? index : 0),
      );
    }
    const known = properties as JsonObject;
    const names = new Set((schema.required ?? []) as string[]);
    for (const name of [...Object.keys(known), 'key']) if (names.size < bound(schema.minProperties, 0)) names.add(name);
    return Object.fromEntries(
      [...names]
        .sort()
        .map((name) => [name, valueFor(Object.hasOwn(known, name) ? known[name] : additionalProperties, depth + 1)]),
    );
  }

  return valueFor(root, 0);
}
