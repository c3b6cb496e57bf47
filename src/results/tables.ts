// Reads CSV and TOON, the two text formats that tools use in place of JSON to save a model's tokens. Much prose would
// parse as either, so each is tried only on text that has the format's own header, and must then parse without a fault.
import { lazyRequire } from '../base/lazy.js';
import { disguiseNumber, mayRound, restoreNumbers } from '../json/exact.js';

const csv = lazyRequire<typeof import('csv-parse/sync')>('csv-parse/sync');
const toon = lazyRequire<typeof import('@toon-format/toon')>('@toon-format/toon');

/** Two or more names, with no space after a comma as a sentence would have. */
const COLUMN = String.raw`(?:"[^"\n]+"|[\p{L}_@#][\p{L}\p{N}_ .()/%#-]{0,63})`;
const CSV_HEADER = new RegExp(String.raw`^\ufeff?${COLUMN}([,;\t])${COLUMN}(?:\1${COLUMN}){0,2000}(?=\r?\n|$)`, 'u');

/** Returns the rows as JSON objects. CSV has no types, so every value is a string. */
export function csvRows(text: string): string[] | undefined {
  const [header, delimiter] = CSV_HEADER.exec(text) ?? [];
  if (header === undefined) return undefined;
  let names: string[] | undefined;
  const rows: string[] = [];
  // Each record is made into text at once, because all the cells of a large table would take ten times its size.
  const addRecord = (cells: string[]) => {
    const values = cells.map((cell) => JSON.stringify(cell));
    // `join` makes one flat string, which takes half the memory of one that is added together.
    if (names) rows.push(['{', values.map((value, index) => `${names?.[index]}:${value}`).join(), '}'].join(''));
    else names = values;
    return null;
  };
  try {
    csv().parse(text, { delimiter, bom: true, skip_empty_lines: true, on_record: addRecord });
  } catch {
    return undefined;
  }
  // A line such as "main,develop" may be a list of values. A CSV writer ends its header with a line break.
  const isPhrase = rows.length === 0 && (/[ .]/.test(header) || !text.includes('\n'));
  return isPhrase || new Set(names).size !== names?.length ? undefined : rows;
}

/** The line that opens a list, such as `users[2]{id,name}:` or `users: []`. */
const TOON_LIST = /^[ -]{0,200}(?:[\w."]{0,200}\[\d+[\t|]?\][{:]|[\w."]{1,200}: \[\]$)/m;
const STRING_OR_NUMBER = /"(?:[^"\\\n]|\\.)*"|(?<![\w.+-])-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?(?![\w.+-])/g;

export const looksLikeToon = (text: string): boolean => TOON_LIST.test(text);

/** Returns the value as JSON text. The decoder checks each list against the length in its header. */
export function toonText(text: string): string | undefined {
  const disguised = mayRound(text)
    ? text.replace(STRING_OR_NUMBER, (word) => (word[0] !== '"' && mayRound(word) ? disguiseNumber(word) : word))
    : text;
  try {
    const value = toon().decode(disguised, { strict: true });
    return typeof value === 'object' ? restoreNumbers(JSON.stringify(value)) : undefined;
  } catch {
    return undefined;
  }
}
