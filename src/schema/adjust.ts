// The two cases in which the gateway changes a caller's arguments: it fills in required ones that have a default, and,
// where `coerce` is on, repairs the slips that models make. Only the objects and arrays around a change are written
// anew. Every other value keeps the text that it was sent as, so no digit is lost.
import { exactText } from '../json/exact.js';
import { isObject, Json, type JsonObject, objectText } from '../json/json.js';
import type { SchemaNode } from './node.js';
import { asJson } from './query.js';

/** What to change in a value. A string is the JSON text that replaces it, and null removes it. */
type Change = string | null | ((old: Json) => string) | Map<string | number, Change>;

function changedText(json: Json, change: Exclude<Change, null>): string {
  if (typeof change === 'string') return change;
  if (typeof change === 'function') return change(json);
  const textOf = (key: string | number, old: Json) => {
    const inner = change.get(key);
    return inner === undefined ? old.text : inner && changedText(old, inner);
  };
  if (Array.isArray(json.value)) return `[${json.items().map((item, index) => textOf(index, item))}]`;
  const kept = json.members().map(([name, member]) => [name, textOf(name, member)]);
  const added = [...change].filter(([name]) => !Object.hasOwn(json.fields, name));
  return objectText([...kept, ...added].filter(([, text]) => text !== null) as [string, string][]);
}

type Decide = (value: unknown, node: SchemaNode, isOptional: boolean) => Change | undefined;

/** Asks `decide` about the value and about each value inside it that the schema describes. */
function changesIn(value: unknown, node: SchemaNode, decide: Decide, isOptional = false): Change | undefined {
  if (node.branches.length === 0) return undefined;
  let change = decide(value, node, isOptional);
  const note = (key: string | number, inner: Change | undefined) => {
    if (inner !== undefined) change = (change instanceof Map ? change : new Map()).set(key, inner);
  };
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) note(index, changesIn(item, node.item(index), decide));
  } else if (isObject(value)) {
    for (const name in value) {
      const mayBeLeftOut = !node.required.has(name) || node.member(name).defaults.length > 0;
      note(name, changesIn(value[name], node.member(name), decide, mayBeLeftOut));
    }
  }
  return change;
}

/** Gives the JSON text of the changed arguments, or nothing if there is nothing to change. */
function adjusted(args: Json, root: SchemaNode, decide: Decide): string | undefined {
  const change = changesIn(args.value, root, decide);
  return change ? changedText(args, change) : undefined;
}

function missingDefaults(object: JsonObject, node: SchemaNode): Change | undefined {
  let added: Map<string, string> | undefined;
  for (const name of node.required) {
    if (Object.hasOwn(object, name)) continue;
    const { defaults, allowedTypes } = node.member(name);
    // Some generators write `"default": null` for an argument that cannot be null.
    if (defaults.length > 0 && (defaults[0] !== null || allowedTypes.has('null')))
      added = (added ?? new Map()).set(name, exactText(defaults[0]));
  }
  return added;
}

/** Some servers mark an argument as required, give it a default, and then run with neither. */
export function withRequiredDefaults(args: Json, root: SchemaNode): Json {
  const text = adjusted(args, root, (value, node) => (isObject(value) ? missingDefaults(value, node) : undefined));
  return text === undefined ? args : Json.parse(text);
}

/** Gives the JSON text of the repaired arguments, or nothing if none needs it. A value that fits is never changed. */
export function coercedText(args: Json, root: SchemaNode): string | undefined {
  return adjusted(args, root, (value, node, isOptional) => {
    const { allowedTypes, literals } = node;
    if (value === null) return isOptional && !allowedTypes.has('null') ? null : undefined;
    if (typeof value === 'string')
      return allowedTypes.has('string') && literals.size === 0 ? undefined : asJson(value, node);
    const wantsText = typeof value === 'number' && !allowedTypes.has('number') && allowedTypes.has('string');
    return wantsText ? (old) => JSON.stringify(old.text) : undefined;
  });
}
