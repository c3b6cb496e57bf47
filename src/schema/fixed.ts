// The arguments that the config fixes, on a tool or a route. They are given as JSON texts, under the tool's names.
import { violationError } from '../base/errors.js';
import { memoised } from '../base/lazy.js';
import { clip, didYouMean, quote } from '../base/text.js';
import { Json, objectText, pointerPath, pointerToken } from '../json/json.js';
import type { ToolSchema } from './tool-schema.js';
import { spellingKey } from './unlisted.js';

type Fixed = Record<string, string>;

/** What is the same for every call is worked out once. */
const prepared = memoised((fixed: Fixed) => ({
  names: Object.keys(fixed),
  spellings: Object.keys(fixed).map(spellingKey),
  json: Json.parse(objectText(Object.entries(fixed))),
}));

/**
 * Adds the fixed arguments, and refuses a call that sends one of them. Another spelling of a fixed name is refused too,
 * unless the schema lists it, because servers in Go match names in any case.
 */
export function withFixed(args: Json, fixed: Fixed, schema: ToolSchema | undefined): Json {
  const { names, spellings, json } = prepared(fixed);
  if (names.length === 0) return args;
  const listed = schema?.root().listed;
  for (const name in args.fields) {
    if (names.includes(name) || (!listed?.has(name) && spellings.includes(spellingKey(name)))) {
      const violation = { pointer: `/${pointerToken(clip(name))}`, detail: 'is set by the gateway, so leave it out' };
      throw violationError('invalid-arguments', 'The arguments are not valid', [violation]);
    }
  }
  return joined(args, json);
}

/** Appends members that the arguments do not have, and leaves the text of the others as it is. */
export function withAdded(args: Json, members: [name: string, text: string][]): Json {
  return members.length === 0 ? args : joined(args, Json.parse(objectText(members)));
}

function joined(args: Json, added: Json): Json {
  const sent = args.text.trim().slice(1, -1).trim();
  // The prototype is the usual one, and is named only so that the literal does not begin with a spread. V8 would then make a
  // new hidden class for each call's arguments, which slows all the code that reads them.
  const value = { __proto__: Object.prototype, ...args.fields, ...added.fields };
  return new Json(value, `{${sent}${sent && ','}${added.text.slice(1)}`);
}

interface FixingTool {
  input: ToolSchema | undefined;
  settings: { unlistedArguments?: boolean | undefined };
  config: { validateInput: boolean };
}

function findFault(fixed: Fixed, schema: ToolSchema, { settings, config }: FixingTool): string | undefined {
  const { listed } = schema.root();
  const unlisted = Object.keys(fixed).find((name) => !listed.has(name));
  if (unlisted !== undefined && listed.size > 0 && !settings.unlistedArguments)
    return `${quote(unlisted)} is fixed, but the tool has no such argument. ${didYouMean(unlisted, listed) ?? ''}`.trim();
  // Where the schema is a choice, the caller's arguments decide which rules hold for the fixed ones.
  if (!config.validateInput || schema.root().branches.some(({ anyOf, oneOf, if: when }) => anyOf ?? oneOf ?? when))
    return undefined;
  const wrong = schema
    .violations(prepared(fixed).json)
    ?.find(({ pointer }) => pointer !== '' && Object.hasOwn(fixed, pointerPath(pointer)[0] as string));
  return wrong && `the fixed argument ${wrong.pointer} ${wrong.detail}.`;
}

const known = new WeakMap<Fixed, { schema: ToolSchema; fault: string | undefined }>();

/**
 * Says why the tool cannot take these fixed arguments, if it cannot. Many servers ignore a name that they do not list, so
 * after a misspelling, or a rename by the vendor, a fixed argument would restrict nothing.
 */
export function fixedFault(fixed: Fixed, tool: FixingTool): string | undefined {
  const schema = tool.input;
  if (!schema || prepared(fixed).names.length === 0) return undefined;
  if (known.get(fixed)?.schema !== schema) known.set(fixed, { schema, fault: findFault(fixed, schema, tool) });
  return known.get(fixed)?.fault;
}
