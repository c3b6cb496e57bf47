// JSON that keeps every digit. A number that a double would change is held as its source text, through the
// browser's own `JSON.rawJSON`, and `JSON.stringify` writes that text back unchanged.

export interface ExactNumber {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | ExactNumber | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json;
}

const sourceAwareJson = JSON as unknown as {
  parse(text: string, reviver: (name: string, value: unknown, context: { source: string }) => unknown): Json;
  rawJSON(text: string): ExactNumber;
  isRawJSON(value: unknown): boolean;
};

export const browserKeepsDigits = 'rawJSON' in JSON;

export function parseJson(text: string): Json {
  return sourceAwareJson.parse(text, (_, value, { source }) =>
    typeof value === 'number' && String(value) !== source ? sourceAwareJson.rawJSON(source) : value,
  );
}

/** The number that `text` spells in JSON, if it spells one. */
export function parseNumber(text: string): Json | undefined {
  return /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/.test(text) ? parseJson(text) : undefined;
}

export const isNumber = (value: unknown): value is number | ExactNumber =>
  typeof value === 'number' || sourceAwareJson.isRawJSON(value);

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isNumber(value);

export const pretty = (value: Json): string => JSON.stringify(value, null, 2);

/** A string as it is, and any other value as JSON. */
export const asText = (value: Json): string => (typeof value === 'string' ? value : JSON.stringify(value));

export const sameJson = (one: Json | undefined, other: Json | undefined): boolean =>
  JSON.stringify(one) === JSON.stringify(other);

/** Reads an own member only, because a name such as `constructor` may come from an upstream. */
export const member = <Value>(object: Record<string, Value>, name: string): Value | undefined =>
  Object.hasOwn(object, name) ? object[name] : undefined;

/** A copy of `object` with the member set, or removed if `value` is undefined. */
export function withMember(object: JsonObject, name: string, value: Json | undefined): JsonObject {
  if (value !== undefined) return { ...object, [name]: value };
  return Object.fromEntries(Object.entries(object).filter(([other]) => other !== name));
}
