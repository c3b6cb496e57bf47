// The content blocks of an MCP result, and the form that each takes in a body.
import { GatewayError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import { sameTokens } from '../json/large.js';
import { itemTexts, opensContainer, scan, TOO_DEEP } from '../json/scan.js';

/** With more blocks than this, parsing the structured value once costs less than searching its text for each block. */
const FEW_BLOCKS = 4;

const isBlock = (block: unknown): block is JsonObject =>
  isObject(block) && typeof block.type === 'string' && (block.type !== 'text' || typeof block.text === 'string');

/** Go writes an empty list as null. */
export function isToolResult({ fields }: Json): boolean {
  const { content } = fields;
  if (content === undefined) return (fields.structuredContent ?? null) !== null;
  return content === null || (Array.isArray(content) && content.every(isBlock));
}

export const blocksOf = ({ fields }: Json): JsonObject[] => (fields.content ?? []) as JsonObject[];

export const isMedia = ({ type, data, mimeType }: JsonObject): boolean =>
  (type === 'image' || type === 'audio') && typeof data === 'string' && typeof mimeType === 'string';

/** Lists the kinds of the blocks, in a form that is safe to send as a header. */
export function kindsOf(blocks: JsonObject[]): string | undefined {
  if (blocks.length === 0) return undefined;
  const kinds = new Set(blocks.map(({ type }) => (/^[\w-]{1,40}$/.test(type as string) ? type : 'unknown')));
  return [...kinds].slice(0, 20).join(', ');
}

export function tooDeep(maxDepth: number): GatewayError {
  return new GatewayError('invalid-result', `The result nests deeper than ${maxDepth} levels (limits.nesting).`, {
    outcome: 'ran',
  });
}

/** Half a surrogate pair cannot be written as UTF-8, but in JSON text it can be as an escape. */
export const writable = (json: string): string =>
  json.isWellFormed() ? json : json.replace(/\p{Cs}/gu, (half) => JSON.stringify(half).slice(1, -1));

export function textBody(text: string, maxDepth: number): string {
  const verdict = opensContainer(text) ? scan(text, maxDepth) : -1;
  if (verdict === TOO_DEEP && scan(text, text.length) >= 0) throw tooDeep(maxDepth);
  return verdict < 0 ? JSON.stringify(text) : writable(text);
}

/** Returns the JSON that stands for each of `blocks`, which are some or all of the result's. */
export function blockBodies(result: Json, blocks: JsonObject[], maxDepth: number): string[] {
  const sources = lazy(() => {
    const items = (result.member('content') as Json).items();
    return new Map(blocksOf(result).map((block, index) => [block, items[index] as Json]));
  });
  return blocks.map((block) => {
    if (block.type === 'text') return textBody(block.text as string, maxDepth);
    if (isMedia(block)) return JSON.stringify(`data:${block.mimeType};base64,${block.data}`);
    return (sources().get(block) as Json).text;
  });
}

/** One spelling for each thing that a block may repeat: the value, its members, and the items of either. */
function spellingsOfParts(value: Json): Set<string> {
  const whole = exactValue(value);
  const members = isObject(whole) ? Object.values(whole) : [];
  const items = [whole, ...members].filter(Array.isArray).flat();
  return new Set([whole, ...members, ...items].map((part) => canonicalText(part)));
}

/** Whether the blocks are the items of the value's `result`, in order, as Python's SDK sends every list. */
function areItemsOfResult(value: Json, blocks: JsonObject[]): boolean {
  const list = value.member('result');
  if (!Array.isArray(list?.value) || list.value.length !== blocks.length) return false;
  return itemTexts(list.text).every((item, index) => {
    const { type, text } = blocks[index] as JsonObject;
    return type === 'text' && opensContainer(item) && sameTokens(Buffer.from(text as string), Buffer.from(item));
  });
}

/** Returns the blocks that say something which the structured value does not. */
export function blocksBeside(value: Json, blocks: JsonObject[], maxDepth: number): JsonObject[] {
  if (areItemsOfResult(value, blocks)) return [];
  // All that is worked out from the value is shared by the blocks, of which there may be one for each of a million rows.
  const wholeText = value.text;
  const members = new Set(Object.values(value.fields));
  const parts = lazy(() => spellingsOfParts(value));
  // The quick tests spare parsing the value, but each of them takes a pass over it.
  const bytes = blocks.length <= FEW_BLOCKS ? lazy(() => Buffer.from(wholeText)) : undefined;
  return blocks.filter((block) => {
    if (block.type !== 'text') return scan(JSON.stringify(block), maxDepth) < 0 || !parts().has(canonicalText(block));
    // Nearly every block is one of these two cases, which need no parsing.
    const text = block.text as string;
    if (text === wholeText || members.has(text)) return false;
    const isJson = scan(text, maxDepth) >= 0;
    if (isJson && bytes && sameTokens(Buffer.from(text), bytes())) return false;
    if (isJson && parts().has(canonicalText(exactValue(Json.parse(text))))) return false;
    return (bytes && !mayHoldText(bytes(), text)) || !parts().has(JSON.stringify(text));
  });
}

/** A quick test that rules out most prose. No serialiser escapes letters, digits or spaces. */
export function mayHoldText(json: Buffer, text: string): boolean {
  return json.includes(/[\w ]{8,200}/.exec(text)?.[0] ?? '');
}
