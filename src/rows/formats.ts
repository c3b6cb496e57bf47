// The formats in which rows are written. Each yields nothing until it has a row, or the rows have ended, so that a pull
// which fails early can still be answered with an error.
import { setImmediate as otherWork } from 'node:timers/promises';
import type { MemoryBudget } from '../memory/budget.js';
import { csvText } from './csv.js';

export type Pages = AsyncIterable<readonly string[]>;

export const ndjsonOf = (rows: readonly string[]): string => (rows.length > 0 ? `${rows.join('\n')}\n` : '');

async function* jsonText(pages: Pages): AsyncGenerator<string> {
  let before = '[\n';
  for await (const rows of pages) {
    if (rows.length === 0) continue;
    yield before + rows.join(',\n');
    before = ',\n';
  }
  yield before === '[\n' ? '[]\n' : '\n]\n';
}

async function* ndjsonText(pages: Pages): AsyncGenerator<string> {
  for await (const rows of pages) if (rows.length > 0) yield ndjsonOf(rows);
}

export const FORMATS = {
  json: { type: 'application/json; charset=utf-8', write: jsonText },
  ndjson: { type: 'application/x-ndjson', write: ndjsonText },
  csv: { type: 'text/csv; charset=utf-8', write: csvText },
} satisfies Record<string, { type: string; write(pages: Pages, memory: MemoryBudget): AsyncGenerator<string> }>;

export type Format = keyof typeof FORMATS;

const ROWS_PER_PIECE = 2000;

/** A very long page is cut into pieces, so that writing it holds up no other call. */
export async function* rowsOfPages(pages: AsyncIterable<{ rows: readonly string[] }>): Pages {
  for await (const { rows } of pages) {
    if (rows.length <= ROWS_PER_PIECE) yield rows;
    else
      for (let from = 0; from < rows.length; from += ROWS_PER_PIECE) {
        yield rows.slice(from, from + ROWS_PER_PIECE);
        await otherWork();
      }
  }
}
