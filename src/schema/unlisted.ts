// JSON Schema allows any name that it does not forbid, and most servers ignore a name that they do not know. So a
// misspelt `dry_run` or filter would run the tool without it, and the caller would never learn of that. This module
// finds such names: at the top level, any that the schema does not list; deeper down, where free-form objects are
// common, only another spelling of a listed one.
import type { Violation } from '../base/errors.js';
import { memoised } from '../base/lazy.js';
import { clip, nearest, quote } from '../base/text.js';
import { type JsonObject, pointerToken } from '../json/json.js';
import type { SchemaNode } from './node.js';

const MAX = { violations: 20, namesShown: 12, nameLength: 200 };

/** Equal for names that differ only in case or in the separators between their words, but not for `_id` and `id`. */
export const spellingKey = (name: string): string =>
  name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/(?<=.)[-_. ]/g, '');

const spellingsIn = memoised(({ listed }: SchemaNode) => new Map([...listed].map((one) => [spellingKey(one), one])));

function listedSpelling(name: string, node: SchemaNode): string | undefined {
  return name.length > MAX.nameLength ? undefined : spellingsIn(node).get(spellingKey(name));
}

const token = (name: string) => `/${pointerToken(clip(name, MAX.nameLength))}`;

/** Gives the name by which callers know an argument, or nothing if they may not send it. */
export type PublicName = (name: string) => string | undefined;

/** `fixed` arguments have no public name, and a route may give the others names of its own. */
export function publicNames(
  tool?: { settings: { fixed: object } },
  route?: { fixed: object; arguments: object },
): PublicName {
  return (name) => {
    if (Object.hasOwn({ ...tool?.settings.fixed, ...route?.fixed }, name)) return undefined;
    return Object.entries(route?.arguments ?? {}).find(([, theirs]) => theirs === name)?.[0] ?? name;
  };
}

function unknownArgument(name: string, root: SchemaNode, publicName: PublicName): string {
  const offered = [...root.listed].flatMap((one) => publicName(one) ?? []);
  const respelt = listedSpelling(name, root);
  const meant = (respelt && publicName(respelt)) ?? nearest(name, offered);
  if (meant !== undefined) return `is not an argument (did you mean ${quote(meant)}?)`;
  if (offered.length === 0) return 'is not an argument (there are none to send)';
  const shown = offered.slice(0, MAX.namesShown).map(quote).join(', ');
  return `is not an argument (the arguments are ${shown}${offered.length > MAX.namesShown ? ' and others' : ''})`;
}

export function unlistedNames(args: JsonObject, root: SchemaNode, publicName: PublicName): Violation[] {
  const found: Violation[] = [];

  const visit = (value: object, node: SchemaNode, at: string): void => {
    if (node.branches.length === 0) return;
    if (Array.isArray(value)) {
      for (let index = 0; index < value.length && found.length < MAX.violations; index++) {
        const item = value[index];
        if (typeof item === 'object' && item !== null) visit(item, node.item(index), `${at}/${index}`);
      }
      return;
    }
    for (const name in value) {
      if (found.length >= MAX.violations) return;
      if (!node.takesUnlisted && !node.knows(name)) {
        const meant = at === '' ? undefined : listedSpelling(name, node);
        if (at === '') found.push({ pointer: token(name), detail: unknownArgument(name, node, publicName) });
        else if (meant)
          found.push({ pointer: at + token(name), detail: `is not listed (did you mean ${quote(meant)}?)` });
      }
      const member = (value as JsonObject)[name];
      if (typeof member === 'object' && member !== null) visit(member, node.member(name), at + token(name));
    }
  };

  visit(args, root, '');
  return found;
}
