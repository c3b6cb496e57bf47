// Holds a result to the type that a contract publishes. This is looser than validation, on purpose: only a change that
// would make a consumer read wrong or missing data fails. New fields and new words always pass. A learnt type says only
// what some samples showed, so a null or an absent field passes too, unless the field seems to have been renamed.
import { clip, quote } from '../base/text.js';
import { type JsonObject, jsonType, pointerToken } from '../json/json.js';
import { EXTRA_BLOCKS } from '../openapi/result-type.js';
import type { SchemaNode } from '../schema/node.js';
import { findInPieces, pointerInWhole, stepInto } from '../schema/pieces.js';
import { spellingKey } from '../schema/unlisted.js';
import { looksLikeId } from './infer.js';

export interface Mismatch {
  pointer: string;
  /** The pointer with `*` for each index and map key, so that it holds nothing of one caller's result. */
  field: string;
  fault: string;
  /** More about the fault, which names a part of the result and so is only for the caller. */
  hint?: string;
}

function under(token: string, isField: boolean, inner: Mismatch): Mismatch {
  const step = `/${pointerToken(clip(token, 200))}`;
  return { ...inner, pointer: step + inner.pointer, field: (isField ? step : '/*') + inner.field };
}

const here = (fault: string, hint?: string): Mismatch => ({ pointer: '', field: '', fault, hint });

function missingField(object: JsonObject, node: SchemaNode, unknown: string[], learnt: boolean): Mismatch | undefined {
  if (learnt && unknown.length === 0) return undefined;
  const spellings = unknown.map(spellingKey);
  for (const name of node.listed) {
    if (Object.hasOwn(object, name)) continue;
    // Any optional field may be absent beside a new one, so it counts as renamed only if the new one is spelt like it.
    const successor = unknown.length > 0 ? unknown[spellings.indexOf(spellingKey(name))] : undefined;
    if (!node.required.has(name) && successor === undefined) continue;
    const other = successor ?? unknown[0];
    return under(name, true, here('is missing', other && `, and ${quote(other)} is new`));
  }
  return undefined;
}

function memberMismatch(object: JsonObject, node: SchemaNode, learnt: boolean): Mismatch | undefined {
  const unknown: string[] = [];
  for (const name in object) {
    const [value, member, isField] = [object[name], node.member(name), node.listed.has(name)];
    if (!isField && name !== EXTRA_BLOCKS && !(node.takesUnlisted && looksLikeId(name))) {
      unknown.push(name);
      // In a learnt map, a word with a value of another type than the entries' is a new field.
      if (learnt && !member.allowedTypes.has(jsonType(value))) continue;
    }
    const found = findMismatch(value, member, learnt);
    if (found) return under(name, isField, found);
  }
  return missingField(object, node, unknown, learnt);
}

export function findMismatch(value: unknown, node: SchemaNode, learnt: boolean): Mismatch | undefined {
  if (node.branches.length === 0 || (value === null && learnt)) return undefined;
  const type = jsonType(value);
  if (!node.allowedTypes.has(type)) return here(`has the type ${type}, not ${[...node.allowedTypes].join(' or ')}`);
  if (type === 'object') return memberMismatch(value as JsonObject, node, learnt);
  for (let index = 0; Array.isArray(value) && index < value.length; index++) {
    const found = findMismatch(value[index], node.item(index), learnt);
    if (found) return under(String(index), false, found);
  }
  return undefined;
}

/** The same as `findMismatch`, for a large JSON text. */
export function findMismatchInPieces(bytes: Buffer, root: SchemaNode, learnt: boolean): Promise<Mismatch | undefined> {
  return findInPieces(bytes, ({ json, path }) => {
    if (!path) return findMismatch(json.value, root, learnt);
    let [node, field] = [root, ''];
    for (const step of path) {
      field += typeof step === 'string' && node.listed.has(step) ? `/${pointerToken(step)}` : '/*';
      node = stepInto(node, step);
    }
    for (const [index, item] of (json.value as unknown[]).entries()) {
      const found = findMismatch(item, node, learnt);
      if (found)
        return { ...found, pointer: pointerInWhole(`/${index}${found.pointer}`, path), field: field + found.field };
    }
    return undefined;
  });
}
