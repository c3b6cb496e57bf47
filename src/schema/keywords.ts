// Says what each JSON Schema keyword holds. Every walk through a schema follows these tables alone, so a property that
// is named like a keyword, or a `default` that looks like a schema, is never taken for one.
import { LongNumber } from '../json/exact.js';
import { isObject, type JsonObject, jsonType } from '../json/json.js';

export type Schema = JsonObject | boolean;

const words = (text: string) => text.split(/\s+/);

const ONE_SCHEMA = new Set(
  words(`items additionalItems additionalProperties contains propertyNames not if then else
  unevaluatedItems unevaluatedProperties contentSchema`),
);
const SCHEMA_LIST = new Set(words('allOf anyOf oneOf prefixItems'));
const SCHEMA_MAP = new Set(words('properties patternProperties dependentSchemas dependencies $defs definitions'));

export const isSchema = (value: unknown): value is Schema => typeof value === 'boolean' || isObject(value);

export const JSON_TYPES = ['object', 'array', 'string', 'number', 'boolean', 'null'];

/** The JSON type of a value in a schema, where a number that a double cannot hold is a LongNumber. */
export const typeOf = (value: unknown): string => (value instanceof LongNumber ? 'number' : jsonType(value));

const isText = (value: unknown) => typeof value === 'string';
const isNumber = (value: unknown) => typeof value === 'number' || value instanceof LongNumber;
const isCount = (value: unknown) => isNumber(value) && Number.isInteger(Number(value)) && Number(value) >= 0;
const isFlag = (value: unknown) => typeof value === 'boolean';
const isNames = (value: unknown) => Array.isArray(value) && value.every(isText);
const isType = (value: unknown) => isText(value) && /^(null|boolean|object|array|number|string|integer)$/.test(value);

type Check = (value: unknown) => boolean;

const each = (keywords: Iterable<string>, check: Check) => [...keywords].map((keyword) => [keyword, check] as const);

/** Keywords that decide whether a value is valid, with the form that each must have. */
export const ASSERTIONS = new Map<string, Check>([
  ...each(ONE_SCHEMA, isSchema),
  ...each(SCHEMA_LIST, (value) => Array.isArray(value) && value.length > 0 && value.every(isSchema)),
  ...each(SCHEMA_MAP, (value) => isObject(value) && Object.values(value).every(isSchema)),
  ...each(words('minimum maximum exclusiveMinimum exclusiveMaximum'), isNumber),
  ...each(words('minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties'), isCount),
  ...each(words('pattern $ref'), isText),
  ['multipleOf', (value) => isNumber(value) && Number(value) > 0],
  ['type', (value) => (Array.isArray(value) ? value.length > 0 && value.every(isType) : isType(value))],
  ['enum', (value) => Array.isArray(value) && value.length > 0],
  ['const', () => true],
  ['uniqueItems', isFlag],
  ['required', isNames],
  ['dependentRequired', (value) => isObject(value) && Object.values(value).every(isNames)],
]);

/** Keywords that only describe a value, with the form that each must have. */
export const ANNOTATIONS = new Map<string, Check>([
  ...each(words('title description format $comment contentEncoding contentMediaType'), isText),
  ...each(words('deprecated readOnly writeOnly'), isFlag),
  ...each(words('default example'), () => true),
  ['examples', Array.isArray],
]);

type Visit<Result> = (subschema: Schema, keyword: string, name?: string) => Result;

/** A keyword's value with each schema in it replaced. */
export function mapKeyword(keyword: string, value: unknown, map: Visit<Schema>): unknown {
  const one = (item: unknown, name?: string) => (isSchema(item) ? map(item, keyword, name) : item);
  if (Array.isArray(value))
    return SCHEMA_LIST.has(keyword) || keyword === 'items' ? value.map((item) => one(item)) : value;
  if (ONE_SCHEMA.has(keyword)) return one(value);
  if (!SCHEMA_MAP.has(keyword) || !isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, one(item, name)]));
}

export function eachSubschema(schema: Schema, visit: Visit<void>): void {
  for (const [keyword, value] of Object.entries(schema)) {
    mapKeyword(keyword, value, (inner, _, name) => {
      visit(inner, keyword, name);
      return inner;
    });
  }
}
