// Finds the list of rows in a result's data. An object is either an envelope around a list, or a record, which is one
// row even if it holds lists. Where the data could be either, or holds several lists that could be the rows, the answer
// is an error that names the candidates. Taking a customer's orders for the customers would be worse than failing.
import { GatewayError } from '../base/errors.js';
import { clip, quote } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import { objectText, pointerToken } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { candidatesIn, isKeyedByData, isRowsName } from './candidates.js';
import type { Data } from './data.js';
import { isOnlyAMessage } from './error-rules.js';
import { withInnerJson } from './inner-json.js';
import {
  isBookkeeping,
  isPagingMember,
  isRemark,
  isTruncationFlag,
  namesAList,
  namesLike,
  provesEnvelope,
} from './names.js';
import { isEmptyEnvelope, saysNoRows, soleSentence } from './no-rows.js';
import { csvRows } from './tables.js';

export interface FoundRows {
  /** The JSON text of each row. */
  texts: readonly string[];
  /** Where the list is in the data. It is undefined if the data is one record, or an envelope that omits an empty list. */
  pointer: string | undefined;
  list?: Outline;
  /** The objects around the list, outermost first. A record is not one. */
  envelopes: Outline[];
  /** Items of the list that are no rows, and say how it is paged or was cut short. */
  notes?: Outline[];
}

const isColumnsName = namesLike('columns | cols | column(names|headers) | fields | headers | meta');
const MAX_DEPTH = 4;
const MAX_NOTE_LENGTH = 1000;

export const invalidResult = (detail: string) => new GatewayError('invalid-result', detail, { outcome: 'ran' });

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
  // A record may have a list such as `matches` beside its `url` or `type`, which are bookkeeping only in an envelope.
  const isBare = names.every((one) => one === name || isPagingMember(one) || /^(success|ok|status)$/.test(one));
  return name === 'rows' || names.some(provesEnvelope) || (isRowsName(name) && isBare) ? name : undefined;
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
function isTable(object: Outline, depth = 1): boolean {
  if (isKeyedByData(object)) return true;
  const values = [...object.members].filter(([name]) => !isBookkeeping(name)).map(([, value]) => value);
  if (values.length === 1) return depth < MAX_DEPTH && isTable(values[0] as Outline, depth + 1);
  const formOf = ({ members, itemTexts }: Outline) =>
    itemTexts.length > 1 ? itemTexts.length : [...members.keys()].join();
  const [form, ...otherForms] = new Set(values.map(formOf));
  return Boolean(form) && otherForms.length === 0;
}

const IF_IT_IS_A_ROW = 'If it is a row, set "rows": "" on the tool.';

const mayBeTable = ({ text }: Outline) =>
  invalidResult(
    `The result may be several rows, by key or by column, and holds no list of them: ${clip(text, 200)}. ${IF_IT_IS_A_ROW}`,
  );

/** Takes an object that holds no list for the only row, unless it is more likely something else. */
function loneRecord(json: Outline, tool: Tool, isPaged: boolean): FoundRows {
  if ((isPaged || namesAList(tool.name)) && (isOnlyAMessage(json) || soleSentence(json)?.includes(' ')))
    throw invalidResult(`The result is a message and holds no rows: ${clip(json.text, 200)}. ${IF_IT_IS_A_ROW}`);
  if (namesAList(tool.name) && isTable(json)) throw mayBeTable(json);
  if (isPaged && leadsOn(json.text))
    throw invalidResult(
      `The result is one record, and a list inside it has further pages. Set "rows" on the tool to the pointer of that list. ${IF_IT_IS_A_ROW}`,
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

function findList(data: Data, tool: Tool, isPaged: boolean, earlier: EarlierRows): FoundRows {
  const { kind } = data;
  const configured = tool.settings.rows;
  requireReadable(data, configured !== undefined, '"rows"');
  const prose = kind === 'prose' ? data.prose.join(' ') : configured === '' ? undefined : soleSentence(data.json);
  // Go writes an empty list as null.
  if (kind === 'prose' && /^(null)?$/.test(prose?.trim() ?? '')) return NO_ROWS;
  if (prose !== undefined && saysNoRows(prose, tool.name)) return { ...NO_ROWS, envelopes: [data.json] };
  // After pages of rows, a lone line of names is the header of an empty table.
  if (kind === 'prose' && earlier.rowsAt === '' && csvRows(`${prose}\n`)?.length === 0) return NO_ROWS;
  if (kind === 'prose' && configured !== '')
    throw invalidResult(
      `The result is text and holds no rows: ${quote(prose as string)}. If each text block is a row, set "rows": "" on the tool.`,
    );

  if (configured === undefined && isKeyedByData(data.json)) throw mayBeTable(data.json);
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

/** Whether an item beside a record is a sentence, or has only bookkeeping that the record lacks. */
function isNoRow(text = '', neighbour = ''): boolean {
  if (text.length > MAX_NOTE_LENGTH || !neighbour.startsWith('{')) return false;
  const { type, members } = new Outline(text);
  if (type === 'string') return text.includes(' ');
  const names = [...members.keys()];
  const isForeign = (name: string) => (isBookkeeping(name) || isRemark(name)) && !neighbour.includes(`"${name}"`);
  return names.length > 0 && names.every(isForeign);
}

/** Some tools put a note at either end of the list itself. Only one about further rows can be told from an odd row. */
function withoutNotes(found: FoundRows): FoundRows {
  const { texts, pointer, notes = [] } = found;
  const isAtEnd = isNoRow(texts.at(-1), texts.at(-2) ?? '{}');
  if (pointer === undefined || (!isAtEnd && !isNoRow(texts[0], texts[1]))) return found;
  const note = new Outline(texts.at(isAtEnd ? -1 : 0) as string);
  const names = [...note.members.keys()];
  // With no neighbour to tell it from, an item is a row unless it speaks of nothing but further rows.
  if (texts.length === 1 && !names.every((name) => isPagingMember(name) || isRemark(name))) return found;
  if (
    names.some(
      (name) =>
        provesEnvelope(name) || (isTruncationFlag(name) && (texts.length > 1 || note.members.get(name)?.isFilled)),
    )
  ) {
    const rest = { ...found, texts: isAtEnd ? texts.slice(0, -1) : texts.slice(1), notes: [...notes, note] };
    return notes.length === 0 ? withoutNotes(rest) : rest;
  }
  if (texts.length === 1) return found;
  throw invalidResult(
    `The list holds an item that may be a note and no row: ${clip(note.text, 200)}. If it is a row, set "rows": ${quote(pointer)} on the tool.`,
  );
}

export function findRows(data: Data, tool: Tool, isPaged: boolean, earlier: EarlierRows = {}): FoundRows {
  const found = findList(data, tool, isPaged, earlier);
  return tool.settings.rows === undefined ? withoutNotes(found) : found;
}
