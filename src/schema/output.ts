// Holds a result to an `outputSchema`. Only the check of a large one gives a promise, because that is done in pieces.
import type { Awaitable } from '../async/promises.js';
import { type Violation, violationError } from '../base/errors.js';
import type { Json } from '../json/json.js';
import { LargeJson } from '../json/large.js';
import { IN_PIECES_FROM_BYTES } from './pieces.js';
import type { ToolSchema } from './tool-schema.js';

function failIfAny(violations: Awaitable<Violation[] | undefined>): Promise<void> | undefined {
  if (violations instanceof Promise) return violations.then(failIfAny);
  if (!violations) return undefined;
  const lead = `The result does not fit the tool's outputSchema ("validateOutput": false lets it through)`;
  throw violationError('invalid-result', lead, violations, 'ran');
}

/** Long strings are decoded already, so they cost nothing to parse. */
const bytesToParse = ({ bytes, parts, decoded }: LargeJson): number =>
  decoded ? 0 : parts.reduce((sum, part) => sum - part.bytes.length + bytesToParse(part), bytes.length);

/** Checks a result's structured value against the server's own schema. */
export function checkStructured(schema: ToolSchema, value: Json | undefined): Promise<void> | undefined {
  if (!value) return failIfAny([{ pointer: '', detail: 'has no structuredContent' }]);
  const isLarge = value instanceof LargeJson && bytesToParse(value) >= IN_PIECES_FROM_BYTES;
  return failIfAny(isLarge ? schema.violationsInText(value.bytes) : schema.violations(value));
}

/** Checks a body against the config's schema, which does not speak of the member that the gateway adds. */
export const checkBody = (schema: ToolSchema, body: string | Buffer): Promise<void> | undefined =>
  failIfAny(schema.violationsInText(body, '_content'));
