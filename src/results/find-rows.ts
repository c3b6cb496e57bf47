// Finds the list of rows in a result's data. An object is either an envelope around a list, or a record, which is one
// row even if it holds lists. Where the data could be either, or holds several lists that could be the rows, the answer
// is an error that names the candidates. Taking a customer's orders for the customers would be worse than failing.

import { GatewayError } from '../base/errors.js';
import { clip, quote } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import { objectText, pointerToken } from '../json/json.js';
import { Outline } from '../json/outline.js';
import type { Data } from './data.js';
import { isOnlyAMessage } from './error-rules.js';
import { withInnerJson } from './inner-json.js';
import {
  isBookkeeping,
  isCurrentPage,
  isPagingMember,
  isTotal,
  mayBeNext,
  namesAList,
  namesLike,
  provesEnvelope,
  wordsOf,
} from './names.js';
import { csvRows } from './tables.js';

export interface FoundRows {
  /** The JSON text of each row. */
  texts: readonly string[];
  /** Where the list is in the data. It is undefined if the data is one record, or an envelope that omits an empty list. */
  pointer: string | undefined;
  list?: Outline;
  /** The objects around the list, outermost first. A record is not one. */
  envelopes: Outline[];
}

/** Names that mean "the rows" in any API. */
const isRowsName = namesLike(
  'results? | rows | records | hits | documents | docs | nodes | edges | matches | objects | resources',
);
/** Names that often do, but that a record may have as well. */
const isListName = namesLike('items | data | values? | entries | list | elements | contents? | response | payload');
const isColumnsName = namesLike('columns | cols | column(names|headers) | fields | headers | meta');
const isOwnId = namesLike('id | uuid | guid');
const isLabel = namesLike('key | name | fullname | title | email | number | sku | slug | login | username');
const isIdOfSomething = (name: string) =>
  /(_id|Id|ID|_no|_number|Number)$/.test(name) && !isBookkeeping(name) && !isCurrentPage(name);
/** A record with an id may have such a member, as a printer has a page size. Without an id, only an envelope does. */
const describesPage = namesLike('pagesize | (results|items|hits|rows)?perpage | maxresults | total(count|results)');
const isRowCount = namesLike('(key|result|item|record)s?count');
const MAX_DEPTH = 4;

export const invalidResult = (detail: string) => new GatewayError('invalid-result', detail, { outcome: 'ran' });

interface Candidate {
  pointer: string;
  /** Whether its name says that it holds the rows. */
  isNamed: boolean;
  /** Whether it has paging members beside it that only an envelope has. */
  isInEnvelope: boolean;
  /** Whether the object that holds it might be a record instead. */
  isDoubtful: boolean;
}

/** Whether a tool's name speaks of this member, as `list_merge_requests` does of `mergeRequests`. */
function isNamedByTool(name: string, toolName: string): boolean {
  const word = wordsOf(name).at(-1) ?? '';
  const words = wordsOf(toolName);
  return words.includes(word) || (namesAList(toolName) && words.some((one) => `${one}s` === word));
}

const holdsScalars = (list: Outline) => /^\[\s*[^\s[\]{]/.test(list.text);

const holdsObjects = (list: Outline) => /^\[\s*\{/.test(list.text);

/** Whether an object holds no list, and tells of further pages at some depth. */
const isAboutPaging = ({ members }: Outline, depth = 1): boolean =>
  [...members.values()].every(({ type }) => type !== 'array') &&
  [...members].some(([name, value]) => provesEnvelope(name) || (depth < 2 && isAboutPaging(value, depth + 1)));

/**
 * An id or a label makes an object a record. But an envelope may have one too, such as the id of its query. So where a tool
 * gives many things, a list that is named as the rows or counted as them leaves the matter open.
 */
function rivalsOfRecord({ members }: Outline, pointer: string, toolName: string): Candidate[] {
  if (!namesAList(toolName)) return [];
  const count = members.get('count')?.number;
  const mayBeRows = ([name, list]: [string, Outline]) =>
    list.type === 'array' &&
    !holdsScalars(list) &&
    (isRowsName(name) || isNamedByTool(name, toolName) || list.itemTexts.length === count);
  return [...members].filter(mayBeRows).map(([name]) => ({
    pointer: `${pointer}/${pointerToken(name)}`,
    isNamed: true,
    isInEnvelope: false,
    isDoubtful: true,
  }));
}

function candidatesIn(object: Outline, pointer: string, toolName: string, depth: number): Candidate[] {
  if (depth > MAX_DEPTH) return [];
  const names = [...object.members.keys()];
  const isProven = names.some(provesEnvelope);
  if (names.some(isOwnId) && !isProven) return rivalsOfRecord(object, pointer, toolName);
  const isEnvelope =
    isProven || names.some(describesPage) || [...object.members.values()].some((one) => isAboutPaging(one));
  const others = [...object.members].filter(
    ([name, value]) => !isBookkeeping(name) && !(value.type === 'array' && !holdsScalars(value)),
  );
  const isLabelled = !isProven && names.some((name) => isLabel(name) || isIdOfSomething(name));
  const isBesidePaging = names.some((name) => isPagingMember(name) || mayBeNext(name) || isCurrentPage(name));
  const found = [...object.members].flatMap(([name, value]): Candidate[] => {
    const here = `${pointer}/${pointerToken(name)}`;
    const isSurelyNamed = isRowsName(name) || isNamedByTool(name, toolName);
    const isNamed = isSurelyNamed || isListName(name);
    const isAlone = others.every(([other]) => other === name);
    // A list under a bookkeeping name, such as `messages`, is the rows only if nothing else is.
    const mayHoldRows = /^(messages|page)$/.test(name) || (value.type === 'array' && /^(fields|columns)$/.test(name));
    if (isBookkeeping(name) && !isSurelyNamed && !mayHoldRows) return [];
    if (isLabelled && !isEnvelope && !isSurelyNamed && !(isNamed && namesAList(toolName))) return [];
    if (value.type === 'object') {
      const inner = candidatesIn(value, here, toolName, depth + 1);
      return isNamed || isAlone || (isEnvelope && !isLabelled)
        ? inner
        : inner.filter((one) => one.isNamed || one.isInEnvelope).map((one) => ({ ...one, isDoubtful: true }));
    }
    // Go writes an empty list as null.
    const isEmptyList = value.type === 'null' && (isSurelyNamed || isEnvelope || (isNamed && isAlone));
    if (value.type !== 'array' && !isEmptyList) return [];
    if (holdsScalars(value) && !isNamed && !isEnvelope && !(isAlone && object.members.size <= 3)) return [];
    const isSure = isSurelyNamed || (!isLabelled && (isEnvelope || isNamed || isAlone || isBesidePaging));
    return [{ pointer: here, isNamed, isInEnvelope: isEnvelope, isDoubtful: !isSure }];
  });
  if (isLabelled && found.length === 0) return rivalsOfRecord(object, pointer, toolName);
  const listOf = (one: Candidate) => object.at(one.pointer.slice(pointer.length)) as Outline;
  const preferences = [
    // A null is passed over for a list, unless only the null has the name of the rows.
    (one: Candidate) => listOf(one).type === 'array' || (one.isNamed && !found.some(isNamedList)),
    (one: Candidate) => one.isNamed,
    (one: Candidate) => !isBookkeeping(one.pointer.split('/').at(-1) as string),
    (one: Candidate) => !holdsScalars(listOf(one)),
    // The `edges` of a GraphQL connection repeat its `nodes`. Those of a graph do not.
    (one: Candidate) => names.includes('pageInfo') && one.pointer === `${pointer}/nodes`,
  ];
  const isNamedList = (one: Candidate) => one.isNamed && listOf(one).type === 'array';
  const left = preferences.reduce((some, prefers) => (some.some(prefers) ? some.filter(prefers) : some), found);
  // Whether such a null means "no rows" or the other list holds them cannot be told.
  const rivals = found.filter((one) => listOf(one).isFilled && !holdsScalars(listOf(one)));
  return left.every((one) => listOf(one).type === 'null') ? [...left, ...rivals] : left;
}

function unclear(pointers: string[]): GatewayError {
  const named = pointers.slice(0, 10).map(quote).join(', ');
  const detail = `It is not clear which list holds the rows. The candidates are ${named}. Set "rows" on the tool to one of them; "" stands for the whole of the data.`;
  return new GatewayError('invalid-result', detail, {
    outcome: 'ran',
    members: { candidates: JSON.stringify(pointers.slice(0, 100)) },
  });
}

/** Makes objects of rows that are arrays, where the envelope names their columns. */
function withColumnNames(texts: readonly string[], envelope: Outline | undefined): readonly string[] {
  if (!texts[0]?.startsWith('[')) return texts;
  const [, columns] =
    [...(envelope?.members ?? [])].find(([name, { type }]) => isColumnsName(name) && type === 'array') ?? [];
  if (!columns) return texts;
  const names = columns.itemTexts
    .map((text) => new Outline(text))
    .map((column) => (column.at('/name') ?? column).string);
  if (names.includes(undefined)) return texts;
  if (new Set(names).size < names.length)
    throw invalidResult('Two columns of the result have the same name. Give each a name of its own.');
  return texts.map((text) => {
    const cells = new Outline(text).itemTexts;
    if (cells.length !== names.length)
      throw invalidResult(`A row has ${cells.length} values, but the result names ${names.length} columns.`);
    return objectText(cells.map((cell, index) => [names[index] as string, cell]));
  });
}

function rowsAt(json: Outline, pointer: string): FoundRows | undefined {
  const list = json.at(pointer);
  if (list?.type !== 'array' && list?.type !== 'null') return undefined;
  const steps = pointer.split('/');
  const outer = steps.slice(1).map((_, index) => json.at(steps.slice(0, index + 1).join('/')) as Outline);
  const envelopes = outer.filter(({ type }) => type === 'object');
  return { texts: withColumnNames(list.itemTexts, envelopes.at(-1)), pointer, list, envelopes };
}

/** The name under which an object has its rows, if it has nothing else but bookkeeping. */
function nameOfSet(text: string): string | undefined {
  const { members } = new Outline(text);
  const names = [...members.keys()];
  const [name, ...others] = names.filter((one) => !isBookkeeping(one));
  if (name === undefined || others.length > 0 || members.get(name)?.type !== 'array') return undefined;
  return isRowsName(name) || names.some(provesEnvelope) ? name : undefined;
}

/** A list of result sets, such as one for each SQL statement, is not the rows: each set holds those. */
function intoResultSets(json: Outline, pointer: string): string {
  const { itemTexts } = json.at(pointer) as Outline;
  if (!itemTexts[0]?.includes('[') || !itemTexts.every(nameOfSet)) return pointer;
  const pointers = itemTexts.map((text, index) => `${pointer}/${index}/${pointerToken(nameOfSet(text) as string)}`);
  const filled = pointers.filter((one) => json.at(one)?.isFilled);
  if (filled.length > 1) throw unclear(filled);
  return filled[0] ?? (pointers[0] as string);
}

/** The lists in a list that may hold the rows: blocks that are lists, or one in a pair such as `[rows, total]`. */
function listsIn({ itemTexts }: Outline, areBlocks: boolean): string[] {
  const isPair = itemTexts.length === 2 && itemTexts.filter((text) => text.startsWith('[')).length === 1;
  if (!areBlocks && !isPair) return [];
  return itemTexts.flatMap((text, index) => (text.startsWith('[') ? `/${index}` : []));
}

/** Some APIs leave an empty list out of its envelope. `{"count": 0}` alone may be a row that a query has selected. */
function isEmptyEnvelope({ type, members }: Outline, isPaged: boolean): boolean {
  const names = [...members.keys()];
  const isAbsent = (name: string) => isPaged && members.get(name)?.type === 'null';
  const countsNone = ([name, { text }]: [string, Outline]) => text === '0' && (isTotal(name) || isRowCount(name));
  if (names.some(provesEnvelope) && [...members].some(countsNone) && ![...members.values()].some(holdsObjects))
    return true;
  if (type !== 'object' || !names.every((name) => isBookkeeping(name) || isAbsent(name))) return false;
  if (names.length === 0 || names.some(provesEnvelope)) return true;
  if (isPaged && [...members.values()].every(({ isFilled }) => !isFilled)) return true;
  return (
    isPaged &&
    names.some(isPagingMember) &&
    [...members].every(([name, value]) => !isTotal(name) || value.type === 'number')
  );
}

const ROW_WORD = /^(results?|rows?|records?|items?|documents?|match(es)?|entries|hits|data)$/;

const FAILURE_WORD =
  /^([1-9]\d*|errors?|fail[a-z]*|cannot|could|unable|denied|permission|access|timed|timeout|exceeded|quota|throttled|unavailable|unauthorized|forbidden|invalid|expired|retry)$/;

/** Whether prose is blank, or says no more than "No issues found" or "Total results: 0". */
function saysNoRows(prose: string, toolName: string): boolean {
  if (prose.length > 200) return false;
  if (prose.trim() === '') return true;
  const unquoted = prose.replace(/"[^"]*"|'[^']*'/g, '').toLowerCase();
  const words = unquoted.match(/[a-z]+|\d+/g) ?? [];
  // Words in another script may tell of a failure too.
  if (/(?!\p{Script=Latin})\p{L}/u.test(unquoted) || words.some((word) => FAILURE_WORD.test(word))) return false;
  if (/\bno such\b|\bnot (found|exist|auth|logged|connected|configured)/.test(unquoted)) return false;
  const isRowWord = (word = '') => ROW_WORD.test(word) || (word.endsWith('s') && isNamedByTool(word, toolName));
  return words.some((word, at) => {
    if (word === '0' && isRowWord(words[at - 1])) return true;
    return /^(no|0)$/.test(word) && words.slice(at + 1, at + 4).some((next) => isRowWord(next));
  });
}

const brokenData = (text: string) =>
  invalidResult(`The result holds data that is cut short or malformed: ${quote(text)}.`);

/** Throws for data that no setting has made readable. */
export function requireReadable({ kind, json, prose }: Data, hasPointer: boolean, setting: string): void {
  if (kind === 'broken') throw brokenData(prose.join(' '));
  if (kind === 'several' && !hasPointer) {
    const count = json.itemTexts.length;
    throw invalidResult(
      `The text holds ${count} JSON values. Set ${setting} on the tool to "/0" for the first, "/1" for the second, and so on.`,
    );
  }
}

const NO_ROWS: FoundRows = { texts: [], pointer: undefined, envelopes: [] };
const oneRow = (json: Outline): FoundRows => ({ ...NO_ROWS, texts: [json.text] });

/** Whether a row holds, at any depth, a flag or a cursor for further pages. */
export const leadsOn = (row: string): boolean =>
  /"has_?(?:more|next_?page)"\s*:\s*true|"(?:cursor|next_?(?:cursor|(?:page_?)?token))"\s*:\s*"[^"]/i.test(row);

/** Whether an object is several records under their keys, or a list of equal length for each field, or wraps such a thing. */
function isTable({ members }: Outline, depth = 1): boolean {
  const values = [...members].filter(([name]) => !isBookkeeping(name)).map(([, value]) => value);
  if (values.length === 1) return depth < MAX_DEPTH && isTable(values[0] as Outline, depth + 1);
  const formOf = ({ members, itemTexts }: Outline) =>
    itemTexts.length > 1 ? itemTexts.length : [...members.keys()].join();
  const [form, ...otherForms] = new Set(values.map(formOf));
  return Boolean(form) && otherForms.length === 0;
}

/** Takes an object that holds no list for the only row, unless it is more likely something else. */
function loneRecord(json: Outline, tool: Tool, isPaged: boolean): FoundRows {
  const remedy = 'If it is a row, set "rows": "" on the tool.';
  if ((isPaged || namesAList(tool.name)) && isOnlyAMessage(json))
    throw invalidResult(`The result is a message and holds no rows: ${clip(json.text, 200)}. ${remedy}`);
  if (namesAList(tool.name) && isTable(json))
    throw invalidResult(
      `The result may be several rows, by key or by column, and holds no list of them: ${clip(json.text, 200)}. ${remedy}`,
    );
  if (isPaged && leadsOn(json.text))
    throw invalidResult(
      `The result is one record, and a list inside it has further pages. Set "rows" on the tool to the pointer of that list. ${remedy}`,
    );
  return oneRow(json);
}

/** Some tools give a list for each field, such as `ids` beside `documents`. One of those lists is not the rows. */
function isOneColumn({ texts, list, envelopes }: FoundRows): boolean {
  const ids = envelopes.at(-1)?.members.get('ids');
  return texts.length > 0 && !texts[0]?.startsWith('{') && ids !== list && ids?.itemTexts.length === texts.length;
}

/** What the earlier pages of a pull have shown of their rows. */
export interface EarlierRows {
  rowsAt?: string | undefined;
  /** Whether each row was a block of its own. */
  wereBlocks?: boolean | undefined;
}

export function findRows(data: Data, tool: Tool, isPaged: boolean, earlier: EarlierRows = {}): FoundRows {
  const { kind } = data;
  const configured = tool.settings.rows;
  requireReadable(data, configured !== undefined, '"rows"');
  const prose =
    kind === 'prose'
      ? data.prose.join(' ')
      : data.json.members.size === 1
        ? data.json.at('/message')?.string
        : undefined;
  if (prose !== undefined && (kind === 'prose' || prose !== '') && saysNoRows(prose, tool.name)) return NO_ROWS;
  // After pages of rows, a lone line of names is the header of an empty table.
  if (kind === 'prose' && earlier.rowsAt === '' && csvRows(`${prose}\n`)?.length === 0) return NO_ROWS;
  if (kind === 'prose' && configured !== '')
    throw invalidResult(
      `The result is text and holds no rows: ${quote(prose as string)}. If each text block is a row, set "rows": "" on the tool.`,
    );

  const json = configured === '' ? data.json : withInnerJson(data.json);
  if (!json) throw brokenData(data.json.text);
  const known = configured ?? earlier.rowsAt;
  const atKnown = known === undefined ? undefined : rowsAt(json, known);
  if (atKnown) return atKnown;
  if (json.text === '[]' || json.text === 'null') return NO_ROWS;
  if (configured === '') return oneRow(json);
  // The rows may stand under a name that is bookkeeping elsewhere, such as `messages`.
  const holdsRows = () =>
    candidatesIn(json, '', tool.name, 1).some(({ pointer }) => pointer !== '/columns' && json.at(pointer)?.isFilled);
  if (isEmptyEnvelope(json, isPaged || known !== undefined) && !holdsRows()) return { ...NO_ROWS, envelopes: [json] };
  // A tool that sends a block for each row sends no list when there is one row.
  if (earlier.wereBlocks && ![...json.members.keys()].some(provesEnvelope)) return loneRecord(json, tool, isPaged);
  if (known) {
    const why = configured ? 'which "rows" names' : 'where the first page had its rows';
    throw invalidResult(`The result has no list at ${quote(known)}, ${why}. It is ${clip(json.text, 200)}`);
  }

  if (json.type === 'array') {
    const lists = listsIn(json, kind === 'blocks');
    if (lists.length > 0) throw unclear([...lists, '']);
    return rowsAt(json, intoResultSets(json, '')) as FoundRows;
  }
  const candidates = candidatesIn(json, '', tool.name, 1);
  const [only] = candidates;
  // Some tools give a bare list at first, and an envelope once they are asked for a page.
  if (!only && known === '')
    throw invalidResult(`The first page was a list, but a later one holds none. It is ${clip(json.text, 200)}`);
  if (!only) return loneRecord(json, tool, isPaged);
  if (candidates.length > 1 || only.isDoubtful) throw unclear([...candidates.map(({ pointer }) => pointer), '']);
  const found = rowsAt(json, intoResultSets(json, only.pointer)) as FoundRows;
  if (isOneColumn(found)) throw unclear([only.pointer, '']);
  return found;
}
