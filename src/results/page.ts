// Reads one result as a page: its rows, and how to ask for the next page.
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import { Json } from '../json/json.js';
import { Outline, unindented } from '../json/outline.js';
import { type Data, dataOf } from './data.js';
import { mayBeError } from './error-rules.js';
import { type EarlierRows, findRows } from './find-rows.js';
import { incomplete, isFull, type Next, type PageFacts, whatFollows } from './next-page.js';
import { type NextMark, pageMarks } from './page-marks.js';
import { asArgument, isPaged, pagingOf, valueIn } from './paging.js';
import type { CallResult } from './result.js';

/** What the earlier pages of a pull have shown. */
export interface Earlier extends EarlierRows {
  /** The name under which they gave their cursor. */
  cursorName?: string | undefined;
  /** How many of them in a row have been empty. */
  emptyPages?: number;
}

export interface Page {
  /** The JSON text of each row, on one line. */
  rows: readonly string[];
  /** It is absent at the end of the rows, and when the page is `incomplete`. */
  next?: Next | undefined;
  /** Why there may be more rows that cannot be had. */
  incomplete?: GatewayError;
  /** What to pass along with the next page. */
  earlier: Earlier;
  /** Whether it has as many rows as the limit allows. It is undefined where the limit is not known. */
  isFull?: boolean | undefined;
  /** Whether the rows end only because they fill the limit that the caller chose. */
  isCapped?: boolean;
}

/** Returns the error for data that may be an error, and so must not pass for a page with few rows or none. */
export function doubtAbout(data: Data, tool: Tool, envelopes?: Outline[]): GatewayError | undefined {
  if (!mayBeError(data, tool, envelopes)) return undefined;
  const said = quote(data.prose.find(Boolean) ?? data.json.text);
  return incomplete(`The result may be an error: ${said}. If it is not, set "errorWhen": false on the tool.`);
}

/** A `next` pointer replaces the marks that were found. If it leads nowhere, they still show that the rows go on. */
function markAt(pointer: string, data: Data, found: NextMark[]): NextMark[] {
  const value = [data.json, ...data.notes].map((json) => json.at(pointer)).find(Boolean);
  if (value) return [{ name: 'next', value, isSure: true }];
  if (!found.some((mark) => mark.isSure && mark.value.isFilled)) return [];
  throw incomplete(`The result has a cursor, but nothing at ${quote(pointer)}, which "paging" names as "next".`);
}

const hasLineBreak = (text: string) => text.includes('\n') || text.includes('\r');

/** Throws an `invalid-result` if the rows cannot be found. `result` must have had no `result` setting applied. */
export function readPage(tool: Tool, args: Json, result: CallResult, before: Earlier = {}): Page {
  const data = dataOf(result, tool);
  const doubt = doubtAbout(data, tool);
  if (doubt) return { rows: [], earlier: before, incomplete: doubt };
  const paging = pagingOf(tool);
  const found = findRows(data, tool, isPaged(tool), before);
  const innerDoubt = doubtAbout(data, tool, found.envelopes);
  if (innerDoubt) return { rows: [], earlier: before, incomplete: innerDoubt };
  const marks = pageMarks(data, found, isPaged(tool));
  const emptyPages = found.texts.length > 0 ? 0 : (before.emptyPages ?? 0) + 1;
  const facts: PageFacts = {
    paging,
    args: new Outline(args.text),
    found,
    marks,
    cursorName: before.cursorName,
    emptyPages,
  };
  const isIndented = hasLineBreak(data.json.text) && found.texts.some(hasLineBreak);
  const rows = isIndented ? found.texts.map(unindented) : found.texts;
  try {
    if (paging.setting?.next !== undefined) marks.next = markAt(paging.setting.next, data, marks.next);
    const next = whatFollows(facts);
    const earlier = {
      rowsAt: before.rowsAt ?? (rows.length > 0 ? found.pointer : undefined),
      wereBlocks: before.wereBlocks || (data.kind === 'blocks' && rows.length > 0),
      cursorName: next?.cursorName,
      emptyPages,
    };
    const full = isFull(facts);
    const isCapped = full && !next && !isPaged(tool) && !before.cursorName && marks.more?.isSo !== false;
    return { rows, next, earlier, isFull: full, isCapped };
  } catch (error) {
    if (error instanceof GatewayError) return { rows, earlier: before, incomplete: error };
    throw error;
  }
}

/** Adds what the first page needs: the configured start, or a value for a paging argument that the schema requires. */
function firstPageArguments(tool: Tool, args: Outline): Outline {
  const { cursor, counter, setting } = pagingOf(tool);
  let first = args;
  const start = setting?.start ?? (counter?.isRequired ? counter.start : undefined);
  const numbered = counter ?? cursor;
  if (numbered && start !== undefined && !valueIn(args, numbered))
    first = first.with(numbered.path, asArgument(new Outline(String(start)), numbered));
  if (cursor?.isRequired && cursor.schema.default === undefined && !valueIn(first, cursor))
    first = first.with(cursor.path, cursor.types.has('null') ? 'null' : cursor.types.has('string') ? '""' : '0');
  return first;
}

/** Which page of a pull a call asks for. */
export type PageRequest = 'first' | Pick<Next, 'path' | 'text'>;

/** Returns the caller's arguments, changed to ask for one page. They have yet to be checked. */
export function withPage(args: Json, tool: Tool, page: PageRequest): Json {
  const sent = new Outline(args.text);
  const first = firstPageArguments(tool, sent);
  const wanted = page === 'first' ? first : first.with(page.path, page.text);
  return wanted === sent ? args : Json.parse(wanted.text);
}
