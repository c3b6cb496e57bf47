// Collects what a result says about the rows that follow it: flags, cursors, links and totals.
import { Outline } from '../json/outline.js';
import { isKeyedByData } from './candidates.js';
import type { Data } from './data.js';
import type { FoundRows } from './find-rows.js';
import {
  isCurrentPage,
  isEndFlag,
  isMoreFlag,
  isNext,
  isPageCount,
  isPagingGroup,
  isPartialFlag,
  isRemainder,
  isRemark,
  isTotal,
  isTruncationFlag,
  mayBeNext,
  namesLike,
  plainName,
  provesEnvelope,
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
  /** The words of a flag which says that rows are missing from the result, and from all further pages. */
  partial?: string;
  /** The sure ones come first. */
  next: NextMark[];
  total?: number;
  remaining?: number;
  page?: number;
  pageCount?: number;
}

const MAX_GROUP_DEPTH = 3;
/** PHP and SQL write a flag as a number, and others as a word in quotes. */
const YES = /^"?(true|yes|y|1)"?$/i;
const NO = /^"?(false|no|n|0)"?$/i;
const flagIn = ({ text }: Outline) => (YES.test(text) ? true : NO.test(text) ? false : undefined);
/** `"done": true` may only say that the query has finished. */
const isAboutWork = namesLike('done | (is|job)?complete');

const CURSOR_IN_PROSE =
  /\b((?:next[ _-]?(?:page[ _-]?)?)?cursor|(?:next[ _-]?)?page[ _-]?token|next[ _-]?token|after(?==))(?:[*`"']*[ \t]*[:=][ \t*]*["'`]?| ["'`])([^\s"'`]+)/i;
const MORE_IN_PROSE =
  /(?<!\b(?:no|not) )\b(?:truncated(?!\W+false)|(?:more|additional) (?:\w+ ){0,2}(?:available|exist|remain)|(?:are|be) more (?:\w+s)\b|has[ _]?more\W+true|[1-9]\d* (?:more|(?:\w+ )?(?:omitted|not shown))\b)/i;
const PAGE_IN_PROSE = /\bpage (\d+) ?(?:of|\/) ?(\d+)/i;
const CUT_IN_PROSE = /\b(?:first|limited to|capped at) (\d+)\b(?! (?:\w+ )?(?:out )?of \d)/i;
const TOTAL_IN_PROSE =
  /(?:\b(?:\d+ (?:\w+ )?(?:out )?of|total(?: \w+)?:|resulted in|found) |[共全총][有计計]? ?)(\d[\d,]*)|\b(\d[\d,]{0,20}) (?:in )?total\b/i;
/** "2/50", or "2 of 50" in another language. It is a total only if the first number is that of the rows. */
const SHARE_IN_PROSE = /(?<![\d/])(\d+)(?: ?\/ ?| (?:\p{L}+ )?(?:von|de|sur|di|van|av|z|из) )(\d+)(?![\d/])/u;

/** An object holds paging members if its name or its members say so. One that holds a list pages that list instead. */
function holdsPaging(name: string, object: Outline): boolean {
  const { members } = object;
  if (isKeyedByData(object)) return false;
  if (isPagingGroup(name) || /^(summary|stats|headers)$/.test(name)) return true;
  const hasList = [...members.values()].some(({ type }) => type === 'array');
  return (
    !hasList && [...members.keys()].some((inner) => provesEnvelope(inner) || /^(next|total_?results)$/i.test(inner))
  );
}

/** Finds the address in a list of links such as `[{"rel": "next", "href": …}]`. */
function nextLinkIn(links: Outline): Outline | undefined {
  const isNextLink = (link: Outline) => (link.at('/rel') ?? link.at('/relation'))?.string === 'next';
  const link = links.itemTexts.map((text) => new Outline(text)).find(isNextLink);
  return link?.at('/href') ?? link?.at('/url');
}

const isInsideNext = (name: string) => mayBeNext(name) || /^(href|url|uri|link|page)$/.test(name);

class MarkReader {
  readonly marks: PageMarks = { next: [] };

  /** The words of a flag which says that the work is done, and perhaps not that the rows are. */
  done: string | undefined;
  /** The words of a sentence which says that there are more rows. A flag about the rows outweighs it. */
  moreInProse: string | undefined;

  constructor(private readonly found: FoundRows) {}

  /** Where two flags disagree, the one that says that there are more rows holds. */
  #noteMore(isSo: boolean, said: string): void {
    if (!this.marks.more?.isSo) this.marks.more = { isSo, said };
  }

  #noteEnd(name: string, isSo: boolean, said: string): void {
    if (isSo && isAboutWork(name)) this.done = said;
    else this.#noteMore(!isSo, said);
  }

  members(object: Outline, depth = 1, isInNext = false): void {
    const { marks, found } = this;
    for (const [name, value] of object.members) {
      const said = () => `"${name}": ${value.text.slice(0, 100)}`;
      if (value === found.list || found.envelopes.includes(value)) continue;
      const flag = flagIn(value);
      if (isTruncationFlag(name) && value.isFilled && flag !== false && value.at('/truncated')?.text !== 'false')
        this.#noteMore(true, said());
      else if (flag && isPartialFlag(name)) marks.partial = said();
      else if ((flag !== undefined || value.number) && isMoreFlag(name)) this.#noteMore(flag ?? true, said());
      // A number under a name such as `done` or `last` is a count or a position.
      else if (flag !== undefined && isEndFlag(name) && value.number === undefined) this.#noteEnd(name, flag, said());
      else if (value.type === 'object' || value.type === 'array') this.#container(name, value, depth);
      else if (isNext(name) || (isInNext && isInsideNext(name))) marks.next.push({ name, value, isSure: true });
      else if (mayBeNext(name)) marks.next.push({ name, value, isSure: false });
      else if (isTotal(name) || this.#countsRows(name)) marks.total = Math.max(marks.total ?? 0, value.number ?? 0);
      else if (isRemainder(name)) marks.remaining ??= value.number;
      else if (isCurrentPage(name)) marks.page ??= value.number;
      else if (isPageCount(name) || name === 'pages') marks.pageCount ??= value.number;
      else if (/^link$/i.test(name)) this.#linkHeader(value);
      else if (isRemark(name)) this.signsInProse(value.string ?? '');
    }
  }

  #linkHeader({ string = '' }: Outline): void {
    const url = /<([^<>]*)>; ?rel="?next/.exec(string)?.[1];
    if (url) this.marks.next.push({ name: 'next', value: new Outline(JSON.stringify(url)), isSure: true });
  }

  /** Whether a name is such as `total_issues` or `issue_count`, beside the list `issues`. */
  #countsRows(name: string): boolean {
    const rows = plainName(this.found.pointer?.split('/').at(-1) ?? '').replace(/s$/, '');
    return [`total${rows}s`, `num${rows}s`, `${rows}count`, `${rows}scount`].includes(plainName(name));
  }

  #container(name: string, value: Outline, depth: number): void {
    const { marks } = this;
    const marksBefore = marks.next.length;
    const link = /^_?links?$/.test(name) ? nextLinkIn(value) : undefined;
    if (link) marks.next.push({ name: 'next', value: link, isSure: true });
    else if (/^_?shards$/.test(name) && value.at('/failed')?.isFilled)
      marks.partial = `"${name}": ${value.text.slice(0, 100)}`;
    else if (isTotal(name)) marks.total ??= value.at('/value')?.number;
    else if (isRemark(name) && value.type === 'array') this.signsInProse(value.text);
    else if (depth < MAX_GROUP_DEPTH && holdsPaging(name, value)) this.members(value, depth + 1, isNext(name));
    // A cursor may itself be an object or a list, such as the key of the last row.
    if (marks.next.length === marksBefore && isNext(name)) marks.next.push({ name, value, isSure: true });
  }

  cursorInProse(prose: string): void {
    const [, name, cursor] = CURSOR_IN_PROSE.exec(prose) ?? [];
    if (!name || !cursor) return;
    const text = /^(none|null|nil)\W*$/i.test(cursor) ? 'null' : JSON.stringify(cursor.replace(/[.,)]$/, ''));
    this.marks.next.push({ name, value: new Outline(text), isSure: true });
  }

  signsInProse(prose: string): void {
    const { marks } = this;
    const [cut, count] = CUT_IN_PROSE.exec(prose) ?? [];
    const said = MORE_IN_PROSE.exec(prose)?.[0] ?? (Number(count) === this.found.texts.length ? cut : undefined);
    this.moreInProse ??= said;
    const [ofPages, page, pageCount] = PAGE_IN_PROSE.exec(prose) ?? [];
    if (Number(page) < Number(pageCount)) marks.pageCount ??= Number(pageCount);
    const rest = ofPages ? prose.replace(ofPages, '') : prose;
    const [, afterWord, beforeWord] = TOTAL_IN_PROSE.exec(rest) ?? [];
    const [, shown, outOf] = SHARE_IN_PROSE.exec(rest) ?? [];
    const total = afterWord ?? beforeWord ?? (Number(shown) === this.found.texts.length ? outOf : undefined);
    if (total) marks.total ??= Number(total.replaceAll(',', ''));
  }
}

/** `isPaged` says whether the tool takes a paging argument. */
export function pageMarks(data: Data, found: FoundRows, isPaged: boolean): PageMarks {
  const { envelopes, texts } = found;
  const reader = new MarkReader(found);
  const { marks } = reader;
  for (const object of [...envelopes, ...data.notes, ...(found.notes ?? [])]) reader.members(object);
  // Where the text is itself the rows, its words may be a document's, and say nothing about the result.
  const isAroundData = data.kind !== 'prose';
  for (const prose of data.prose) {
    if (isAroundData || isPaged) reader.cursorInProse(prose);
    if (isAroundData) reader.signsInProse(prose);
  }
  // A table has no envelope, so its cursor is a column that only the last row fills.
  const [name, value] = (envelopes.length === 0 && [...new Outline(texts.at(-1) ?? '{}').members].at(-1)) || [];
  if (name && value && /^(next_?)?cursor$/i.test(name)) marks.next.push({ name, value, isSure: true });
  if (marks.remaining && marks.remaining > 0) marks.total ??= texts.length + marks.remaining;
  if (reader.moreInProse) marks.more ??= { isSo: true, said: JSON.stringify(reader.moreInProse) };
  const mayGoOn =
    marks.next.some(({ isSure, value }) => isSure && value.isFilled) || (isPaged && marks.next.length === 0);
  if (reader.done && !(mayGoOn && texts.length > 0)) marks.more ??= { isSo: false, said: reader.done };
  marks.next.sort((one, other) => Number(other.isSure) - Number(one.isSure));
  return marks;
}
