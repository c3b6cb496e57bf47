// Turns the command line and the environment into a config. A flag beats the environment, which beats the file.

import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import querystring from 'node:querystring';
import { UsageError } from '../base/errors.js';
import { type Config, SOLE_SERVER } from '../config/config.js';
import { transportName } from '../config/dialects/rewrites.js';
import { loadConfig } from '../config/load.js';
import { type Override, override, storeOverrides } from '../config/overrides.js';
import { readEnvFile } from '../config/source.js';
import type { Environment } from '../config/variables.js';
import type { JsonObject } from '../json/json.js';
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

const adminKey = (key: string | undefined) => (key === undefined ? undefined : { key, admin: true });

function environmentOverrides(environment: Environment): Override[] {
  const { MCP_REST_HOST, MCP_REST_PORT, MCP_REST_LOG_LEVEL, MCP_REST_API_KEY } = environment;
  // For a Service named mcp-rest, Kubernetes sets MCP_REST_PORT to its address, such as tcp://10.0.0.7:80.
  const port = /^(tcp|udp|sctp):\/\//.test(MCP_REST_PORT ?? '') ? undefined : MCP_REST_PORT;
  return [
    storeOverrides(environment),
    override('listen/host', 'MCP_REST_HOST', MCP_REST_HOST || undefined),
    override('listen/port', 'MCP_REST_PORT', port || undefined),
    override('logLevel', 'MCP_REST_LOG_LEVEL', MCP_REST_LOG_LEVEL?.toLowerCase() || undefined),
    // An empty key is an error and not "no key": it usually means that a secret was not filled in.
    override('callers/keys/api-key', 'MCP_REST_API_KEY', adminKey(MCP_REST_API_KEY)),
  ].flat();
}

function flagOverrides({ flags, server }: CommandLine): Override[] {
  return [
    override('listen/host', '--host', flags.host),
    override('listen/port', '--port', flags.port),
    override('listen/rootPath', '--root-path', flags['root-path']),
    override('listen/corsAllowOrigins', '--cors-allow-origins', list(flags['cors-allow-origins'])),
    override('listen/sslCertfile', '--ssl-certfile', fromHere(flags['ssl-certfile'])),
    override('listen/sslKeyfile', '--ssl-keyfile', fromHere(flags['ssl-keyfile'])),
    override('logLevel', '--log-level', flags['log-level']?.toLowerCase()),
    override('store', '--store', flags.store),
    override('record', '--record', fromHere(flags.record)),
    override('replay', '--replay', fromHere(flags.replay)),
    override('callers/keys/api-key', '--api-key', adminKey(flags['api-key'])),
    override('mcpServers/*/timeout', '--timeout', flags.timeout),
    override('mcpServers/*/cache/ttl', '--cache-ttl', flags['cache-ttl']),
    override('mcpServers/*/cache/tools', '--cache-tools', list(flags['cache-tools'])),
    override('mcpServers/*/coerce', '--coerce', flags.coerce),
    override('mcpServers/*/result', '--result', flags.result),
    override('mcpServers/*/type', '--type', flags.type && transportName(flags.type)),
    override('mcpServers/*/protocolVersion', '--protocol-version', flags['protocol-version']),
    override('mcpServers/*/auth', '--passthrough', flags.passthrough && { type: 'passthrough' }),
    override('mcpServers/*/headers', '--header', server && flags.header && headersFrom(flags)),
  ].flat();
}

function checkServerFlags({ flags, server, subcommand }: CommandLine): void {
  // One credential must not go to every server of a config. For a subcommand, --header is the caller's own.
  const forOneServer = (['type', 'passthrough', 'header'] as const).find(
    (name) => name in flags && (name !== 'header' || subcommand === 'serve'),
  );
  if (!server && forOneServer) {
    throw new UsageError(
      `--${forOneServer} is for one server on the command line. With a config, set it on the server there.`,
    );
  }
  if (server && flags['cache-tools'] && flags['cache-ttl'] === undefined) {
    throw new UsageError('--cache-tools needs --cache-ttl, such as --cache-ttl 5m.');
  }
}

/** A recording has a folder for each server, so it can be replayed with no config. The command is never run. */
function recordedServers(folder: string): JsonObject {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const recorded = names.filter((name) => existsSync(join(folder, name, 'tools.json')));
  if (recorded.length === 0) throw new UsageError(`${folder} holds no recording. Make one with --record.`);
  return Object.fromEntries(recorded.map((name) => [querystring.unescape(name), { command: 'replay' }]));
}

function serversWithoutFile({ server, flags, subcommand }: CommandLine): JsonObject {
  if (server) return { [SOLE_SERVER]: server };
  if (flags.replay !== undefined) return recordedServers(flags.replay);
  // These two need only the store.
  if (subcommand === 'usage' || subcommand === 'purge') return {};
  throw new UsageError(
    'Name a server: mcp-rest -- <command>, mcp-rest <url>, or mcp-rest --config <file>. See --help.',
  );
}

/** Reads everything afresh each time, so that a reload sees a changed env file too. */
export function configFrom(line: CommandLine): Config {
  const { flags, server } = line;
  const fromFile = flags['env-path'] === undefined ? {} : readEnvFile(flags['env-path']);
  const given = variablesFrom(flags);
  const environment = { ...process.env, ...fromFile, ...given };
  const file = server ? undefined : (flags.config ?? (environment.MCP_REST_CONFIG || undefined));
  const servers = file === undefined ? serversWithoutFile(line) : undefined;
  checkServerFlags(line);
  // With a config, the file may hold every server's secrets, so each child gets only what its own `env` names.
  const forChild = Object.entries({ ...(server && fromFile), ...given }).filter(
    ([name]) => !name.startsWith('MCP_REST_'),
  );
  const overrides = [
    override('mcpServers', '', servers),
    environmentOverrides(environment),
    flagOverrides(line),
    ...forChild.map(([name, value]) => override(`mcpServers/*/env/${name}`, '--env', value, 'command')),
  ].flat();
  return loadConfig({ file, environment, overrides });
}
