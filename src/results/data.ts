// A result's data is what is left once the packaging for a model is off: a framework's wrapper, JSON in a string, prose
// around JSON, a block for each row, CSV or TOON. Packaging nests, so it comes off in a loop. The data stays text
// throughout, so that every digit is kept. What can be read in several ways is marked as such, and never guessed at.
import type { Tool } from '../catalog/tool.js';
import { isObject, Json, type JsonObject, objectText } from '../json/json.js';
import { LargeJson } from '../json/large.js';
import { Outline } from '../json/outline.js';
import { NO_DEPTH_LIMIT, opensContainer, scan } from '../json/scan.js';
import { blockBodies, blocksOf, isToolResult, writable } from './blocks.js';
import { embeddedJson, unfenced } from './embedded-json.js';
import { isBookkeeping, isNext, isPagingMember, provesEnvelope } from './names.js';
import { type CallResult, StoredRaw } from './result.js';
import { csvRows, looksLikeToon, toonText } from './tables.js';

export interface Data {
  json: Outline;
  /**
   * - `value`: the result held this one value.
   * - `blocks`: it held none, or one value in each of several blocks or lines, and `json` lists them.
   * - `several`: it held values with prose between them, and `json` lists them. Only a setting can choose one.
   * - `prose`: it held only text, and `json` is that text, or the list of its blocks.
   * - `broken`: as `prose`, but JSON or TOON starts in the text and breaks off.
   */
  kind: 'value' | 'blocks' | 'several' | 'prose' | 'broken';
  /** The sentences that stood around the data, or that are all there is. */
  prose: string[];
  /** Objects that stood beside the data and say how it is paged or was cut short. */
  notes: Outline[];
  /** Whether `json` is the result's body as it stands, with no other block beside it. */
  isBody?: boolean;
}

const MAX_NOTE_LENGTH = 10_000;
const NOTES_AT_EACH_END = 4;
const OPENS_TRUNCATION = /^\{\s*"truncation"/;
const OPENS_TEXT_BLOCKS = /^(?:\{\s*"content"\s*:\s*)?\[\s*\{\s*"type"\s*:\s*"text"\s*,\s*"text"/;
const isJson = (text: string) => scan(text, NO_DEPTH_LIMIT) >= 0;
const dataFrom = (json: Outline, kind: Data['kind'] = 'value', prose: string[] = []): Data => ({
  json,
  kind,
  prose,
  notes: [],
});

/** Whether an `outputSchema` shows its `result` member to be a framework's wrapper, and not the tool's own. */
export function isWrapperSchema(schema: unknown): boolean {
  if (!isObject(schema)) return false;
  const isLoneResult = isObject(schema.properties) && Object.keys(schema.properties).join() === 'result';
  return Boolean(schema['x-fastmcp-wrap-result']) || (isLoneResult && /Output$/.test(String(schema.title)));
}

/** The texts of a value that is itself MCP content, as when a tool returns a whole result and its framework wraps that again. */
function textsOfBlocks(json: Outline): string[] | undefined {
  if (!OPENS_TEXT_BLOCKS.test(json.text)) return undefined;
  const { members } = json;
  if ([...members].some(([name, value]) => name !== 'content' && value.isFilled)) return undefined;
  const texts = (members.get('content') ?? json).itemTexts.map((item) => {
    const block = new Outline(item);
    const isBlock = [...block.members.keys()].every((name) => /^(type|text|annotations|_?meta)$/.test(name));
    return isBlock ? block.members.get('text')?.string : undefined;
  });
  return texts.every((text) => text !== undefined) ? texts : undefined;
}

/** Takes off `{"result": "…"}`, JSON in a string, and text blocks. */
function fromValue(json: Outline, withTables: boolean): Data {
  const parts = textsOfBlocks(json)?.map((text) => fromText(text, withTables));
  // A bare list of words in this form may be rich text, which is data.
  const isRichText = parts?.every(({ kind }) => kind === 'prose') && json.item(0)?.members.size === 2;
  if (parts && !isRichText) return combine(parts, 'blocks');
  const mayBeWrapped = /^\{\s*"result"\s*:\s*"/.test(json.text);
  const inner = mayBeWrapped && json.members.size === 1 ? json.members.get('result') : json;
  const text = inner?.string;
  return text === undefined ? dataFrom(json) : fromText(text, withTables);
}

function fromText(text: string, withTables: boolean): Data {
  // A bare number or word is left as text, because "007" and "1.10" may be names.
  if ((opensContainer(text) || text.startsWith('"')) && isJson(text))
    return fromValue(new Outline(writable(text)), withTables);
  const asText = (kind: 'prose' | 'broken') => dataFrom(new Outline(JSON.stringify(text)), kind, [text]);
  const { inside, prose: outside } = unfenced(text);
  const isToon = withTables && looksLikeToon(inside);
  const rows = withTables && !isToon ? csvRows(inside) : undefined;
  if (rows) return dataFrom(Outline.ofItems(rows), 'value', [outside]);
  const decoded = isToon ? toonText(inside.trimEnd()) : undefined;
  if (decoded) return dataFrom(new Outline(decoded), 'value', [outside]);

  const embedded = embeddedJson(text);
  if (!embedded || (isToon && embedded.values.every((value) => value === '[]'))) return asText('broken');
  const { values, prose, isSequence } = embedded;
  if (values.length === 0) return asText('prose');
  const parts = values.map((value) => fromValue(new Outline(writable(value)), withTables));
  const data = combine(parts, isSequence ? 'blocks' : 'several');
  return { ...data, prose: [prose, ...data.prose] };
}

/** Whether a value that stands before or after the others is a note on them, such as `{"truncation": …}`. */
function isNote({ json }: Data, neighbour: Data | undefined): boolean {
  const names = [...json.members.keys()];
  if (!areNamesOfNote(names)) return false;
  if (!neighbour) return names.join() === 'truncation';
  const sharesNames = names.some((name) => neighbour.json.members.has(name));
  return !sharesNames || names.some((name) => provesEnvelope(name) && !neighbour.json.members.has(name));
}

/** Joins the data of several blocks. Beside JSON, prose is a summary. */
function combine(parts: Data[], kind: 'blocks' | 'several'): Data {
  const [only] = parts;
  if (only && parts.length === 1 && !OPENS_TRUNCATION.test(only.json.text)) return only;
  const prose = parts.flatMap((part) => part.prose);
  const notes = parts.flatMap((part) => part.notes);
  const listOf = (some: Data[]) => Outline.ofItems(some.map(({ json }) => json.text));
  const values = parts.filter((part) => part.kind !== 'prose');
  const isBroken = parts.some((part) => part.kind === 'broken');
  if (isBroken || (values.length === 0 && parts.length > 0)) {
    const json = parts.length === 1 ? (parts[0] as Data).json : listOf(parts);
    return { json, kind: isBroken ? 'broken' : 'prose', prose, notes };
  }
  const last = values.at(-1);
  const mayBeNote = last && (values.length > 1 || OPENS_TRUNCATION.test(last.json.text));
  if (mayBeNote && isNote(last, values.at(-2))) notes.push((values.pop() as Data).json);
  if (values.length > 1 && isNote(values[0] as Data, values[1])) notes.push((values.shift() as Data).json);
  if (values.length === 1) return { ...(values[0] as Data), prose, notes };
  const isUnclear = values.some((value) => value.kind === 'several');
  return { json: listOf(values), kind: isUnclear ? 'several' : kind, prose, notes };
}

function fromBlocks(raw: Json, withTables: boolean): Data {
  const blocks = blocksOf(raw);
  const texts = blocks.map(({ type, text, resource }) =>
    type === 'text' ? text : isObject(resource) && resource.text,
  );
  if (!texts.some((text) => typeof text === 'string')) {
    const bodies = blockBodies(raw, blocks, NO_DEPTH_LIMIT);
    return bodies.length === 1
      ? dataFrom(new Outline(bodies[0] as string))
      : dataFrom(Outline.ofItems(bodies), 'blocks');
  }
  const parts = texts.filter((text) => typeof text === 'string').map((text) => fromText(text, withTables));
  return combine(parts, 'blocks');
}

/** Some servers put the cursor where MCP's own list methods have it, or in `_meta`. */
function notesOnResult(raw: Json): Outline[] {
  const cursors = Object.keys(raw.fields).filter((name) => name !== 'content' && isNext(name));
  const own = cursors.length > 0 && objectText(cursors.map((name) => [name, (raw.member(name) as Json).text]));
  const meta =
    isObject(raw.fields._meta) && Object.keys(raw.fields._meta).some(provesEnvelope) && raw.member('_meta')?.text;
  return [own, meta].filter((text) => typeof text === 'string').map((text) => new Outline(text));
}

/** Some serialisers write null for a member that is absent. */
export function structuredValue(raw: Json, tool: Tool): Json | undefined {
  const value = raw.member('structuredContent');
  return value?.value === null && !tool.output ? undefined : value;
}

/** Whether an object with these members, such as `{"count": 5}`, only describes rows that are elsewhere. */
export const areNamesOfNote = (names: string[]): boolean => names.some(isPagingMember) && names.every(isBookkeeping);

/** `withTables: false` leaves CSV and TOON as prose, for a caller that is only looking for an error. */
export function readData(raw: Json, tool: Tool, { isBare = false, withTables = true } = {}): Data {
  if (isBare) return fromValue(new Outline(raw.text), withTables);
  const structured = structuredValue(raw, tool);
  if (!structured) return fromBlocks(raw, withTables);
  // A lone member that repeats a text block is only a place for that text, as in `{"content": "…"}`.
  const [lone, ...others] = Object.values(structured.fields);
  if (typeof lone === 'string' && others.length === 0 && blocksOf(raw).some(({ text }) => text === lone))
    return fromBlocks(raw, withTables);
  const whole = new Outline(structured.text);
  const holdsList = [...whole.members.values()].some(({ type, isFilled }) => type === 'array' && isFilled);
  const mayBeNote =
    !holdsList && areNamesOfNote([...whole.members.keys()]) && blocksOf(raw).some(({ type }) => type === 'text');
  const inBlocks = mayBeNote ? fromBlocks(raw, withTables) : undefined;
  if (inBlocks?.json.type === 'array' && inBlocks.kind !== 'prose')
    return { ...inBlocks, notes: [...inBlocks.notes, whole] };
  const inner = isWrapperSchema(tool.output?.source.value) ? whole.members.get('result') : undefined;
  const data = fromValue(inner ?? whole, withTables);
  // A wrapped string appears in a block too. Any other text block that is not JSON is a summary.
  const isSummary = ({ type, text }: JsonObject) =>
    type === 'text' &&
    !opensContainer(text as string) &&
    !Array.isArray(structured.fields.result) &&
    text !== structured.fields.result;
  const summaries = blocksOf(raw)
    .filter(isSummary)
    .map(({ text }) => text as string);
  const prose = summaries.map((text) => embeddedJson(text)?.prose ?? text);
  // The cursor may be only in a block, because the `outputSchema` has no place for it.
  // Only the first and last few blocks are searched, because there may be one for each row.
  const notes = blocksOf(raw)
    .filter((_, index, { length }) => index < NOTES_AT_EACH_END || index >= length - NOTES_AT_EACH_END)
    .map(({ text }) => text)
    .filter((text): text is string => typeof text === 'string' && text.length <= MAX_NOTE_LENGTH && isJson(text))
    .map((text) => new Outline(text))
    .filter(({ members }) => [...members.keys()].some(provesEnvelope) && [...members.keys()].every(isBookkeeping));
  return { ...data, prose: [...data.prose, ...prose], notes: [...data.notes, ...notes] };
}

export const rawJsonOf = ({ raw }: CallResult): Json => (raw instanceof Json ? raw : Json.parse(raw.text));

const isOneTextBlock = ({ fields: { content, structuredContent } }: Json) =>
  structuredContent === undefined && Array.isArray(content) && content.length === 1 && content[0]?.type === 'text';

/** What `prepareData` has read of large results. `omitted` names the kinds of block that say more than the data does. */
export const preparedData = new WeakMap<CallResult, { data: Data; omitted: string | undefined }>();

/** Takes a large body apart with pauses for other work, if it is plain JSON and all that the result holds. */
export async function dataOfPlainBody(
  { raw, omitted }: CallResult,
  body: Buffer,
  tool: Tool,
): Promise<Data | undefined> {
  if (omitted || tool.alwaysList) return undefined;
  const abridged = raw instanceof LargeJson ? await raw.abridged() : raw instanceof StoredRaw && raw.abridged;
  const outer = abridged ? Json.parse(abridged) : undefined;
  if (!outer || !isToolResult(outer) || !opensContainer(body.toString('latin1', 0, 100))) return undefined;
  const isStructured = structuredValue(outer, tool) !== undefined;
  if (!isStructured && !isOneTextBlock(outer)) return undefined;
  const whole = await Outline.ofBytes(body);
  const [lone] = whole.members.size === 1 ? whole.members.values() : [];
  if (lone?.type === 'string' || whole.members.has('_content')) return undefined;
  const inner = isStructured && isWrapperSchema(tool.output?.source.value) ? whole.members.get('result') : undefined;
  if (OPENS_TEXT_BLOCKS.test((inner ?? whole).text)) return undefined;
  return { ...dataFrom(inner ?? whole), notes: notesOnResult(outer), isBody: !inner };
}

/** Returns the data of a result as the pipeline gives it, before any `result` setting has been applied. */
export function dataOf(result: CallResult, tool: Tool): Data {
  const prepared = preparedData.get(result);
  if (prepared) return prepared.data;
  const raw = rawJsonOf(result);
  const body = result.body.toString();
  const hasOthers = Object.keys(raw.fields).some(
    (name) => !/^(content|structuredContent|isError|resultType)$/.test(name),
  );
  // The usual result is one block of JSON, which is the body and has been checked already.
  const isChecked = isOneTextBlock(raw) && !tool.alwaysList && opensContainer(body);
  if (hasOthers ? !isToolResult(raw) || body === raw.text : !isChecked && !isToolResult(raw))
    return readData(raw, tool, { isBare: true });
  const data = isChecked ? combine([fromValue(new Outline(body), true)], 'blocks') : readData(raw, tool);
  return hasOthers ? { ...data, notes: [...data.notes, ...notesOnResult(raw)] } : data;
}
