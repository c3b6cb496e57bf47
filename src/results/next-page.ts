// Decides what follows a page. The rows end on an explicit flag, else on a missing cursor, else on an empty page. Neither
// a total nor a short page ends them. Where there may be more rows and no way to them, an `incomplete` error is thrown,
// so that nobody takes a part for the whole.
import { GatewayError } from '../base/errors.js';
import { clip, quote } from '../base/text.js';
import { Outline } from '../json/outline.js';
import { type FoundRows, leadsOn } from './find-rows.js';
import { plainName } from './names.js';
import type { NextMark, PageMarks } from './page-marks.js';
import { type Argument, asArgument, type Counter, nameOf, type Paging, valueIn } from './paging.js';

/** The argument that asks for a page. */
export interface Next {
  path: string[];
  /** Its value, as JSON text. */
  text: string;
  /** For a cursor: the name under which the result gave it. */
  cursorName?: string;
  /** For a cursor: under its name, a last page may only repeat the cursor that it was asked for. */
  mayBeEcho?: boolean;
  /** For a page number or an offset: how far apart the pages after it are likely to be. */
  stride?: number;
  /**
   * The page may turn out to be the one before it again, and that would be no fault. It would show that the server
   * counts pages from 1 (`skip` it), or that the page before was the last (`end` there).
   */
  ifRepeated?: 'skip' | 'end';
  /** It is page 1, and nothing suggests that the page before it was page 0. */
  isStartGuessed?: boolean;
  /** The result's count of pages says that there is no such page, wherever the numbers start. */
  isPastLast?: boolean;
}

/** All that is known of one page. */
export interface PageFacts {
  paging: Paging;
  args: Outline;
  found: FoundRows;
  marks: PageMarks;
  /** The name under which earlier pages gave their cursor. */
  cursorName: string | undefined;
  /** How many pages in a row have been empty, this one included. */
  emptyPages: number;
}

export const incomplete = (detail: string) => new GatewayError('incomplete', detail, { outcome: 'ran' });

const HOW_TO_SET = 'Set "paging" on the tool to say how it pages, or to false to take one result as the whole.';
/** Where a schema does not state its default limit, it is nearly always one of these. */
const COMMON_LIMITS = [10, 20, 25, 30, 50, 100, 200, 250, 500, 1000];

/** The limit that the caller chose. One that was only filled in from the schema's default is not chosen. */
function chosenLimit({ paging: { limit }, args }: PageFacts): number | undefined {
  const value = limit && valueIn(args, limit)?.number;
  return limit?.isRequired && value === limit.usual ? undefined : value;
}

/** Whether the page has as many rows as the limit allows. It is undefined where the limit is not known. */
export function isFull(page: PageFacts): boolean | undefined {
  const limit = chosenLimit(page) ?? page.paging.limit?.usual;
  return limit ? page.found.texts.length >= limit : undefined;
}

type Way = 'cursor' | Counter['unit'];

/** The way of paging that a name belongs to. A name such as `next` could belong to any. */
function wayOf(name: string, value: Outline): Way | 'any' {
  const plain = plainName(name);
  if (value.isFilled && value.number === undefined) return 'cursor';
  if (/^(next)?page(number)?$/.test(plain)) return 'page';
  if (/^(next)?(page)?(offset|skip|start(at|index)?)$/.test(plain)) return 'row';
  return /^(next(page)?)?(link|url|uri|href)?$/.test(plain) ? 'any' : 'cursor';
}

/** Returns the value that a mark offers for an argument. A link offers it in its query, and is never fetched. */
function offerOf({ name, value }: NextMark, argument: Argument, way: Way): Outline | undefined {
  const own = plainName(nameOf(argument));
  const query = /^(?:https?:\/\/[^?]*|\/[^?]*|)\?([^#]*)/.exec(value.string ?? '')?.[1];
  if (query === undefined || /(link|url)$/.test(own)) {
    const fits = [way, 'any'].includes(wayOf(name, value)) || (way === 'cursor' && plainName(name).endsWith(own));
    return fits && value.isFilled && value.type !== 'boolean' ? value : undefined;
  }
  const pairs = [...new URLSearchParams(query)].map(([key, text]) => [key, new Outline(JSON.stringify(text))] as const);
  const isOfWay = (key: string, text: Outline) =>
    way === 'cursor' ? /cursor|token|after$/i.test(key) : wayOf(key, text) === way;
  return (pairs.find(([key]) => plainName(key) === own) ?? pairs.find(([key, text]) => isOfWay(key, text)))?.[1];
}

function byCursor({ paging, marks, found, cursorName }: PageFacts, cursor: Argument): Next | undefined {
  const { path } = cursor;
  const hasSure = marks.next.some(({ isSure }) => isSure);
  // Beside a sure mark, a doubtful one is the request's own cursor. So it is where earlier pages used another name.
  const usable = marks.next.filter(({ name, isSure }) => isSure || (!hasSure && (cursorName ?? name) === name));
  for (const mark of usable) {
    const offer = offerOf(mark, cursor, 'cursor');
    const isForCounter = paging.counter && wayOf(mark.name, mark.value) !== 'cursor';
    // A cursor that is back at its default, as that of a Redis scan is at "0", would lead to the first page.
    const isAtStart = !mark.isSure && offer?.string !== undefined && offer.string === cursor.schema.default;
    if (offer && !isForCounter && !isAtStart)
      return { path, text: asArgument(offer, cursor), cursorName: mark.name, mayBeEcho: !mark.isSure && !marks.more };
  }
  // By a common convention, `starting_after` takes the id of the last row.
  const lastRow =
    plainName(nameOf(cursor)) === 'startingafter' && !hasSure && !cursorName ? found.texts.at(-1) : undefined;
  const lastId = lastRow === undefined ? undefined : new Outline(lastRow).at('/id');
  return lastId && { path, text: asArgument(lastId, cursor) };
}

/** With a `paging` setting, the schema's maximum is the last page. Without one, nobody has agreed to stop there. */
function countTo(value: number, { paging, marks }: PageFacts, counter: Counter, rest: Partial<Next>): Next | undefined {
  const { maximum } = counter.schema;
  if (typeof maximum !== 'number' || value <= maximum)
    return { path: counter.path, text: asArgument(new Outline(String(value)), counter), ...rest };
  if (paging.setting && !marks.more) return undefined;
  throw incomplete(
    `The tool takes no ${quote(nameOf(counter))} above ${maximum}, and the rows have not ended. Narrow the arguments, or ask for larger pages.`,
  );
}

function byCounter(page: PageFacts, counter: Counter): Next | undefined {
  const { paging, marks, found } = page;
  const { unit, start, step, isStartKnown } = counter;
  const count = found.texts.length;
  const given = valueIn(page.args, counter)?.number;
  const echoed = unit === 'page' && (marks.page === 0 || marks.page === 1) ? marks.page : undefined;
  // An offset that counts from 1, as SCIM's does, shows that by the value which the first result repeats.
  // Beside one row, `"offset": 1` may be the next offset instead.
  const mayEcho = unit === 'row' && (count !== 1 || /^start/i.test(nameOf(counter)));
  const isFromOne = mayEcho && found.envelopes.some(({ members }) => members.get(nameOf(counter))?.number === 1);
  const current = given ?? echoed ?? (isFromOne ? 1 : start);

  const sure = paging.setting?.step ? [] : marks.next.filter(({ isSure }) => isSure);
  const offered = sure.map((mark) => offerOf(mark, counter, unit)?.number).find((value) => value !== undefined);
  if (offered !== undefined) return countTo(offered, page, counter, { stride: offered - current });
  const saysMore = marks.more !== undefined || sure.some(({ value }) => value.isFilled);
  if (!saysMore && sure.some(({ name, value }) => wayOf(name, value) !== 'cursor')) return undefined;
  if (!saysMore && page.emptyPages > (paging.setting?.emptyPages ?? 0)) return undefined;

  const stride = step ?? count;
  if (stride === 0)
    throw incomplete(
      'A page is empty although there may be more rows, so the offset cannot move on. Set "step" under "paging" on the tool to the size of a page.',
    );
  if (!isStartKnown && !given && (echoed === undefined || given === 0))
    return countTo(1, page, counter, {
      stride,
      ifRepeated: 'skip',
      isStartGuessed: start === 1 && given === undefined,
    });
  // Some servers answer a page past the last with the last again. Some list an argument that they then ignore.
  const isLastByCount = marks.pageCount !== undefined && current - start + 1 >= marks.pageCount;
  const mayIgnoreIt = paging.cursor ? found.pointer !== '' && (marks.total ?? 0) <= count : found.pointer === undefined;
  const mayBeLast = !saysMore && (isLastByCount || (given === undefined && mayIgnoreIt));
  const isPastLast = mayBeLast && isLastByCount && (isStartKnown || current >= (marks.pageCount as number));
  return countTo(current + stride, page, counter, { stride, ifRepeated: mayBeLast ? 'end' : undefined, isPastLast });
}

/** A doubtful mark is a cursor if it is neither a number nor a date, and does not repeat an argument. */
function offersMore({ isSure, value }: NextMark, args: Outline): boolean {
  if (isSure || !value.isFilled) return value.isFilled;
  return value.type === 'string' && !/^"(\d+"|\d{4}-\d\d-\d\d)/.test(value.text) && !args.text.includes(value.text);
}

/** Follows an argument that the schema does not show to be a cursor, where the result offers a value under its name. */
function byName({ paging, marks, args }: PageFacts): Next | undefined {
  for (const argument of paging.unproved ?? []) {
    const own = plainName(nameOf(argument));
    // By a common convention, `after` takes the `last_id` of a result that has more.
    const takesLastId = /^after(id)?$/.test(own) && marks.more?.isSo;
    const mark = marks.next.find((one) =>
      takesLastId && plainName(one.name) === 'lastid'
        ? true
        : offersMore(one, args) && plainName(one.name).endsWith(own),
    );
    const offer = mark && offerOf(mark, argument, 'cursor');
    if (offer) return { path: argument.path, text: asArgument(offer, argument), cursorName: mark.name };
  }
  return undefined;
}

function requireNoSignOfMore({ marks: { more, next }, args, cursorName }: PageFacts, remedy: string): void {
  // Once a name has been seen to lead on, a doubtful mark under another name is not the cursor.
  const isKnown = cursorName !== undefined || next.some(({ isSure }) => isSure);
  const mark = next.find((one) => (one.isSure || !isKnown) && offersMore(one, args));
  const said = more?.said ?? (mark && `"${mark.name}": ${clip(mark.value.text, 100)}`);
  if (said)
    throw incomplete(
      `The result says that there are more rows (${said}), and offers no way to them that the gateway can follow. ${remedy}`,
    );
}

/** Throws unless the one result of a tool that is not paged can be taken for all of its rows. */
function requireWhole(page: PageFacts): void {
  const { limit, obstacle } = page.paging;
  const { marks } = page;
  const count = page.found.texts.length;
  const larger =
    limit &&
    `Pass a larger ${quote(nameOf(limit))}, or set "paging": false on the tool to take one result as the whole.`;
  const remedy = obstacle ?? larger ?? HOW_TO_SET;
  requireNoSignOfMore(page, remedy);
  if (count === 0) return;
  if (obstacle && marks.next.length === 0)
    throw incomplete(`The tool may have further pages, which the gateway does not ask for. ${obstacle}`);
  const isChosen = chosenLimit(page) !== undefined;
  // A caller who chose a limit, and got that many rows, has what it asked for.
  if (isChosen && isFull(page)) {
    if (!limit?.isPageSize) return;
    throw incomplete(`The result fills one page of ${count} rows, and offers no way to the next. ${remedy}`);
  }
  if ((marks.total ?? 0) > count)
    throw incomplete(`The result has ${count} of ${marks.total} rows, and offers no way to the rest. ${remedy}`);
  if ((marks.pageCount ?? 0) > Math.max(marks.page ?? 1, 1))
    throw incomplete(`The result is one of ${marks.pageCount} pages, and offers no way to the others. ${remedy}`);
  // A total that equals the number of rows proves nothing, because many tools count only the rows that they give.
  if (!limit || isChosen) return;
  if (limit.usual ? count === limit.usual : COMMON_LIMITS.includes(count))
    throw incomplete(
      `The result has ${count} rows, which ${limit.usual ? 'is' : 'may be'} the tool's default limit. ${remedy}`,
    );
}

/** Returns undefined at the end of the rows. */
export function whatFollows(page: PageFacts): Next | undefined {
  const { paging, marks, found, args } = page;
  const { cursor, counter } = paging;
  if (paging.isOff) return undefined;
  if (marks.partial)
    throw incomplete(
      `The result says that the search did not finish (${marks.partial}). Narrow the arguments, or try again.`,
    );
  if (marks.more?.isSo === false) return undefined;
  const next = cursor ? byCursor(page, cursor) : byName(page);
  if (next) return next;
  // A tool with both ways keeps to its cursor once it has given one.
  if (counter && !(cursor && valueIn(args, cursor)?.isFilled)) return byCounter(page, counter);
  if (!cursor && page.cursorName === undefined) return void requireWhole(page);
  requireNoSignOfMore(page, HOW_TO_SET);
  if (!cursor || marks.next.length > 0 || page.cursorName !== undefined || valueIn(args, cursor)?.isFilled)
    return undefined;
  // No cursor has been seen at all, so the tool may give it in a way that the gateway does not know.
  const count = found.texts.length;
  if (count > 0 && (marks.total ?? 0) > count)
    throw incomplete(`The result has ${count} of ${marks.total} rows, and no cursor. ${HOW_TO_SET}`);
  if (count === 1 && leadsOn(found.texts[0] as string))
    throw incomplete(
      'The only row holds a cursor, so the tool may page a list inside it. Set "rows" on the tool to the pointer of that list.',
    );
  const unknown = found.envelopes
    .flatMap(({ members }) => [...members])
    .find(
      ([name, value]) =>
        /next|cursor|token|continu/i.test(name) &&
        !/sync|prev|start|before/i.test(name) &&
        value.type === 'string' &&
        value.isFilled,
    );
  if (unknown)
    throw incomplete(
      `The result has no cursor that the gateway knows, but ${quote(unknown[0])} may be one. ${HOW_TO_SET}`,
    );
  if (found.pointer === '' && (isFull(page) ?? COMMON_LIMITS.includes(count)))
    throw incomplete(
      `The tool takes ${quote(nameOf(cursor))}, but its result is a full page with no cursor. ${HOW_TO_SET}`,
    );
  return undefined;
}
