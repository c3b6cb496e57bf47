// `mcp-rest tools` lists the tools of the configured servers, as a table or as JSON.
import { clip } from '../base/text.js';
import { formatDuration } from '../base/units.js';
import type { Tool } from '../catalog/tool.js';
import { oneLine } from '../json/json.js';
import { describePaging } from '../results/paging.js';
import type { CommandLine } from './arguments.js';
import { catalogsOf, narrowedConfig, withGateway } from './local.js';
import { printJson, printTable } from './output.js';

/** Returns the server's own definition of a tool, with the gateway's settings for it as further members. */
function asJson(tool: Tool): string {
  const { definition, server, readOnly, cache } = tool;
  const ours = JSON.stringify({ server, readOnly, cached: cache !== undefined, paging: describePaging(tool) });
  return `${oneLine(definition.text).slice(0, -1)},${ours.slice(1)}`;
}

function asRow(tool: Tool): string[] {
  const summary = (tool.text('description', 'title') ?? '').trim().split(/\n|(?<=\.)\s/)[0] as string;
  const paging = describePaging(tool)
    .map(({ style, argument }) => (style === argument ? style : `${style} (${argument})`))
    .join(', ');
  const ttl = tool.cache ? formatDuration(tool.cache.ttl) : '-';
  return [tool.server, tool.name, tool.readOnly ? 'GET, POST' : 'POST', ttl, paging || '-', clip(summary, 70)];
}

export function run(line: CommandLine): Promise<number> {
  return withGateway(narrowedConfig(line, line.operands), async (gateway, interrupted) => {
    const tools = (await catalogsOf(gateway, line, interrupted)).flatMap((catalog) => [...catalog.tools.values()]);
    const rows = () => [['SERVER', 'TOOL', 'METHODS', 'CACHE', 'PAGING', 'DESCRIPTION'], ...tools.map(asRow)];
    if (line.flags.json) printJson(`[${tools.map(asJson).join(',\n')}]`);
    else printTable(rows().map((row) => row.slice(gateway.soleServer ? 1 : 0)));
    return 0;
  });
}
