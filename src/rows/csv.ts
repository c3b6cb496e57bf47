// Writes rows as CSV. The header must cover every field of every row, so nothing can be written until the last row has
// been seen. Until then the cells wait in a spool, which keeps them on disk.
import { GatewayError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { Outline } from '../json/outline.js';
import type { MemoryBudget } from '../memory/budget.js';
import { Spool } from '../memory/spool.js';
import { invalidResult } from '../results/find-rows.js';
import { linesOf } from './lines.js';

const csv = lazyRequire<typeof import('csv-stringify/sync')>('csv-stringify/sync');

/** As many as a spreadsheet has. More usually means that the rows hold objects keyed by ids. */
const MAX_COLUMNS = 16_384;
const SPOOL_MEMORY_BYTES = 2 ** 20;
/** Rows are padded to the header's width, so this bounds what one piece of the output takes. */
const CELLS_PER_PIECE = 100_000;

const FORMULA = /^(?:\s*[=+\-@＝＋－＠]|[\t\r])/;
const SIGNED_OR_PHONE_NUMBER = /^[+-](?:[\d .,()-]*(?:%|(?:x|ext\.?) ?\d+)?|[\d.]+[eE][+-]?\d+)$/;

/** Puts an apostrophe before text that a spreadsheet would run as a formula. */
export const guardFormula = (text: string): string =>
  FORMULA.test(text) && !SIGNED_OR_PHONE_NUMBER.test(text) ? `'${text}` : text;

/** A place in the rows. It is a column once some row has a value there, and may have places inside it as well. */
interface Place {
  name: string;
  inside: Map<string, Place>;
  index?: number;
  /** Whether it has held anything but null. */
  isUsed?: boolean;
}

class Columns {
  readonly #root: Place = { name: 'value', inside: new Map() };
  readonly #all: Place[] = [];

  /** Returns a row's cells, in the order in which their columns first appeared. */
  cellsOf(row: string): (string | undefined)[] {
    const cells: (string | undefined)[] = [];
    if (!/^\{\s*\}$/.test(row)) this.#fill(cells, new Outline(row), this.#root);
    return cells;
  }

  /** A column that is null wherever it is not an object is left out, because its dotted columns say the same. */
  header(): { name: string; index: number }[] {
    const taken = new Set<string>();
    const kept = this.#all.filter(({ isUsed, inside }) => isUsed || inside.size === 0);
    return kept.map((place) => {
      // A member named "a.b" and a member b inside a member a would otherwise share a name.
      let name = place.name;
      for (let copy = 2; taken.has(name); copy++) name = `${place.name}_${copy}`;
      taken.add(name);
      return { name: guardFormula(name), index: place.index as number };
    });
  }

  #fill(cells: (string | undefined)[], value: Outline, place: Place): void {
    const { members, type } = value;
    for (const [name, member] of members) {
      let inner = place.inside.get(name);
      if (!inner) {
        inner = { name: place === this.#root ? name : `${place.name}.${name}`, inside: new Map() };
        place.inside.set(name, inner);
      }
      this.#fill(cells, member, inner);
    }
    if (members.size > 0) return;
    place.index ??= this.#all.push(place) - 1;
    if (this.#all.length > MAX_COLUMNS)
      throw invalidResult(
        `The rows have more than ${MAX_COLUMNS} different fields, which is too many for CSV. Ask for NDJSON.`,
      );
    if (type === 'null') return;
    place.isUsed = true;
    cells[place.index] = type === 'string' ? guardFormula(value.string as string) : value.text;
  }
}

/** Yields the CSV in pieces, the first of them only when `pages` has ended. No rows give no text. */
export async function* csvText(pages: AsyncIterable<readonly string[]>, memory: MemoryBudget): AsyncGenerator<string> {
  const columns = new Columns();
  const spool = new Spool(memory, SPOOL_MEMORY_BYTES);
  try {
    for await (const rows of pages) {
      spool.write(`${JSON.stringify(rows.map((row) => columns.cellsOf(row)))}\n`);
      await spool.flushed();
      if (memory.isCongested)
        throw new GatewayError('overloaded', 'There is no room to hold the rows for a CSV header. Ask for NDJSON.', {
          outcome: 'ran',
        });
    }
    spool.end();
    const header = columns.header();
    if (header.length === 0) return;
    // A reader skips a blank line, so a row whose only cell is empty needs quotes. Some locales split at semicolons.
    const options = {
      record_delimiter: '\r\n',
      quoted_match: /[\r\n;]/,
      quoted_empty: header.length === 1 || undefined,
    };
    yield csv().stringify([header.map(({ name }) => name)], options);
    const rowsPerPiece = Math.ceil(CELLS_PER_PIECE / header.length);
    for await (const lines of linesOf(spool)) {
      const rows = lines.flatMap((line): (string | null)[][] => JSON.parse(line));
      for (let from = 0; from < rows.length; from += rowsPerPiece) {
        const piece = rows.slice(from, from + rowsPerPiece);
        yield csv().stringify(
          piece.map((cells) => header.map(({ index }) => cells[index] ?? '')),
          options,
        );
      }
    }
  } finally {
    spool.destroy();
  }
}
