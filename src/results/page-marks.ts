// Collects what a result says about the rows that follow it: flags, cursors, links and totals.
import { Outline } from '../json/outline.js';
import type { Data } from './data.js';
import type { FoundRows } from './find-rows.js';
import {
  isCurrentPage,
  isEndFlag,
  isMoreFlag,
  isNext,
  isPageCount,
  isPagingGroup,
  isTotal,
  isTruncationFlag,
  mayBeNext,
} from './names.js';

export interface NextMark {
  name: string;
  value: Outline;
  /** False under a name such as `cursor`, which may only repeat what the request asked for. */
  isSure: boolean;
}

export interface PageMarks {
  /** What an explicit flag says, and the words of that flag. */
  more?: { isSo: boolean; said: string };
  /** The sure ones come first. */
  next: NextMark[];
  total?: number;
  page?: number;
  pageCount?: number;
}

const MAX_GROUP_DEPTH = 3;

function readMembers(object: Outline, marks: PageMarks, depth: number, isInNext: boolean): void {
  for (const [name, value] of object.members) {
    const said = () => `"${name}": ${value.text.slice(0, 100)}`;
    const flag = value.type === 'boolean' ? value.text === 'true' : undefined;
    if (isTruncationFlag(name) && value.isFilled && value.at('/truncated')?.text !== 'false')
      marks.more ??= { isSo: true, said: said() };
    else if (flag !== undefined && isMoreFlag(name)) marks.more = { isSo: flag, said: said() };
    else if (flag !== undefined && isEndFlag(name)) marks.more ??= { isSo: !flag, said: said() };
    else if (value.type === 'object') {
      if (isPagingGroup(name) && depth < MAX_GROUP_DEPTH) readMembers(value, marks, depth + 1, isNext(name));
      else if (isTotal(name)) marks.total ??= value.at('/value')?.number;
    } else if (value.type === 'array') continue;
    else if (isNext(name) || (isInNext && (mayBeNext(name) || /^(href|url|uri|link|page)$/.test(name))))
      marks.next.push({ name, value, isSure: true });
    else if (mayBeNext(name)) marks.next.push({ name, value, isSure: false });
    else if (isTotal(name)) marks.total = Math.max(marks.total ?? 0, value.number ?? 0);
    else if (isCurrentPage(name)) marks.page ??= value.number;
    else if (isPageCount(name)) marks.pageCount ??= value.number;
  }
}

const CURSOR_IN_PROSE =
  /\b((?:next[ _-]?(?:page[ _-]?)?)?cursor|(?:next[ _-]?)?page[ _-]?token|next[ _-]?token)[*`"']*[ \t]*[:=][ \t*]*["'`]?([^\s"'`]+)/i;
const MORE_IN_PROSE =
  /(?<!\b(?:no|not) )\b(?:truncated(?!\W+false)|(?:more|additional) (?:\w+ ){0,2}(?:available|exist|remain)|has[ _]?more\W+true)/i;
const TOTAL_IN_PROSE = /\b(?:\d+ (?:\w+ )?(?:out )?of|total(?: \w+)?:|resulted in|found) (\d[\d,]*)/i;

function readProse(prose: string, marks: PageMarks): void {
  const [, name, cursor] = CURSOR_IN_PROSE.exec(prose) ?? [];
  if (name && cursor) {
    const text = /^(none|null|nil)\W*$/i.test(cursor) ? 'null' : JSON.stringify(cursor.replace(/[.,)]$/, ''));
    marks.next.push({ name, value: new Outline(text), isSure: true });
  }
  const said = MORE_IN_PROSE.exec(prose)?.[0];
  if (said) marks.more ??= { isSo: true, said: JSON.stringify(said) };
  const total = TOTAL_IN_PROSE.exec(prose)?.[1];
  if (total) marks.total ??= Number(total.replaceAll(',', ''));
}

export function pageMarks(data: Data, { envelopes, texts }: FoundRows): PageMarks {
  const marks: PageMarks = { next: [] };
  for (const object of [...envelopes, ...data.notes]) readMembers(object, marks, 1, false);
  if (data.kind !== 'prose') for (const prose of data.prose) readProse(prose, marks);
  // A table has no envelope, so its cursor is a column that only the last row fills.
  const [name, value] = (envelopes.length === 0 && [...new Outline(texts.at(-1) ?? '{}').members].at(-1)) || [];
  if (name && value && /^(next_?)?cursor$/i.test(name)) marks.next.push({ name, value, isSure: true });
  marks.next.sort((one, other) => Number(other.isSure) - Number(one.isSure));
  return marks;
}
