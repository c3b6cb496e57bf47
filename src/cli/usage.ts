// `mcp-rest usage` prints the report of GET /-/usage, from the store or from a running gateway.
import { messageOf, UsageError } from '../base/errors.js';
import { usageCsv } from '../usage/csv.js';
import { columnsOf, readUsageQuery, type UsageQuery, type UsageRow, usageReport } from '../usage/report.js';
import type { CommandLine } from './arguments.js';
import { narrowedConfig, withGateway } from './local.js';
import { printJson, printTable, printText } from './output.js';
import { askGateway, requireSharedStore } from './store-access.js';

function queryOf({ flags }: CommandLine): UsageQuery {
  try {
    return readUsageQuery(flags);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

async function fetchRows(line: CommandLine, query: UsageQuery): Promise<UsageRow[]> {
  const { gateway: address } = line.flags;
  if (address !== undefined) {
    if (line.operands.length > 0) throw new UsageError('With --gateway, the report covers all of its servers.');
    const parameters = new URLSearchParams({ by: query.by.join(), from: query.from ?? '', to: query.to ?? '' });
    return JSON.parse((await askGateway(address, line, 'GET', `/-/usage?${parameters}`)).text);
  }
  const config = requireSharedStore(narrowedConfig(line, line.operands));
  const covered = config.servers.length > 0 ? config.servers : undefined;
  return withGateway(config, ({ store }) => usageReport(store.usage, query, covered), { start: false });
}

export async function run(line: CommandLine): Promise<number> {
  const { json, format = json ? 'json' : 'table' } = line.flags;
  if (!['table', 'json', 'csv'].includes(format)) throw new UsageError('--format must be table, json or csv.');
  const query = queryOf(line);
  const rows = await fetchRows(line, query);
  if (format === 'json') printJson(JSON.stringify(rows));
  else if (format === 'csv') printText(usageCsv(rows, query));
  else {
    const columns = columnsOf(query);
    const headings = columns.map((name) => name.replace(/[A-Z]/, ' $&').toUpperCase());
    printTable([headings, ...rows.map((row) => columns.map((name) => String(row[name] ?? '-')))]);
  }
  return 0;
}
