import { lazyRequire } from '../base/lazy.js';
import { columnsOf, type UsageQuery, type UsageRow } from './report.js';

const csv = lazyRequire<typeof import('csv-stringify/sync')>('csv-stringify/sync');

/** Names come from upstreams and from tokens, so one that a spreadsheet would run as a formula is guarded. */
export const usageCsv = (rows: UsageRow[], query: UsageQuery): string =>
  csv().stringify(rows, { header: true, columns: columnsOf(query), escape_formulas: true });
