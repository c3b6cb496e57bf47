import { type GatewayError, messageOf, violationError } from '../base/errors.js';
import { clip, utf8 } from '../base/text.js';
import type { Operation } from '../catalog/operation.js';
import { withTrueNames } from '../json/exact.js';
import { isObject, Json, nestsDeeperThan, repeatedName } from '../json/json.js';
import { queryArguments } from '../schema/query.js';
import type { Input } from './call.js';

const NO_ARGUMENTS = Json.parse('{}');

export function readJson(input: Uint8Array | string, maxDepth: number, what = 'The body'): Json {
  return unambiguous(parseJson(input, maxDepth, what), what);
}

/** The depth is checked first, because parsing deep nesting costs far more than its length. */
export function parseJson(input: Uint8Array | string, maxDepth: number, what: string): Json {
  const text = typeof input === 'string' ? input : utf8(input);
  if (text === undefined) throw unreadable(`${what} is not UTF-8`, 'must be UTF-8');
  if (nestsDeeperThan(text, maxDepth))
    throw unreadable(`${what} is past limits.nesting`, `nests deeper than ${maxDepth} levels`);
  try {
    return withTrueNames(Json.parse(text));
  } catch (error) {
    throw unreadable(`${what} is not JSON`, clip(messageOf(error), 200));
  }
}

/** Parsers differ on which value of a repeated name counts, so the tool might act on one that was never checked. */
export function unambiguous(json: Json, what: string): Json {
  const repeated = repeatedName(json);
  if (repeated) throw unreadable(`${what} is ambiguous`, 'appears twice; keep one', clip(repeated));
  return json;
}

function unreadable(lead: string, detail: string, pointer = ''): GatewayError {
  return violationError('invalid-json', lead, [{ pointer, detail }]);
}

export function asArguments(json: Json | undefined): Json {
  if (!json) return NO_ARGUMENTS;
  if (isObject(json.value)) return json;
  throw violationError('invalid-arguments', 'The arguments are not valid', [
    { pointer: '', detail: 'must be a JSON object' },
  ]);
}

export function readArguments(input: Input, operation: Operation, maxDepth: number): Json {
  if ('body' in input) return asArguments(readJson(input.body, maxDepth));
  if ('query' in input) return readJson(queryArguments(input.query, operation.input?.bundle()), maxDepth, 'The query');
  if ('json' in input) return asArguments(input.json);
  throw input.fault;
}

export function validateArguments(args: Json, { input, tool }: Operation): void {
  const violations = tool?.config.validateInput === false ? undefined : input?.violations(args);
  if (violations) throw violationError('invalid-arguments', "The arguments do not fit the tool's schema", violations);
}
