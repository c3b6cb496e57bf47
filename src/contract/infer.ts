// Infers a JSON Schema from sample values. The schema is published, so it must hold no recorded value: it has types and
// field names, and never an enum, a bound or an example. Names can be values too, as in an object keyed by ids or
// addresses. Such an object is described as a map, and where a name may be either, it is left out.
import { isObject, type JsonObject, jsonType } from '../json/json.js';

/** A field's name is made of words. It may end in a short number, as `sha256` and `address1` do. */
const FIELD_NAME = /^[@$#]?[\p{L}_][\p{L}_ ()?%-]*(?:(?<![- ])\d{1,3}(?:_[\p{L}_]+)?)?$/u;
/** Or it has one short number among plain words, as `s3Bucket`, `i18n` and `k8s_version` do, and is not hexadecimal. */
const NAME_AROUND_NUMBER = /^(?![a-f\d]{5,}$)[a-z]+(?:[A-Z_][a-z]+)*\d{1,3}[a-z]{0,3}(?:[A-Z_][a-z]{2,})*$/;
/** A prefix and a long run of letters, as in `cus_NffrFeUfNVHib`, or a long hexadecimal number without a digit. */
const TOKEN = /_(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[a-zA-Z]{10,}$|^[a-f]{12,}$/;

export const looksLikeId = (name: string): boolean =>
  name.length > 64 || !(FIELD_NAME.test(name) || NAME_AROUND_NUMBER.test(name)) || TOKEN.test(name);

const typesOf = (values: unknown[]) => new Set(values.filter((value) => value !== null).map(jsonType));

/** Whether the values are all records with the same fields. */
function areAlike(values: unknown[]): boolean {
  const fields = new Set(values.map((value) => (isObject(value) ? Object.keys(value).sort().join() : '')));
  return fields.size === 1 && !fields.has('');
}

/** The strings that the recordings hold as values, and those of them that callers sent. */
export interface Recorded {
  texts: ReadonlySet<string>;
  argumentTexts: ReadonlySet<string>;
}

/** The samples of one position that are objects, seen by member. */
interface Members {
  objects: JsonObject[];
  byName: Map<string, unknown[]>;
}

/** Tells a map whose keys are plain words, such as user names, from a record. */
function isKeyedByWords({ objects, byName }: Members, recorded: Recorded): boolean {
  const [names, values] = [[...byName.keys()], [...byName.values()].flat()];
  if (typesOf(values).size !== 1) return false;
  const filled = objects.filter((object) => Object.keys(object).length > 0);
  const noNameIsConstant = [...byName.values()].every(({ length }) => length < filled.length);
  const areNumbered = names.length > 1 && new Set(names.map((name) => name.replace(/\d+$/, '#'))).size === 1;
  const areCodes = names.every((name) => /^[A-Z]{2,5}$/.test(name) && name !== 'ID');
  // A lone field is often named by a value beside it, as in {"type": "text", "text": …}.
  const areRecordedValues =
    (names.length > 1 || values.every(isObject)) && names.every((name) => recorded.texts.has(name));
  return noNameIsConstant || areNumbered || areCodes || areRecordedValues || (names.length > 2 && areAlike(values));
}

function objectSchema(objects: JsonObject[], recorded: Recorded): JsonObject {
  const byName = new Map<string, unknown[]>();
  for (const object of objects) {
    for (const [name, value] of Object.entries(object)) {
      if (!byName.has(name)) byName.set(name, []);
      byName.get(name)?.push(value);
    }
  }
  const names = [...byName.keys()].sort();
  const samplesOf = (name: string) => byName.get(name) as unknown[];
  // A caller's own word may come back as a key, as `alice` does in {"alice": {…}, "asOf": …}. A field that callers name
  // in order to sort by it is in every sample, and holds no record.
  const echoesArgument = (name: string) =>
    recorded.argumentTexts.has(name) && (samplesOf(name).length < objects.length || samplesOf(name).every(isObject));
  const fields = names.filter((name) => !looksLikeId(name) && !echoesArgument(name));
  const values = [...byName.values()].flat();
  const isUniform = typesOf(values).size === 1;
  // Among ids whose values are all of one type, a key that happens to look like a word is an id too.
  const isKeyedByIds = fields.length === 0 || (isUniform && fields.length * 2 <= names.length);
  if (isKeyedByIds || isKeyedByWords({ objects, byName }, recorded))
    return { additionalProperties: isUniform ? inferSchema(values, recorded) : true };
  const required = fields.filter((name) => samplesOf(name).length === objects.length);
  return {
    properties: Object.fromEntries(fields.map((name) => [name, inferSchema(samplesOf(name), recorded)])),
    ...(required.length > 0 && { required }),
    ...(fields.length < names.length && { additionalProperties: true }),
  };
}

/**
 * A number is never taken for an integer, because a price may happen to be whole in every sample. Samples that are all
 * null say nothing of the type.
 */
export function inferSchema(samples: unknown[], recorded: Recorded): JsonObject {
  const types = [...typesOf(samples)].sort();
  if (types.length === 0) return {};
  if (samples.includes(null)) types.push('null');
  const [objects, arrays] = [samples.filter(isObject), samples.filter(Array.isArray)];
  return {
    type: types.length === 1 ? types[0] : types,
    ...(objects.length > 0 && objectSchema(objects, recorded)),
    ...(arrays.length > 0 && { items: inferSchema(arrays.flat(), recorded) }),
  };
}

export function textsIn(value: unknown, texts = new Set<string>()): Set<string> {
  if (typeof value === 'string') texts.add(value);
  else if (typeof value === 'object' && value !== null) for (const inner of Object.values(value)) textsIn(inner, texts);
  return texts;
}
