import type { ParseArgsConfig } from 'node:util';

type Option = NonNullable<ParseArgsConfig['options']>[string];

/** Every flag: how it is parsed, the subcommands that take it where not all do, and what `--help` says of it. */
export const FLAGS = {
  config: { type: 'string', short: 'c', value: 'file', help: 'Servers and settings, as JSON, YAML or TOML' },
  port: { type: 'string', short: 'p', value: 'port', help: 'The port to listen on (8000; 0 picks a free one)' },
  host: { type: 'string', value: 'address', help: 'The address to bind (127.0.0.1)' },
  'api-key': { type: 'string', short: 'k', value: 'key', help: 'Ask every caller for this key' },
  'no-auth': { type: 'boolean', help: 'Allow an address other than loopback with no key' },
  header: {
    type: 'string',
    short: 'H',
    multiple: true,
    value: 'header',
    help: '"Name: value" or a JSON object, to send upstream',
  },
  passthrough: { type: 'boolean', help: "Forward each caller's Authorization header" },
  'cache-ttl': { type: 'string', value: 'time', help: 'Cache the tools that only read for this long, such as 5m' },
  'cache-tools': {
    type: 'string',
    multiple: true,
    value: 'patterns',
    help: 'Cache these tools instead, such as "get_*,search"',
  },
  store: { type: 'string', value: 'store', help: 'Keep the cache and records on disk (the default) or in memory' },
  coerce: { type: 'boolean', help: 'Turn "5" into 5 where a schema asks, for callers that are models' },
  result: { type: 'string', value: 'form', help: 'data: answer with the data, without its packaging' },
  record: { type: 'string', value: 'folder', help: 'Save tool lists and calls in this folder' },
  replay: { type: 'string', value: 'folder', help: 'Serve from those recordings, and start no server' },
  timeout: { type: 'string', value: 'time', help: 'How long a call, or a login, may take (60s; login 5m)' },
  type: { type: 'string', value: 'type', help: 'The transport to try first: stdio, http or sse' },
  'protocol-version': { type: 'string', value: 'revision', help: 'Pin the revision of MCP, such as 2025-06-18' },
  env: {
    type: 'string',
    short: 'e',
    multiple: true,
    value: 'K=V',
    help: 'A variable for child processes and the config',
  },
  'env-path': { type: 'string', value: 'file', help: 'A dotenv file for the command, or for the config' },
  'root-path': { type: 'string', value: 'path', help: 'The prefix under which a proxy serves the gateway' },
  'cors-allow-origins': {
    type: 'string',
    multiple: true,
    value: 'origins',
    help: 'Origins whose pages may call the gateway',
  },
  'ssl-certfile': { type: 'string', value: 'file', help: 'Serve HTTPS with this certificate' },
  'ssl-keyfile': { type: 'string', value: 'file', help: "The certificate's private key" },
  'log-level': { type: 'string', value: 'level', help: 'trace, debug, info, warn, error, fatal or silent' },
  json: { type: 'boolean', only: ['tools', 'usage'], help: 'Print JSON' },
  input: {
    type: 'string',
    only: ['call', 'pull'],
    value: 'file',
    help: 'Rows of arguments as NDJSON, JSON or CSV; - is stdin',
  },
  gateway: {
    type: 'string',
    only: ['call', 'pull', 'usage', 'purge'],
    value: 'url',
    help: 'Go through a running gateway',
  },
  output: {
    type: 'string',
    short: 'o',
    only: ['pull'],
    value: 'file',
    help: 'Write the rows to a .ndjson, .json or .csv file',
  },
  format: {
    type: 'string',
    only: ['pull', 'usage'],
    value: 'format',
    help: 'Print json or csv; also ndjson for pull, and table for usage',
  },
  resume: { type: 'boolean', only: ['pull'], help: 'Go on from where a failed run stopped' },
  parallel: { type: 'string', only: ['pull'], value: 'n', help: 'Fetch this many numbered pages at once' },
  since: {
    type: 'string',
    only: ['pull'],
    value: 'argument=pointer',
    help: 'Pass the greatest value that earlier pulls saw',
  },
  state: { type: 'string', only: ['pull'], value: 'file', help: 'Where --since keeps that value (beside the output)' },
  map: {
    type: 'string',
    multiple: true,
    only: ['pull'],
    value: 'argument=pointer',
    help: 'Take this argument from each row of --input',
  },
  check: { type: 'string', only: ['openapi'], value: 'file', help: 'Compare with a saved document' },
  learn: {
    type: 'string',
    only: ['openapi'],
    value: 'folder',
    help: 'Add the result types that these recordings show',
  },
  'openapi-version': {
    type: 'string',
    only: ['openapi'],
    value: 'version',
    choices: ['3.1', '3.0'],
    help: '3.1, or 3.0 for older importers',
  },
  full: { type: 'boolean', only: ['openapi'], help: 'Add GET operations, rows, request headers and jobs' },
  by: { type: 'string', only: ['usage'], value: 'fields', help: 'Group by some of caller,server,tool,day' },
  from: { type: 'string', only: ['usage'], value: 'day', help: 'The first day, such as 2027-01-01' },
  to: { type: 'string', only: ['usage'], value: 'day', help: 'The last day' },
  'no-browser': { type: 'boolean', only: ['login'], help: 'Only print the address' },
  help: { type: 'boolean', short: 'h', help: 'Print this text' },
  version: { type: 'boolean', help: 'Print the version' },
} as const satisfies Record<
  string,
  Option & { help: string; value?: string; only?: readonly string[]; choices?: readonly string[] }
>;

/** Lists the flags under a heading for each set of subcommands that takes them. */
function flagSections(): string {
  const sections = new Map<string, string>();
  for (const [name, flag] of Object.entries(FLAGS)) {
    const heading = 'only' in flag ? `Flags of ${flag.only.join(', ')}:` : 'Flags:';
    const usage = `--${name}${'value' in flag ? ` <${flag.value}>` : ''}`;
    sections.set(heading, `${sections.get(heading) ?? heading}\n  ${usage.padEnd(32)}${flag.help}`);
  }
  return [...sections.values()].join('\n\n');
}

export const HELP = `Makes any MCP server an ordinary REST API.

Usage:
  mcp-rest [flags] -- <command> [args…]    Serve one stdio server, with tools at /{tool}
  mcp-rest [flags] <url>                   Serve one remote server
  mcp-rest [flags] --config <file>         Serve named servers, with tools at /{server}/{tool}

  mcp-rest tools   [server]                List the tools
  mcp-rest call    <server> <tool> [json]  Call a tool once, or for each row of --input
  mcp-rest pull    <server> <tool> [json]  Fetch every row of every page
  mcp-rest openapi [server]                Print the OpenAPI document, or --check it for drift
  mcp-rest login   <server>                Sign in with OAuth, once
  mcp-rest check                           Validate the config and reach each server
  mcp-rest usage                           Report calls, cost and savings
  mcp-rest purge   [server] [tool]         Drop cache entries

Subcommands take the same --config, <url> or -- <command>. With the last two, leave <server> out.

${flagSections()}

Environment:
  MCP_REST_CONFIG, MCP_REST_HOST, MCP_REST_PORT, MCP_REST_API_KEY, MCP_REST_STORE, MCP_REST_REDIS_URL,
  MCP_REST_STATE_DIR, MCP_REST_LOG_LEVEL. A flag beats the environment, which beats the file.

Exit codes: 0 success, 1 failure, 2 wrong usage or config.
`;
