// Works out from a tool's `inputSchema`, or from its `paging` setting, which argument asks for a further page. Many
// arguments only look like paging, such as `after` as a date or `offset` in lines. Paging by one of those would give
// wrong rows, so an argument counts only if its name, its type and its description all fit.
import { memoised } from '../base/lazy.js';
import type { Tool } from '../catalog/tool.js';
import type { PagingSettings } from '../config/schema.js';
import { isObject, type JsonObject, pointerPath, pointerTo } from '../json/json.js';
import type { Outline } from '../json/outline.js';
import { branchesOf } from '../schema/bundle.js';
import { namesAList, namesLike, plainName, wordsOf } from './names.js';

export interface Argument {
  /** The names that lead to it in the arguments. There are several where it is inside an object, such as `params`. */
  path: string[];
  /** The JSON types that it takes. A schema that names none takes all. */
  types: Set<string>;
  isRequired: boolean;
  description: string;
  /** Its schema, with the branches merged. */
  schema: JsonObject;
}

export interface Counter extends Argument {
  /** What it counts. */
  unit: 'page' | 'row';
  start: number;
  /** False where nothing says whether pages are counted from 0 or from 1. */
  isStartKnown: boolean;
  /** How far each page moves it. An offset without one moves by the number of rows. */
  step: number | undefined;
}

export interface Paging {
  cursor?: Argument;
  counter?: Counter;
  /** Arguments such as a bare `after`, which are cursors only if a result offers a value under their name. */
  unproved?: Argument[];
  /** The argument for the most rows in one result, and its default. */
  limit?: Argument & { usual: number | undefined; isPageSize: boolean };
  /** The tool has a paging argument that the gateway will not follow. This says why, and what to set. */
  obstacle?: string;
  setting?: PagingSettings;
  /** The config says that one result is the whole, whatever it says of further rows. */
  isOff?: boolean;
}

const isCursorName = namesLike(`
  (start|next|page|after|pagination|nextpage)?cursor | (page|next|nextpage|pagination|continuation|continue|skip|starting|resume)token |
  continuation | (starting|page)after | pageinfo | searchafter | exclusivestart[a-z]+ | scrollid | next(page|records)?(link|url) | nextpage`);
/** These are cursors only if their description says so. */
const mayBeCursorName = namesLike(
  'after(id)? | page | offset | continue | marker | bookmark | next | token | from | start',
);
const isPageName = namesLike('(current)?page(number|num|no|index)? | pagina | seite');
const isOffsetName = namesLike('(page|row|result)?offset | skip | startat');
/** These are offsets only beside a limit. */
const mayBeOffsetName = namesLike('start(index|row)? | from | limitstart');
/** These give the size of one page. A caller who sets one has not asked for the rows to end there. */
const isPageSizeName = namesLike('pagesize | (results|items|hits|rows)?perpage | pagelen(gth)?');
const isCapName = namesLike(`
  (rows?|results?|items?|query|page)?limit | limitpagelength | topk | batchsize | (max|num|n)(results|items|rows|records|count) | top | first | take`);
const isLimitName = (name: string) => isPageSizeName(name) || isCapName(name);
const DESCRIBES_LIMIT = /^page size\b|\bnumber of [\w -]{1,30}? (?:per page|to (?:return|retrieve|fetch|list|show))\b/i;
/** These are limits only beside a paging argument, or if their description says so. */
const mayBeLimitName = namesLike('count | size | max | rows | num');
/** How the description of a page number opens, whatever the argument's name. */
const DESCRIBES_PAGE =
  /^(?:(?:the |current |[01]-based )*page (?:number|index)\b|which page of\b|(?:当前|分页)?页码|当前页|頁碼|ページ番号|페이지 번호|номер страницы|n[uú]m[eé]ro d[ae] p[aá]g|seiten(?:nummer|zahl))/i;
/** Later in a description, these words are more likely about something else. */
const SPEAKS_OF_PAGING =
  /^[^.]{0,100}?(?:\bpagination (?:cursor|token|key|offset|marker)|\bnext page\b|\b(?:number of|how many) [\w ]{1,30} to skip\b|分页|翻页)|\bfor pag(?:ination|ing)\b/i;
const PARTS_OF_TEXT = /\b(lines?|bytes?|char(acter)?s?|words?|pdf|slides?)\b/i;
const OTHER_UNITS =
  /\b(lines?|bytes?|char(acter)?s?|words?|tokens|pixels?|(milli)?seconds|minutes|hours|days|timestamp|epoch|utc|time ?zone)\b/i;

/** The names of the objects that may hold a paging argument: at the top, and inside one of those. */
const HOLDERS_BY_DEPTH = [/^(param|arg|input|request|option|body|pag|query|filter|data$)/i, /^pag/i];

function argumentsOf({ input }: Tool): Argument[] {
  const bundle = input?.bundle();
  if (!bundle) return [];
  const within = (outer: unknown, path: string[]): Argument[] =>
    branchesOf(outer, bundle).flatMap(({ properties, required }) =>
      Object.entries(isObject(properties) ? properties : {}).flatMap(([name, property]) => {
        const branches = branchesOf(property, bundle);
        const schema: JsonObject = Object.assign({}, ...branches.toReversed());
        const named = branches
          .flatMap(({ type }) => (type ?? []) as string[])
          .map((type) => (type === 'integer' ? 'number' : type));
        const argument = {
          path: [...path, name],
          types: new Set(named.length > 0 ? named : ['string', 'number', 'null']),
          isRequired: Array.isArray(required) && required.includes(name),
          description: typeof schema.description === 'string' ? schema.description : '',
          schema,
        };
        const mayHoldPaging = HOLDERS_BY_DEPTH[path.length]?.test(name);
        return [argument, ...(mayHoldPaging ? within(property, argument.path) : [])];
      }),
    );
  return within(bundle.root, []).sort((one, other) => one.path.length - other.path.length);
}

export const nameOf = ({ path }: Argument): string => path.at(-1) as string;

/** How the config and listings write an argument: by its name, or by its pointer if it is inside an object. */
const labelOf = ({ path }: Argument): string => (path.length > 1 ? pointerTo(path) : (path[0] as string));

/** The value that a call gives an argument. A null counts as none. */
export function valueIn(args: Outline, { path }: { path: string[] }): Outline | undefined {
  const value = args.at(pointerTo(path));
  return value?.type === 'null' ? undefined : value;
}

/** Writes a value as JSON of the type that the argument takes. */
export function asArgument({ type, text }: Outline, { types }: Argument): string {
  if (type === 'number') return types.has('number') ? text : JSON.stringify(text);
  return !types.has('string') && /^"(0|-?[1-9]\d*)"$/.test(text) ? text.slice(1, -1) : text;
}

function defaultOf({ schema, description }: Argument): number | undefined {
  const stated = /\bdefaults?(?: value| and maximum)?(?: is| to| of)?[:=]? ?`?(\d+)/i.exec(description)?.[1];
  const value = Number(schema.default ?? stated);
  return Number.isInteger(value) ? value : undefined;
}

const countsRows = ({ types, description }: Argument) => types.has('number') && !OTHER_UNITS.test(description);

/** Some servers declare every argument as a string. */
const isLimitInText = (one: Argument) =>
  (isPageSizeName(nameOf(one)) || nameOf(one) === 'limit') &&
  one.types.has('string') &&
  !OTHER_UNITS.test(one.description);

const isNoCursor = ({ schema, description }: Argument) =>
  Boolean(schema.enum) ||
  /^date/.test(String(schema.format)) ||
  /\b(date|time(stamp)?|page number)\b/i.test(description);

function isCursor(argument: Argument, all: Argument[]): boolean {
  const { types, description, schema } = argument;
  const name = nameOf(argument);
  if (schema.enum || /^date/.test(String(schema.format))) return false;
  if (isCursorName(name)) return !types.has('boolean') && !/\b(mouse|caret|editor)\b/i.test(description);
  if (!mayBeCursorName(name) || !types.has('string') || isNoCursor(argument)) return false;
  if (types.has('number') && (isPageName(name) || isOffsetName(name))) return false;
  const isRelay = name === 'after' && all.some((other) => nameOf(other) === 'first');
  return (
    isRelay || /\b(cursor|paginat\w+|(next|previous) (page|response|call|request)|continuation)\b/i.test(description)
  );
}

/** The number of the first page or row, if the schema tells. */
function statedStart(argument: Argument): number | undefined {
  const { schema, description } = argument;
  const stated =
    /\b(0|1|zero|one)[- ](?:based|indexed)|\b(?:from|start(?:s|ing)? (?:at|with)|first page is) (0|1|zero|one)\b/i.exec(
      description,
    );
  const word = (stated?.[1] ?? stated?.[2])?.toLowerCase();
  if (word) return word === '0' || word === 'zero' ? 0 : 1;
  const usual = defaultOf(argument);
  if (usual === 0 || usual === 1) return usual;
  return schema.minimum === 1 || schema.exclusiveMinimum === 0 ? 1 : undefined;
}

function asCounter(argument: Argument, unit: Counter['unit']): Counter {
  const stated = statedStart(argument);
  const start = stated ?? (unit === 'row' || argument.schema.minimum === 0 ? 0 : 1);
  // A server whose default page is 0 may only mean "unset" by it, and count from 1.
  const isStartKnown = unit === 'row' || stated === 1;
  return { ...argument, unit, start, isStartKnown, step: unit === 'page' ? 1 : undefined };
}

function findCounter(all: Argument[], toolName: string): Counter | undefined {
  const hasLimit = all.some((one) => (isLimitName(nameOf(one)) || mayBeLimitName(nameOf(one))) && countsRows(one));
  const hasPageSize = all.some((one) => isPageSizeName(nameOf(one)));
  const page = all.find((one) => {
    const saysNumber = /\bpage number\b/i.test(one.description);
    const isNumberInText = (hasLimit && saysNumber) || (hasPageSize && (saysNumber || one.description === ''));
    const isNumber = one.types.has('number') || (one.types.has('string') && isNumberInText);
    const fits = hasLimit || namesAList(toolName) || /^(the )?page\b|^$/i.test(one.description);
    const isNamed = isPageName(nameOf(one)) || isPageName(one.path.slice(-2).join(''));
    const isDescribed = DESCRIBES_PAGE.test(one.description) && (isNamed || hasLimit || namesAList(toolName));
    return (isDescribed || (isNamed && fits)) && isNumber && !/\b(pdf|slide)\b/i.test(one.description);
  });
  if (page) return asCounter(page, 'page');
  const offset = all.find(
    (one) =>
      (isOffsetName(nameOf(one)) ||
        (hasLimit &&
          mayBeOffsetName(nameOf(one)) &&
          !one.types.has('string') &&
          !/\b(time|date|block)\b/i.test(one.description))) &&
      countsRows(one),
  );
  return (
    offset &&
    asCounter(
      offset,
      /\b(number of pages|pages to skip|page (number|index))\b/i.test(offset.description) ? 'page' : 'row',
    )
  );
}

/** What a setting leaves out is detected as usual. */
function fromSetting({ argument: name, next, start, step }: PagingSettings, all: Argument[], usual: Paging): Paging {
  const hasNumbers = start !== undefined || step !== undefined;
  const path = name?.startsWith('/') ? pointerPath(name) : name === undefined ? undefined : [name];
  if (!path && !hasNumbers && next === undefined) return usual;
  const unlisted = path && {
    path,
    types: new Set(['string', 'number']),
    isRequired: false,
    description: '',
    schema: {},
  };
  const argument = path
    ? (all.find((one) => one.path.join('/') === path.join('/')) ?? unlisted)
    : hasNumbers
      ? (usual.counter ?? usual.cursor)
      : (usual.cursor ?? usual.counter);
  if (!argument) return {};
  const own = nameOf(argument);
  const isNumbered =
    hasNumbers ||
    (argument.types.has('number') && (isPageName(own) || isOffsetName(own))) ||
    !(argument.types.has('string') || isCursorName(own));
  if (next !== undefined || !isNumbered) return { cursor: argument };
  const counter = asCounter(
    argument,
    mayBeOffsetName(own) || /offset|skip|startat/.test(plainName(own)) ? 'row' : 'page',
  );
  return {
    counter: {
      ...counter,
      start: start ?? counter.start,
      isStartKnown: start !== undefined || counter.isStartKnown,
      step: step ?? counter.step,
    },
  };
}

/** An offset that stops this low most likely counts pages, whatever its name says. */
const LEAST_ROW_OFFSET_MAXIMUM = 50;

function obstacleTo({ cursor, counter }: Paging, tool: Tool): string | undefined {
  const argument = cursor ?? counter;
  if (!argument) return undefined;
  const name = JSON.stringify(labelOf(argument));
  if (Object.hasOwn(tool.settings.fixed, argument.path[0] as string)) return `Its argument ${name} is fixed.`;
  if (tool.settings.paging) return undefined;
  if (!tool.readOnly && !tool.hasReadingVerb)
    return `It may write, so it is called only once. If it only reads, set "readOnly": true or "paging": {"argument": ${name}} on it.`;
  const maximum = Number(counter?.schema.maximum ?? /\bmax(?:imum)?:? (\d+)/i.exec(counter?.description ?? '')?.[1]);
  if (!cursor && counter?.unit === 'row' && maximum < LEAST_ROW_OFFSET_MAXIMUM)
    return `Its argument ${name} stops at ${maximum}, so it may count pages and not rows. If so, set "paging": {"argument": ${name}, "step": 1} on it.`;
  return undefined;
}

/** Whether an argument that is neither a cursor nor a counter still seems to ask for a page. */
function seemsToPage(one: Argument, all: Argument[], toolName: string): boolean {
  const { types, description, schema } = one;
  const name = nameOf(one);
  if (types.has('boolean') || schema.enum || PARTS_OF_TEXT.test(description)) return false;
  if (isLimitName(name) || mayBeLimitName(name) || /limit|size|sort|order|max(?!_?id)|count/i.test(name)) return false;
  if (SPEAKS_OF_PAGING.test(description)) return true;
  const hasLimit = all.some(
    (other) => /limit$/i.test(nameOf(other)) && other.types.has('number') === types.has('number'),
  );
  if (isPageName(name)) return namesAList(toolName) && description === '';
  return /offset$/i.test(name) && hasLimit && !OTHER_UNITS.test(`${wordsOf(name).join(' ')} ${description}`);
}

function detect(tool: Tool): Paging {
  const setting = tool.settings.paging;
  if (setting === false) return { isOff: true };
  const all = argumentsOf(tool);
  const cursor = all.find((one) => isCursor(one, all));
  const others = all.filter((one) => one !== cursor);
  const usual = { cursor, counter: findCounter(others, tool.name) };
  const found = setting ? fromSetting(setting, all, usual) : usual;
  const way = found.cursor ?? found.counter;
  const isLimit = (one: Argument) =>
    isLimitName(nameOf(one)) ||
    (mayBeLimitName(nameOf(one)) && (way || /\b(results|to return)\b/i.test(one.description)));
  const sized =
    all.find((one) => isLimit(one) && countsRows(one)) ??
    all.find((one) => isLimitInText(one) || (countsRows(one) && DESCRIBES_LIMIT.test(one.description)));
  const limit = sized && { ...sized, usual: defaultOf(sized), isPageSize: isPageSizeName(nameOf(sized)) };
  const obstacle = obstacleTo(found, tool);
  if (obstacle) return { limit, obstacle };
  const mayBeCursor = (one: Argument) =>
    mayBeCursorName(nameOf(one)) && one.types.has('string') && !isNoCursor(one) && !obstacleTo({ cursor: one }, tool);
  if (way) return { ...found, limit, setting };
  const unknown = all.find((one) => one !== sized && seemsToPage(one, all, tool.name));
  return {
    limit,
    setting,
    unproved: all.filter(mayBeCursor),
    obstacle:
      unknown &&
      `Its argument ${JSON.stringify(labelOf(unknown))} seems to ask for a page. Set "paging" on the tool to say how, or to false.`,
  };
}

export const pagingOf = memoised(detect);

export interface PagingSummary {
  style: 'cursor' | 'page' | 'offset';
  /** The argument's name, or its pointer if it is inside an object. */
  argument: string;
  start?: number;
}

/** How a tool pages, for documents and listings. Where it has two ways, the one that is tried first comes first. */
export function describePaging(tool: Tool): PagingSummary[] {
  const { cursor, counter } = pagingOf(tool);

  const ways: PagingSummary[] = cursor ? [{ style: 'cursor', argument: labelOf(cursor) }] : [];
  if (counter)
    ways.push({ style: counter.unit === 'page' ? 'page' : 'offset', argument: labelOf(counter), start: counter.start });
  return ways;
}

export function isPaged(tool: Tool): boolean {
  const { cursor, counter } = pagingOf(tool);
  return cursor !== undefined || counter !== undefined;
}

/** Whether a result of the tool may lead to a next page. */
export const mayPage = (tool: Tool): boolean => isPaged(tool) || Boolean(pagingOf(tool).unproved?.length);
