// Reads a JSON Schema into the few shapes that the console can draw. It reads one level at a time, so a schema that
// contains itself is harmless. What fits no shape is of the kind `json`, and the gateway alone decides what is valid.
import { asText, isNumber, isObject, type Json, type JsonObject, member, sameJson } from './json.js';
import type { Schema, SchemaObject } from './openapi.js';

export interface Choice {
  value: Json;
  label: string;
}

export interface Property {
  name: string;
  required: boolean;
  shape: Shape;
}

/** One of the forms that a value may take. */
export type Variant = { label: string; schema: SchemaObject } & (
  | { kind: 'choice'; choices: Choice[] }
  | { kind: 'array'; item: () => Shape }
  | { kind: 'object'; properties: () => Property[] }
  | { kind: 'string' | 'number' | 'json' }
);

export interface Shape {
  schema: SchemaObject;
  /** Every form but null. */
  variants: [Variant, ...Variant[]];
  nullable: boolean;
}

/** How many references and branches are followed for one value. An upstream's schema may loop, or multiply. */
const MAX_STEPS = 200;

interface Walk {
  /** What a `$ref` points into. */
  root: object;
  steps: number;
}

function target(reference: string, root: object): Schema {
  const names = reference.split('/').slice(1);
  const found = names.reduce<unknown>(
    (part, name) => (part as JsonObject | undefined)?.[name.replaceAll('~1', '/').replaceAll('~0', '~')],
    root,
  );
  return (found ?? true) as Schema;
}

function merge(base: SchemaObject, over: SchemaObject): SchemaObject {
  const merged = { ...base, ...over };
  if (base.properties && over.properties) merged.properties = { ...base.properties, ...over.properties };
  if (base.required && over.required) merged.required = [...base.required, ...over.required];
  return merged;
}

/** The schema with its `$ref` and `allOf` folded in. */
function flatten(schema: Schema | undefined, walk: Walk): SchemaObject {
  if (typeof schema !== 'object' || walk.steps++ > MAX_STEPS) return {};
  const { $ref, allOf = [], ...own } = schema;
  const parts = $ref === undefined ? allOf : [target($ref, walk.root), ...allOf];
  return [...parts.map((part) => flatten(part, walk)), own].reduce(merge);
}

/** One schema for each alternative that `anyOf`, `oneOf` or a list of types allows. */
function alternatives(schema: SchemaObject, walk: Walk): SchemaObject[] {
  const { anyOf, oneOf, title: _, ...shared } = schema;
  const branches = (anyOf ?? oneOf ?? []).map((branch) => flatten(branch, walk));
  // Branches that only say which members are required all draw the same form.
  if (branches.some(({ required: _, ...rest }) => Object.keys(rest).length > 0)) {
    return branches.flatMap((branch) => alternatives(merge(shared, branch), walk));
  }
  if (!Array.isArray(schema.type) || schema.enum) return [schema];
  return schema.type.map((type) => ({ ...schema, type }));
}

function choicesOf(schema: SchemaObject): Choice[] | undefined {
  if (schema.const !== undefined) return [{ value: schema.const, label: schema.title ?? asText(schema.const) }];
  const values = schema.enum ?? (schema.type === 'boolean' ? [true, false] : undefined);
  return values?.map((value, index) => ({ value, label: schema.enumNames?.[index] ?? asText(value) }));
}

function variantOf(schema: SchemaObject, root: object): Variant {
  const { type, properties = {}, required } = schema;
  const label = [type ?? 'any'].flat().join(' or ');
  const choices = choicesOf(schema);
  if (choices) return { kind: 'choice', label: type ? label : 'choice', schema, choices };
  if (type === 'string') return { kind: 'string', label, schema };
  if (type === 'number' || type === 'integer') return { kind: 'number', label, schema };
  if (type === 'array' && !schema.prefixItems) {
    return { kind: 'array', label, schema, item: () => shapeOf(schema.items, root) };
  }
  if ((type ?? 'object') !== 'object' || Object.keys(properties).length === 0) return { kind: 'json', label, schema };
  const listed = (): Property[] =>
    Object.entries(properties)
      .map(([name, part]) => ({ name, required: required?.includes(name) ?? false, shape: shapeOf(part, root) }))
      .sort((one, other) => Number(other.required) - Number(one.required));
  return { kind: 'object', label: 'object', schema, properties: listed };
}

export function shapeOf(source: Schema | undefined, root: object): Shape {
  const walk = { root, steps: 0 };
  const schema = flatten(source, walk);
  const all = alternatives(schema, walk);
  const found = all.filter(({ type }) => type !== 'null').map((one) => variantOf(one, root));
  const choices = found.flatMap((variant) => (variant.kind === 'choice' ? variant.choices : []));
  // All fixed values go into one list to choose from, in the place of the first.
  const firstChoice = found.find(({ kind }) => kind === 'choice');
  const variants = found
    .filter((variant) => variant.kind !== 'choice' || variant === firstChoice)
    .map((variant) => (variant.kind === 'choice' ? { ...variant, choices } : variant));
  const [first, ...others] = walk.steps > MAX_STEPS ? [] : variants;
  return { schema, variants: [first ?? variantOf({}, root), ...others], nullable: found.length < all.length };
}

/** The members of a shape that is one object, and none for any other. */
export function propertiesOf({ variants: [first, second] }: Shape): Property[] {
  return first.kind === 'object' && !second ? first.properties() : [];
}

export function typeName({ variants, nullable }: Shape): string {
  const names = variants.map((variant) => {
    const items = variant.kind === 'array' ? variant.item().variants : [];
    const [item] = items;
    return item && items.length === 1 && item.label !== 'any' ? `${item.label}[]` : variant.label;
  });
  return [...new Set(names), ...(nullable ? ['null'] : [])].join(' | ');
}

/** The one value that a member can have, as the tag of a tagged union does. */
function onlyValue({ variants: [first, second] }: Shape): Json | undefined {
  return first.kind === 'choice' && first.choices.length === 1 && !second ? first.choices[0]?.value : undefined;
}

/** What tells a variant from its siblings: its tag, its title, or its first members. */
export function variantName(variant: Variant): string {
  if (variant.kind === 'choice') return variant.choices.map(({ label }) => label).join(', ');
  if (variant.kind !== 'object') return variant.schema.title ?? variant.label;
  const properties = variant.properties();
  const tag = properties.map(({ shape }) => onlyValue(shape)).find((value) => value !== undefined);
  if (tag !== undefined) return asText(tag);
  return variant.schema.title ?? `{ ${properties.map(({ name }) => name).join(', ')} }`;
}

/** Whether the variant's control can show the value as it is. */
export function canShow(variant: Variant, value: Json): boolean {
  switch (variant.kind) {
    case 'choice':
      return variant.choices.some((choice) => sameJson(choice.value, value));
    case 'string':
      return typeof value === 'string';
    case 'number':
      return isNumber(value);
    case 'array':
      return Array.isArray(value);
    case 'object':
      return (
        isObject(value) &&
        variant.properties().every(({ name, shape }) => {
          const [tag, given] = [onlyValue(shape), member(value, name)];
          return tag === undefined || given === undefined || sameJson(tag, given);
        })
      );
    case 'json':
      return true;
  }
}

/**
 * A new object, with those required members whose value the schema already gives. Required objects are begun too, but
 * only `depth` levels down, because a schema may require itself.
 */
export function initialObject(properties: Property[], depth = 2): JsonObject {
  const startOf = (shape: Shape): Json | undefined => {
    const [first] = shape.variants;
    const isBegun = first.kind === 'object' && depth > 0;
    return shape.schema.default ?? (isBegun ? initialObject(first.properties(), depth - 1) : onlyValue(shape));
  };
  const members = properties.filter(({ required }) => required).map(({ name, shape }) => [name, startOf(shape)]);
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}

export const isSecret = ({ format, writeOnly }: SchemaObject): boolean => format === 'password' || writeOnly === true;

/** The value with a placeholder for each part that its schema marks as a secret. */
export function withoutSecrets(value: Json, { schema, variants }: Shape): Json {
  if (isSecret(schema) || variants.some((variant) => isSecret(variant.schema))) return '<secret>';
  return variants.reduce<Json>((part, variant) => {
    if (variant.kind === 'array' && Array.isArray(part)) {
      return part.map((item) => withoutSecrets(item, variant.item()));
    }
    if (variant.kind !== 'object' || !isObject(part)) return part;
    const shapes = new Map(variant.properties().map(({ name, shape }) => [name, shape]));
    return Object.fromEntries(
      Object.entries(part).map(([name, inner]) => {
        const shape = shapes.get(name);
        return [name, shape ? withoutSecrets(inner, shape) : inner];
      }),
    );
  }, value);
}
