// Turns the command line and the environment into a config. A flag beats the environment, which beats the file.

import { resolve } from 'node:path';
import { UsageError } from '../base/errors.js';
import { type Config, SOLE_SERVER } from '../config/config.js';
import { transportName } from '../config/dialects.js';
import { loadConfig, type Override } from '../config/load.js';
import { readEnvFile } from '../config/server.js';
import type { Environment } from '../config/variables.js';
import { type CommandLine, headersFrom } from './arguments.js';

const list = (texts: string[] | undefined) => texts?.flatMap((text) => text.split(/[\s,]+/)).filter(Boolean);
const fromHere = (path: string | undefined) => path && resolve(path);

function variablesFrom({ env = [] }: CommandLine['flags']): Record<string, string> {
  const pairs = env.map((text) => {
    if (text.indexOf('=') < 1) throw new UsageError('--env takes NAME=value.');
    return [text.slice(0, text.indexOf('=')), text.slice(text.indexOf('=') + 1)];
  });
  return Object.fromEntries(pairs);
}

function overridesFrom(
  { flags, server, subcommand }: CommandLine,
  environment: Environment,
  forChild: Environment,
): Override[] {
  const overrides: Override[] = [];
  const set = (path: string, origin: string, value: unknown, onlyWith?: string) =>
    value === undefined || overrides.push({ path: path.split('/'), origin, value, onlyWith });
  const adminKey = (key: string | undefined) => (key === undefined ? undefined : { key, admin: true });

  if (server) set(`mcpServers/${SOLE_SERVER}`, '', server);
  set('listen/host', 'MCP_REST_HOST', environment.MCP_REST_HOST || undefined);
  set('listen/port', 'MCP_REST_PORT', environment.MCP_REST_PORT || undefined);
  set('redis', 'MCP_REST_REDIS_URL', environment.MCP_REST_REDIS_URL || undefined);
  set('stateDir', 'MCP_REST_STATE_DIR', fromHere(environment.MCP_REST_STATE_DIR || undefined));
  set('logLevel', 'MCP_REST_LOG_LEVEL', environment.MCP_REST_LOG_LEVEL?.toLowerCase() || undefined);
  // An empty key is an error and not "no key": it usually means that a secret was not filled in.
  set('callers/keys/api-key', 'MCP_REST_API_KEY', adminKey(environment.MCP_REST_API_KEY));

  set('listen/host', '--host', flags.host);
  set('listen/port', '--port', flags.port);
  set('listen/rootPath', '--root-path', flags['root-path']);
  set('listen/corsAllowOrigins', '--cors-allow-origins', list(flags['cors-allow-origins']));
  set('listen/sslCertfile', '--ssl-certfile', fromHere(flags['ssl-certfile']));
  set('listen/sslKeyfile', '--ssl-keyfile', fromHere(flags['ssl-keyfile']));
  set('logLevel', '--log-level', flags['log-level']?.toLowerCase());
  set('callers/keys/api-key', '--api-key', adminKey(flags['api-key']));
  set('mcpServers/*/timeout', '--timeout', flags.timeout);
  set('mcpServers/*/cache/ttl', '--cache-ttl', flags['cache-ttl']);
  set('mcpServers/*/cache/tools', '--cache-tools', list(flags['cache-tools']));
  set('mcpServers/*/type', '--type', flags.type && transportName(flags.type));
  set('mcpServers/*/auth', '--passthrough', flags.passthrough && { type: 'passthrough' });
  for (const [name, value] of Object.entries(forChild)) set(`mcpServers/*/env/${name}`, '--env', value, 'command');

  // One credential must not go to every server of a config. For a subcommand, --header is the caller's own.
  const forOneServer = (['type', 'passthrough', 'header'] as const).find(
    (name) => name in flags && (name !== 'header' || subcommand === 'serve'),
  );
  if (!server && forOneServer)
    throw new UsageError(
      `--${forOneServer} is for one server on the command line. With a config, set it on the server there.`,
    );
  if (server && flags['cache-tools'] && flags['cache-ttl'] === undefined) {
    throw new UsageError('--cache-tools needs --cache-ttl, such as --cache-ttl 5m.');
  }
  if (server && flags.header) set('mcpServers/*/headers', '--header', headersFrom(flags));
  return overrides;
}

/** Reads everything afresh each time, so that a reload sees a changed env file too. */
export function configFrom(line: CommandLine): Config {
  const { flags, server } = line;
  const fromFile = flags['env-path'] === undefined ? {} : readEnvFile(flags['env-path']);
  const given = variablesFrom(flags);
  const environment = { ...process.env, ...fromFile, ...given };
  const file = server ? undefined : (flags.config ?? (environment.MCP_REST_CONFIG || undefined));
  if (!server && file === undefined) {
    throw new UsageError(
      'Name a server: mcp-rest -- <command>, mcp-rest <url>, or mcp-rest --config <file>. See --help.',
    );
  }
  // With a config, the file may hold every server's secrets, so each child gets only what its own `env` names.
  const forChild = Object.entries({ ...(server && fromFile), ...given }).filter(
    ([name]) => !name.startsWith('MCP_REST_'),
  );
  return loadConfig({ file, environment, overrides: overridesFrom(line, environment, Object.fromEntries(forChild)) });
}
