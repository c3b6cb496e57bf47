// Reads `--input`: rows of arguments, as NDJSON, as one JSON array or as CSV.
import { constants } from 'node:buffer';
import { open } from 'node:fs/promises';
import { extname } from 'node:path';
import type { Readable } from 'node:stream';
import { messageOf, UsageError } from '../base/errors.js';
import { quote, utf8 } from '../base/text.js';
import { rowsOf } from '../batch/row-splitter.js';
import { Json, objectText, pointerPath } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { asJson } from '../schema/query.js';
import type { ToolSchema } from '../schema/tool-schema.js';
import { csvArguments } from './input-csv.js';

/** The gateway applies the real limit. This one only keeps a file with no line breaks from filling the memory. */
const MAX_ROW_BYTES = constants.MAX_STRING_LENGTH / 2;
/** A CSV header is looked for in this much of the input. */
const CSV_SAMPLE_BYTES = 16_384;

export interface InputFile {
  path: string;
  stream: Readable;
  /** The size in bytes, if the input is a regular file. */
  size: number | undefined;
}

export async function openInput(path: string): Promise<InputFile> {
  if (path === '-') return { path, stream: process.stdin, size: undefined };
  try {
    const file = await open(path);
    const stats = await file.stat();
    if (stats.isDirectory()) throw new Error('it is a folder');
    return { path, stream: file.createReadStream(), size: stats.isFile() ? stats.size : undefined };
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** A file's name decides. Without a telling one, input that does not open with a bracket is CSV. */
function isCsv(path: string, head: Buffer): boolean {
  const extension = extname(path).toLowerCase();
  if (/^\.(nd)?jsonl?$/.test(extension)) return false;
  return /^\.[ct]sv$/.test(extension) || !/^\s*([[{]|$)/.test(head.toString('utf8', 0, CSV_SAMPLE_BYTES));
}

/** Takes the mapped values from a row. An id is often a number in one tool's rows and a string in another's arguments. */
function mapped(row: Buffer, mapping: Map<string, string>, schema: ToolSchema | undefined): Buffer {
  const json = Json.tryParse(utf8(row) ?? '');
  if (!json) return row;
  const outline = new Outline(json.text);
  const members = Array.from(mapping, ([name, pointer]): [string, string] => {
    const value = outline.at(pointer);
    if (!value || value.type === 'null')
      throw new Error(`A row of the input has nothing at ${quote(pointer)}: ${quote(json.text)}.`);
    const node = schema?.root().member(name);
    if (!node || node.allowedTypes.has(value.type)) return [name, value.text];
    return [
      name,
      value.type === 'number' ? JSON.stringify(value.text) : (asJson(value.string ?? '', node) ?? value.text),
    ];
  });
  return Buffer.from(objectText(members));
}

/**
 * Yields the rows of arguments, several at a time. A row of JSON input may be invalid, and is left for the gateway to
 * refuse. `mapping` gives, for each argument, the pointer to its value in a row. The schema is fetched only if needed.
 */
export async function* inputRows(
  { path, stream }: InputFile,
  schemaOf: () => Promise<ToolSchema | undefined>,
  mapping = new Map<string, string>(),
): AsyncGenerator<Buffer[]> {
  const rest: AsyncIterableIterator<Buffer> = stream[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  // JSON is known by its first character, so a producer that sends one row and waits is not kept waiting.
  while (head.length < CSV_SAMPLE_BYTES && (head.toString().trim() === '' || isCsv(path, head))) {
    const { value, done } = await rest.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  const chunks = (async function* () {
    yield head;
    yield* rest;
  })();
  if (isCsv(path, head)) {
    const columns = new Map(Array.from(mapping, ([name, pointer]) => [name, pointerPath(pointer).join('.')]));
    for await (const args of csvArguments(head, chunks, await schemaOf(), columns)) yield [Buffer.from(args)];
    return;
  }
  const schema = mapping.size > 0 ? await schemaOf() : undefined;
  for await (const rows of rowsOf(chunks, MAX_ROW_BYTES)) {
    const faultAt = rows.findIndex((row) => !Buffer.isBuffer(row));
    const good = (faultAt < 0 ? rows : rows.slice(0, faultAt)) as Buffer[];
    if (good.length > 0) yield mapping.size > 0 ? good.map((row) => mapped(row, mapping, schema)) : good;
    if (faultAt >= 0) throw rows[faultAt];
  }
}
