// Turns texts into arguments: those of a query string, a route's path or a CSV row. The tool's schema decides which of
// them are numbers, booleans, arrays or objects. A text that the schema would take as a string always stays a string.
import { violationError } from '../base/errors.js';
import { objectText, pointerToken } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { scan } from '../json/scan.js';
import { bundle } from './bundle.js';
import { SchemaNode } from './node.js';
import type { ToolSchema } from './tool-schema.js';

const NO_SCHEMA = SchemaNode.rootOf(bundle(true));

/** Gives the text back if it is JSON of a type that the schema asks for, and cannot be meant as a string. */
export function asJson(text: string, { namedTypes, literals }: SchemaNode): string | undefined {
  if (namedTypes.has('string') || literals.has(text) || /^["\s]|\s$/.test(text)) return undefined;
  const { type } = new Outline(text);
  return namedTypes.has(type) && scan(text, text.length) >= 0 ? text : undefined;
}

function valueText(name: string, texts: string[], node: SchemaNode): string {
  const [first = ''] = texts;
  const { namedTypes, literals } = node;
  if (!namedTypes.has('array') && namedTypes.size + literals.size > 0) {
    if (texts.length > 1) throw refusal(name, 'is given more than once, but is not an array');
    return asJson(first, node) ?? JSON.stringify(first);
  }
  if (texts.length === 1) {
    if (!namedTypes.has('array') || namedTypes.has('string') || literals.has(first)) return JSON.stringify(first);
    // `ids=[1,2]` is the whole array, unless it could be one item, as it could where the items are strings or arrays.
    const itemTypes = node.item(0).namedTypes;
    const whole = itemTypes.has('string') || itemTypes.has('array') ? undefined : asJson(first, node);
    if (whole) return whole;
  }
  return `[${texts.map((text, index) => asJson(text, node.item(index)) ?? JSON.stringify(text))}]`;
}

function refusal(name: string, detail: string) {
  return violationError('invalid-arguments', 'The query is not valid', [{ pointer: `/${pointerToken(name)}`, detail }]);
}

/** URLSearchParams would put U+FFFD in place of what it cannot decode, and the tool would get other text. */
function decode(text: string, name: string): string {
  try {
    return /[%+]/.test(text) ? decodeURIComponent(text.replaceAll('+', ' ')) : text;
  } catch {
    throw refusal(name, 'is not percent-encoded UTF-8 (write a % as %25)');
  }
}

/** Gives the decoded texts of a query string by name. A name that is repeated has several. */
export function parseQuery(query: string): Map<string, string[]> {
  const byName = new Map<string, string[]>();
  for (const pair of query.split('&')) {
    if (pair === '') continue;
    const split = pair.includes('=') ? pair.indexOf('=') : pair.length;
    const name = decode(pair.slice(0, split), pair.slice(0, split));
    const texts = byName.get(name) ?? [];
    texts.push(decode(pair.slice(split + 1), name));
    byName.set(name, texts);
  }
  return byName;
}

/** Gives each argument as JSON text. They are not validated yet. */
export function typedMembers(textsByName: Map<string, string[]>, schema: ToolSchema | undefined): Map<string, string> {
  const root = schema?.root() ?? NO_SCHEMA;
  const members = new Map<string, string>();
  for (const [name, texts] of textsByName) members.set(name, valueText(name, texts, root.member(name)));
  return members;
}

/** The same, as the text of one object. */
export const typedArguments = (textsByName: Map<string, string[]>, schema: ToolSchema | undefined): string =>
  objectText(typedMembers(textsByName, schema));
