import type { Notice } from '../base/events.js';
import { matcher } from '../base/patterns.js';
import { quote } from '../base/text.js';
import type { ServerConfig } from '../config/config.js';
import { Json, nestsDeeperThan } from '../json/json.js';
import type { ServerInfo } from '../mcp/connection.js';
import { STATELESS_REVISION } from '../mcp/protocol.js';
import { isSchema } from '../schema/keywords.js';
import { configFindings, warning } from './findings.js';
import { findParamHeaders } from './param-headers.js';
import { Tool } from './tool.js';

/** A server's tools as it listed them. */
export interface ToolList {
  readonly info: ServerInfo;
  readonly items: readonly Json[];
  /** The server says that the list is for this credential alone. */
  readonly isPrivate?: boolean;
  /** Two lists with the same content have the same digest. */
  readonly digest: string;
}

/** The tools that one list gives under one config. A catalog never changes: a new list or config makes a new one. */
export interface Catalog {
  /** No other catalog of this process has the same number. */
  readonly serial: number;
  readonly config: ServerConfig;
  readonly info: ServerInfo;
  /** The tools that a caller can address by name, sorted by name. A server with `routesOnly` has none. */
  readonly tools: ReadonlyMap<string, Tool>;
  /** Those, and the tools that only a route can reach. */
  readonly allTools: ReadonlyMap<string, Tool>;
  /** What was left out of the list, and what the list shows to be wrong with the config. */
  readonly findings: readonly Notice[];
}

let catalogsBuilt = 0;

export function buildCatalog({ info, items }: ToolList, config: ServerConfig, maxNesting: number): Catalog {
  const [enabled, disabled] = [matcher(config.enabledTools ?? ['*']), matcher(config.disabledTools)];
  const usesHeaders = info.transport === 'http' && info.revision === STATELESS_REVISION;
  const listed = new Set<string>();
  const tools: Tool[] = [];
  const omissions: string[] = [];

  for (let definition of items) {
    const { name, inputSchema } = definition.fields;
    if (typeof name !== 'string' || name === '' || listed.has(name)) {
      omissions.push(
        listed.has(name as string)
          ? `The tool ${quote(name as string)} is listed twice. The first is served.`
          : 'A tool with no name is left out.',
      );
      continue;
    }
    listed.add(name);
    if (!enabled(name) || disabled(name)) continue;
    const tooDeep = nestsDeeperThan(definition.text, maxNesting);
    if (tooDeep) {
      omissions.push(
        `The definition of ${quote(name)} nests deeper than ${maxNesting} levels, so only its name is used.`,
      );
      definition = Json.parse(JSON.stringify({ name }));
    }
    const headers = usesHeaders && !tooDeep && isSchema(inputSchema) ? findParamHeaders(inputSchema) : [];
    if (typeof headers === 'string')
      omissions.push(`The tool ${quote(name)} is left out, as the specification demands: ${headers}.`);
    else tools.push(new Tool(name, definition, config, headers));
  }

  const allTools = new Map(tools.sort((a, b) => (a.name < b.name ? -1 : 1)).map((tool) => [tool.name, tool]));
  return {
    serial: ++catalogsBuilt,
    config,
    info,
    tools: config.routesOnly ? new Map() : allTools,
    allTools,
    findings: [...omissions.map(warning), ...configFindings(config, listed, tools)],
  };
}
