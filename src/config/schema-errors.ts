// Turns Zod's issues into one plain sentence for each wrong setting.
import type * as z from 'zod';
import { didYouMean } from '../base/text.js';
import { isObject, type JsonObject } from '../json/json.js';
import { inputJsonSchema } from './schema.js';
import { type Path, SettingError } from './setting-error.js';

function branches(schema: unknown): JsonObject[] {
  if (!isObject(schema)) return [];
  const options = schema.anyOf ?? schema.oneOf;
  return Array.isArray(options) ? options.flatMap(branches) : [schema];
}

function keysAllowedAt(path: Path): string[] {
  const propertiesOf = (schema: JsonObject) => (schema.properties ?? {}) as JsonObject;
  let schemas = branches(inputJsonSchema());
  for (const step of path) {
    schemas = schemas.flatMap((schema) => branches(propertiesOf(schema)[String(step)] ?? schema.additionalProperties));
  }
  return [...new Set(schemas.flatMap((schema) => Object.keys(propertiesOf(schema))))];
}

export function schemaErrors(issues: readonly z.core.$ZodIssue[], base: Path = []): SettingError[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    if (issue.code === 'unrecognized_keys') {
      return issue.keys.map((key) => {
        const allowed = keysAllowedAt(path).filter((name) => name !== key);
        const advice = didYouMean(key, allowed) ?? `The settings here are ${allowed.join(', ')}.`;
        return new SettingError([...path, key], `is not a setting. ${advice}`);
      });
    }
    if (issue.code === 'invalid_key') return schemaErrors(issue.issues, path);
    // Where a setting may be `false` or an object, the issues inside the object say more than "neither matched".
    const closest =
      issue.code === 'invalid_union' &&
      issue.errors.find((found) =>
        found.some((one) => one.path.length > 0 || one.code === 'unrecognized_keys' || one.code === 'custom'),
      );
    if (closest) return schemaErrors(closest, path);
    const message = issue.message
      .replace(/^Invalid input: expected (record|object),.*/, 'must be an object')
      .replace(/^Invalid input: expected/, 'must be');
    return [new SettingError(path, `${message}.`)];
  });
}
