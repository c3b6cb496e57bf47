// Applies a `result` setting, which makes the body the data, a part of it, or its rows. This happens after the cache, so
// that a plain call, a route and a pull of the same tool share what was paid for.
import { clip, quote } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import type { ResultForm } from '../config/schema.js';
import type { Json } from '../json/json.js';
import { blocksBeside, blocksOf, isToolResult, kindsOf } from './blocks.js';
import { type Data, dataOf, preparedData, rawJsonOf, structuredValue } from './data.js';
import { findRows, invalidResult, requireReadable } from './find-rows.js';
import { doubtAbout, readPage } from './page.js';
import type { CallResult } from './result.js';

/** The kinds of block that say more than the data does. A summary in prose is packaging, and is not counted. */
export function omittedFrom(result: CallResult, data: Data, tool: Tool): string | undefined {
  const prepared = preparedData.get(result);
  if (prepared) return prepared.omitted;
  const raw = rawJsonOf(result);
  if (!isToolResult(raw)) return undefined;
  const blocks = blocksOf(raw);
  const value = structuredValue(raw, tool);
  if (value) return kindsOf(blocksBeside(value, blocks, 1000));
  const hasText = blocks.some(({ type }) => type === 'text');
  return kindsOf(blocks.filter(({ type }) => (type === 'text' ? data.notes.length > 0 : hasText)));
}

function picked(data: Data, pick: string | undefined): Data {
  requireReadable(data, pick !== undefined, '"result": {"pick": …}');
  if (pick === undefined) return data;
  const json = data.json.at(pick);
  if (json) return { ...data, json, kind: 'value' };
  throw invalidResult(`The data has nothing at ${quote(pick)}, which "pick" names. It is ${clip(data.json.text, 200)}`);
}

function formed(result: CallResult, tool: Tool, form: Exclude<ResultForm, 'list' | 'default'>, args: Json): CallResult {
  const { pick, rows } = form === 'data' ? { pick: undefined, rows: false } : form;
  if (rows && pick === undefined) {
    const page = readPage(tool, args, result);
    if (page.incomplete) throw page.incomplete;
    return { ...result, body: `[${page.rows}]`, omitted: undefined, plain: result };
  }
  const data = dataOf(result, tool);
  if (data.isBody && !rows && pick === undefined) return { ...result, plain: result };
  const part = picked(data, pick);
  const doubt = rows && doubtAbout(data, tool);
  if (doubt) throw doubt;
  const body = rows
    ? `[${part.json.type === 'array' ? part.json.itemTexts : findRows(part, tool, false).texts}]`
    : part.json.text;
  return { ...result, body, omitted: omittedFrom(result, data, tool), plain: result };
}

export const keepsBody = (form: ResultForm): form is 'default' | 'list' => form === 'default' || form === 'list';

/** Returns the result as the caller gets it. */
export function applyResultForm(result: CallResult, tool: Tool, form: ResultForm, args: Json): CallResult {
  return keepsBody(form) ? result : formed(result, tool, form, args);
}
