// Turns a query string into arguments, as JSON text. A query holds only text, so the tool's schema decides which values
// are numbers, booleans, arrays or objects. A value that the schema would take as a string always stays a string.
import { violationError } from '../base/errors.js';
import { isObject, type JsonObject, jsonType, pointerToken } from '../json/json.js';
import { scan } from '../json/scan.js';
import { type Bundle, branchesOf } from './bundle.js';
import { compilePattern } from './patterns.js';

/** What one place in the arguments may hold. */
interface Shape {
  types: Set<unknown>;
  /** The strings of an `enum` or a `const`, which it takes even if `types` has no string. */
  literals: Set<unknown>;
  schemas: JsonObject[];
}

function shapeOf(candidates: unknown[], bundle: Bundle): Shape {
  const schemas = branchesOf({ anyOf: candidates }, bundle);
  const shape: Shape = { types: new Set(), literals: new Set(), schemas };
  for (const schema of schemas) {
    const values = 'const' in schema ? [schema.const] : (schema.enum as unknown[] | undefined);
    for (const value of values ?? [])
      typeof value === 'string' ? shape.literals.add(value) : shape.types.add(jsonType(value));
    const implied = schema.properties ? 'object' : schema.items || schema.prefixItems ? 'array' : [];
    if (!values)
      for (const type of [schema.type ?? implied].flat()) shape.types.add(type === 'integer' ? 'number' : type);
  }
  return shape;
}

function propertySchemas({ schemas }: Shape, name: string): unknown[] {
  const named = schemas.flatMap(({ properties }) =>
    isObject(properties) && Object.hasOwn(properties, name) ? [properties[name]] : [],
  );
  if (named.length > 0) return named;
  const matches = (pattern: string) => compilePattern(pattern)?.test(name);
  return schemas.flatMap(({ patternProperties = {}, additionalProperties }) => {
    const matching = Object.entries(patternProperties as JsonObject).filter(([pattern]) => matches(pattern));
    return matching.length > 0 ? matching.map(([, schema]) => schema) : [additionalProperties];
  });
}

const TYPE_BY_FIRST_CHARACTER: Record<string, string> = {
  '{': 'object',
  '[': 'array',
  t: 'boolean',
  f: 'boolean',
  n: 'null',
};

/** Gives the text back if it is JSON of a type that the shape takes, and cannot be meant as a string. */
function asJson(text: string, { types, literals }: Shape): string | undefined {
  if (types.has('string') || literals.has(text) || /^["\s]|\s$/.test(text)) return undefined;
  return types.has(TYPE_BY_FIRST_CHARACTER[text.charAt(0)] ?? 'number') && scan(text, text.length) >= 0
    ? text
    : undefined;
}

function valueText(name: string, texts: string[], shape: Shape, bundle: Bundle): string {
  const [first = ''] = texts;
  const { types, literals, schemas } = shape;
  if (!types.has('array') && types.size + literals.size > 0) {
    if (texts.length > 1) throw refusal(name, 'is given more than once, but is not an array');
    return asJson(first, shape) ?? JSON.stringify(first);
  }
  const itemShape = (index: number) =>
    shapeOf(
      schemas.map(({ prefixItems, items }) => (prefixItems as unknown[] | undefined)?.[index] ?? items),
      bundle,
    );
  if (texts.length === 1) {
    if (!types.has('array') || types.has('string') || literals.has(first)) return JSON.stringify(first);
    // `ids=[1,2]` is the whole array, unless it could be one item, as it could where the items are strings or arrays.
    const { types: itemTypes } = itemShape(0);
    const whole = itemTypes.has('string') || itemTypes.has('array') ? undefined : asJson(first, shape);
    if (whole) return whole;
  }
  const isTuple = schemas.some(({ prefixItems }) => prefixItems);
  const usual = itemShape(0);
  return `[${texts.map((text, index) => asJson(text, isTuple ? itemShape(index) : usual) ?? JSON.stringify(text))}]`;
}

function refusal(name: string, detail: string) {
  return violationError('invalid-arguments', 'The query is not valid', [{ pointer: `/${pointerToken(name)}`, detail }]);
}

/** URLSearchParams would put U+FFFD in place of what it cannot decode, and the tool would get other text. */
function decode(text: string, name: string): string {
  try {
    return /[%+]/.test(text) ? decodeURIComponent(text.replaceAll('+', ' ')) : text;
  } catch {
    throw refusal(name, 'is not percent-encoded UTF-8 (write a % as %25)');
  }
}

const NO_SCHEMA: Bundle = { root: true, definitions: new Map(), flaws: [] };
const knownShapes = new WeakMap<Bundle, { root: Shape; byName: Map<string, Shape> }>();

function shapeFor(name: string, bundle: Bundle): Shape {
  const known = knownShapes.get(bundle) ?? { root: shapeOf([bundle.root], bundle), byName: new Map() };
  const remembered = known.byName.get(name);
  if (remembered) return remembered;
  const shape = shapeOf(propertySchemas(known.root, name), bundle);
  knownShapes.set(bundle, known);
  if (known.byName.size < 256) known.byName.set(name, shape);
  return shape;
}

export function queryArguments(query: string, bundle = NO_SCHEMA): string {
  const byName = new Map<string, string[]>();
  for (const pair of query.split('&')) {
    if (pair === '') continue;
    const split = pair.includes('=') ? pair.indexOf('=') : pair.length;
    const name = decode(pair.slice(0, split), pair.slice(0, split));
    const texts = byName.get(name) ?? [];
    texts.push(decode(pair.slice(split + 1), name));
    byName.set(name, texts);
  }
  let members = '';
  for (const [name, texts] of byName) {
    members += `${members && ','}${JSON.stringify(name)}:${valueText(name, texts, shapeFor(name, bundle), bundle)}`;
  }
  return `{${members}}`;
}
