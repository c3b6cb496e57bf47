// Makes the checks of a pull for a client that follows links. The gateway keeps nothing between two requests, so a link to
// a numbered page carries a note of the page before it. A link is left out only where the rows end. Where a pull would
// fail, the link leads to that failure.
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import type { Tool } from '../catalog/tool.js';
import type { Json } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { dataOf } from './data.js';
import { incomplete, type Next } from './next-page.js';
import { type Page, readPage, withPage } from './page.js';
import { asArgument, type Counter, isPaged, pagingOf, valueIn } from './paging.js';
import { type CallResult, newResult } from './result.js';
import { fingerprintOf, idsOf, ignoreRefusedPage, rowBeforeOffset, unknownStart } from './same-page.js';

/** What a link says of the page that it came with. */
export interface Note {
  /** `skip` and `end` are as in `Next`. After `stop`, there may be more rows that cannot be had. */
  kind: 'next' | 'skip' | 'end' | 'stop';
  emptyPages: number;
  /** Short digests of the page, and of a row that the next page must not have. Each is empty where there is none. */
  page: string;
  row: string;
}

export interface PageLink {
  /** It is absent where the link leads only to a failure. */
  next?: Next;
  note?: Note;
}

export const noteText = ({ kind, emptyPages, page, row }: Note): string =>
  [kind, emptyPages, page, row].join('.').replace(/\.+$/, '');

export function readNote(text: string): Note | undefined {
  const [, kind, emptyPages, page = '', row = ''] =
    /^(next|skip|end|stop)\.(\d{1,9})(?:\.([\w-]+))?(?:\.([\w-]+))?$/.exec(text) ?? [];
  return kind ? { kind: kind as Note['kind'], emptyPages: Number(emptyPages), page, row } : undefined;
}

const STOP: PageLink = { note: { kind: 'stop', emptyPages: 0, page: '', row: '' } };
const short = (text: string | undefined) => (text === undefined ? '' : digest(text).slice(0, 12));
const digestOf = (page: Page, kind: Note['kind']) => short((kind !== 'next' && idsOf(page)) || fingerprintOf(page));
const pageNumber = (counter: Counter, value: number): Next => ({
  path: counter.path,
  text: asArgument(new Outline(String(value)), counter),
});

/** Returns undefined for a result whose rows cannot be found. */
export function pageIn(tool: Tool, args: Json, result: CallResult, before?: Note): Page | undefined {
  try {
    return readPage(tool, args, result.plain ?? result, { emptyPages: before?.emptyPages });
  } catch (error) {
    if (error instanceof GatewayError) return undefined;
    throw error;
  }
}

/** Returns undefined at the end of the rows, and for a tool that has no pages. */
export function linkAfter(tool: Tool, args: Json, page: Page | undefined): PageLink | undefined {
  if (!page || page.incomplete) return isPaged(tool) ? STOP : undefined;
  const { next } = page;
  if (!next || next.isPastLast) return undefined;
  const sent = valueIn(new Outline(args.text), next);
  if (sent?.text === next.text) return next.mayBeEcho ? undefined : STOP;
  if (next.stride === undefined) return { next };
  const kind = next.ifRepeated ?? 'next';
  const { counter } = pagingOf(tool);
  return {
    next: kind === 'skip' && counter && !sent ? pageNumber(counter, counter.start + 1) : next,
    note: {
      kind,
      emptyPages: page.earlier.emptyPages ?? 0,
      page: digestOf(page, kind),
      row: short(rowBeforeOffset(page)),
    },
  };
}

/**
 * Returns the arguments of the page that a link stands for. Where nothing said whether pages count from 0 or from 1, it
 * asks for those two, to see which of them the client already has.
 */
export async function linkedArguments(
  tool: Tool,
  args: Json,
  before: Note,
  call: (args: Json) => Promise<CallResult>,
): Promise<Json> {
  if (before.kind === 'stop')
    throw new GatewayError(
      'incomplete',
      'There may be more rows after the page that gave this link, and the gateway knows no way to them. Ask for /rows of the tool to see why.',
    );
  const { counter } = pagingOf(tool);
  if (before.kind !== 'skip' || !counter) return args;
  const argsOf = (value: number) => withPage(args, tool, pageNumber(counter, value));
  const isPageBefore = async (value: number) => {
    const page = pageIn(tool, argsOf(value), await call(argsOf(value)));
    return page !== undefined && !page.incomplete && digestOf(page, 'skip') === before.page;
  };
  if (await isPageBefore(1)) return argsOf(2);
  if (await isPageBefore(0).catch(ignoreRefusedPage)) return argsOf(1);
  throw unknownStart();
}

/** The same body with no rows in its list. Where the list cannot be found in the body, that is just an empty list. */
function withoutRows(tool: Tool, result: CallResult, { earlier: { rowsAt } }: Page): CallResult {
  const list = rowsAt ? dataOf(result.plain ?? result, tool).json.at(rowsAt)?.text : undefined;
  const text = result.body.toString();
  const found = list && [list, JSON.stringify(list).slice(1, -1)].find((form) => text.includes(form));
  const body = found ? text.replace(found, '[]') : '[]';
  return newResult(body, { text: body });
}

/** Throws if a page repeats rows of the one before it. If that only shows that the rows had ended, it gives an empty page. */
export function lastIfRepeated(tool: Tool, result: CallResult, page: Page, before: Note): CallResult | undefined {
  const isRepeated = before.page !== '' && digestOf(page, before.kind) === before.page;
  if (isRepeated && before.kind === 'end') return withoutRows(tool, result, page);
  if (isRepeated || (before.row !== '' && page.rows.some((row) => short(row) === before.row)))
    throw incomplete('The tool answered with rows of the page before. Set "paging" on the tool to say how it pages.');
  return undefined;
}
