// Reads `--input` as CSV, the way spreadsheets save it. The tool's schema says which line is the header, which argument
// each column is, and what type each cell has. A cell that could mean two things stops the run with its line number.
import { pipeline, Readable } from 'node:stream';
import { ignore } from '../async/promises.js';
import { lazyRequire } from '../base/lazy.js';
import { quote } from '../base/text.js';
import { Outline } from '../json/outline.js';
import { guardFormula } from '../rows/csv.js';
import type { SchemaNode } from '../schema/node.js';
import { asJson, typedArguments } from '../schema/query.js';
import type { ToolSchema } from '../schema/tool-schema.js';
import { spellingKey } from '../schema/unlisted.js';

const csv = lazyRequire<typeof import('csv-parse')>('csv-parse');
const csvSync = lazyRequire<typeof import('csv-parse/sync')>('csv-parse/sync');

const DELIMITERS = [',', ';', '\t', '|'];
const OPTIONS = { relax_column_count: true, relax_quotes: true, record_delimiter: ['\r\n', '\n', '\r'] };
/** A title may stand above the header, on at most this many lines. */
const HEADER_SEARCH_RECORDS = 20;
const MAX_RECORD_CHARACTERS = 2 ** 26;

const keyOf = (name: string) => spellingKey(name.replace(/\s/g, ''));
const isBlank = (cells: string[]) => cells.every((cell) => cell.trim() === '');

/** A spreadsheet's totals are a label followed by nothing but numbers and empty cells. They must not run a tool. */
function isTotalsRow(cells: string[]): boolean {
  const [label = '', ...sums] = cells.map((cell) => cell.trim()).filter(Boolean);
  return (
    cells.length > 1 && /^((grand|sub) ?)?(totals?|sum):?$/i.test(label) && !sums.some((cell) => /\p{L}/u.test(cell))
  );
}

interface Layout {
  delimiter: string;
  /** How many records stand above the header. */
  skipped: number;
}

/** The header is the record that has the most of the expected names or, failing that, the first of the widest. */
function findLayout(sample: string, expected: Set<string>): Layout {
  const [, declared] = /^"?sep=(.)"?[\r\n]/i.exec(sample) ?? [];
  let best = { delimiter: declared ?? ',', skipped: 0, score: 0 };
  for (const delimiter of declared ? [declared] : DELIMITERS) {
    const records: string[][] = csvSync().parse(sample, {
      ...OPTIONS,
      delimiter,
      to: HEADER_SEARCH_RECORDS,
      skip_records_with_error: true,
    });
    for (const [skipped, cells] of records.entries()) {
      if (declared && skipped === 0) continue;
      const known = new Set(cells.map((cell) => keyOf(cell.split('.')[0] as string)).filter((key) => expected.has(key)))
        .size;
      // With no known name to go by, a later line is the header only if the lines above it are blank or a single cell.
      const width =
        best.score > 1 && best.delimiter === delimiter ? 0 : cells.filter((cell) => cell.trim() !== '').length;
      const score = known * 1e6 + width;
      if (score > best.score && (known > 0 || skipped === 0 || delimiter === best.delimiter))
        best = { delimiter, skipped, score };
    }
  }
  return best;
}

interface Column {
  title: string;
  /** The names that lead to its argument. Dotted titles, as `pull` writes them, stand for nested objects. */
  path: string[];
  node: SchemaNode | undefined;
}

function columnOf(title: string, name: string, root: SchemaNode | undefined): Column {
  const listedAs = (node: SchemaNode | undefined, step: string) =>
    node?.listed.has(step) ? step : [...(node?.listed ?? [])].find((listed) => keyOf(listed) === keyOf(step));
  const isNested =
    !root?.listed.has(name) &&
    root?.member(listedAs(root, name.split('.')[0] as string) ?? '').namedTypes.has('object');
  const column: Column = { title, path: [], node: root };
  for (const step of isNested ? name.split('.') : [name]) {
    const listed = listedAs(column.node, step) ?? step;
    column.path.push(listed);
    column.node = column.node?.member(listed);
  }
  return column;
}

/** A spreadsheet shows a long id in this form, and has lost its last digits by the time it saves it so. */
const ROUNDED_BY_SPREADSHEET = /^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$/;

function cellText(cell: string, { path, node }: Column, delimiter: string, schema: ToolSchema | undefined): string {
  const text = cell.startsWith("'") && guardFormula(cell.slice(1)) === cell ? cell.slice(1) : cell;
  const word = text.trim();
  if (ROUNDED_BY_SPREADSHEET.test(word) && !node?.branches.some(({ type }) => type === 'number'))
    throw new Error(
      'looks like a long number that a spreadsheet has rounded. Format the column as text, and enter it again.',
    );
  if (!node || node.namedTypes.has('string') || node.namedTypes.size + node.literals.size === 0)
    return JSON.stringify(text);
  if (node.namedTypes.has('number') && delimiter === ';' && /^-?[1-9]\d{0,2}\.\d{3}$/.test(word))
    throw new Error(
      'may have a decimal point or a thousands separator. Write it without the separator, or with a fourth decimal.',
    );
  let spelt = word;
  if (node.namedTypes.has('boolean') && /^(true|false)$/i.test(word)) spelt = word.toLowerCase();
  // Where commas do not separate the cells, they mark decimals, except in a number such as 1,234.
  if (
    node.namedTypes.has('number') &&
    delimiter !== ',' &&
    /^-?\d+,\d+$/.test(word) &&
    !/^-?[1-9]\d{0,2},\d{3}$/.test(word)
  )
    spelt = word.replace(',', '.');
  const typed = asJson(spelt, node);
  if (typed || path.length > 1) return typed ?? JSON.stringify(spelt);
  const name = path[0] as string;
  return (new Outline(typedArguments(new Map([[name, [spelt]]]), schema)).members.get(name) as Outline).text;
}

/** `mapping` gives the column for each argument. With it, the other columns are left out. */
function columnsOf(
  titles: string[],
  schema: ToolSchema | undefined,
  mapping: Map<string, string>,
): (Column | undefined)[][] {
  const root = schema?.root();
  const missing = [...mapping.values()].find((title) => !titles.some((one) => keyOf(one) === keyOf(title)));
  if (missing !== undefined)
    throw new Error(`The CSV has no column ${quote(missing)}. Its header is ${quote(titles.join(', '))}.`);
  const columns = titles.map((title) => {
    if (mapping.size === 0) return [title === '' ? undefined : columnOf(title, title, root)];
    return [...mapping]
      .filter(([, wanted]) => keyOf(wanted) === keyOf(title))
      .map(([name]) => columnOf(title, name, root));
  });
  const paths = columns.flat().flatMap((column) => column?.path.join('.') ?? []);
  const twice = paths.find((path, index) => paths.indexOf(path) < index);
  if (twice !== undefined) throw new Error(`The CSV has two columns for ${quote(twice)}.`);
  if (root && !root.takesUnlisted && !columns.flat().some((column) => root.listed.has(column?.path[0] ?? '')))
    throw new Error(
      `The input is not JSON, and as CSV its first line, ${quote(titles.join(', '))}, names no argument of the tool. It takes ${[...root.listed].join(', ')}.`,
    );
  return columns;
}

async function* decoded(chunks: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Buffer) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new Error('The CSV is not UTF-8. Save it as "CSV UTF-8".');
    }
  };
  for await (const chunk of chunks) yield decode(chunk);
  yield decode();
}

/** Yields the arguments of each row as JSON text. An empty cell leaves its argument out. `head` is how `chunks` begins. */
export async function* csvArguments(
  head: Buffer,
  chunks: AsyncIterable<Buffer>,
  schema: ToolSchema | undefined,
  mapping: Map<string, string>,
): AsyncGenerator<string> {
  // Excel's "Unicode Text" is UTF-16, and starts with a byte order mark that says so.
  const encoding = head[0] === 0xff && head[1] === 0xfe ? 'utf-16le' : 'utf-8';
  const expected = mapping.size > 0 ? mapping.values() : (schema?.root().listed ?? []);
  const { delimiter, skipped } = findLayout(
    new TextDecoder(encoding).decode(head),
    new Set(Array.from(expected, keyOf)),
  );
  const parser = csv().parse({
    ...OPTIONS,
    delimiter,
    from: skipped + 1,
    info: true,
    max_record_size: MAX_RECORD_CHARACTERS,
  });
  let header: { titles: string[]; isPadded: boolean; columns: (Column | undefined)[][] } | undefined;
  for await (const { record, info } of pipeline(Readable.from(decoded(chunks, encoding)), parser, ignore)) {
    const cells = record as string[];
    if (isBlank(cells) || (header && cells.every((cell, index) => cell.trim() === (header?.titles[index] ?? ''))))
      continue;
    if (!header) {
      const titles = cells.map((cell) => cell.trim());
      header = {
        titles,
        isPadded: cells.some((cell) => cell !== cell.trim()),
        columns: columnsOf(titles, schema, mapping),
      };
      continue;
    }
    if (isTotalsRow(cells))
      throw new Error(
        `Line ${info.lines} of the CSV looks like a row of totals. Delete it or, if it holds arguments, give the input as JSON.`,
      );
    let args = new Outline('{}');
    for (const [index, cell] of cells.entries()) {
      if (cell.trim() === '') continue;
      for (const column of header.columns[index] ?? [undefined]) {
        const where = `Line ${info.lines} of the CSV`;
        if (!column)
          throw new Error(
            `${where} has ${quote(cell)} in a column with no name. Put quotes around a cell that holds a ${quote(delimiter)}.`,
          );
        try {
          args = args.with(column.path, cellText(header.isPadded ? cell.trim() : cell, column, delimiter, schema));
        } catch (error) {
          throw new Error(`${where}: ${quote(cell)} under ${quote(column.title)} ${(error as Error).message}`);
        }
      }
    }
    yield args.text;
  }
}
