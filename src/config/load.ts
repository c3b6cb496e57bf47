// Builds the config in fixed steps: read the file, rewrite other programs' dialects, fill in variables, apply flags and
// environment variables, check against the schema, and resolve each server. The outcome is a whole, frozen config or a
// UsageError that names the line or the flag at fault. Nothing is ever applied in part.

import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { UsageError } from '../base/errors.js';
import { likelySecrets } from '../base/secrets.js';
import { isObject, type JsonObject } from '../json/json.js';
import type { Config, ServerConfig } from './config.js';
import { adaptDialects } from './dialects.js';
import { type FileSettings, fileSchema } from './schema.js';
import { schemaErrors } from './schema-errors.js';
import { resolveServer } from './server.js';
import { type Path, readSource, SettingError } from './source.js';
import { type Environment, Variables } from './variables.js';

/** A setting from a flag or the environment. `*` in the path stands for every server. */
export interface Override {
  path: string[];
  value: unknown;
  /** How the user wrote it, such as `--port`. */
  origin: string;
  /** Limits `*` to the servers that have this key. */
  onlyWith?: string;
}

export interface ConfigInput {
  file: string | undefined;
  /** Where two overrides set the same path, the later one wins. */
  overrides: Override[];
  environment: Environment;
}

function applyOverride(settings: JsonObject, [key = '', ...rest]: string[], override: Override): void {
  const { value, onlyWith } = override;
  const isTarget = (name: string) => !onlyWith || onlyWith in Object(settings[name]);
  for (const name of key === '*' ? Object.keys(settings).filter(isTarget) : [key]) {
    if (rest.length === 0) settings[name] = structuredClone(value);
    else {
      settings[name] ||= {};
      if (isObject(settings[name])) applyOverride(settings[name], rest, override);
    }
  }
}

function deepFreeze<Value>(value: Value): Value {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

function checkCallers({ callers }: FileSettings): void {
  if (!callers) return;
  const keys = Object.entries(callers.keys);
  if (keys.length === 0 && !callers.jwt) throw new SettingError(['callers'], 'admits nobody. Add keys or jwt.');
  const owners = new Map<string, string>();
  for (const [name, { key }] of keys) {
    if (owners.has(key)) throw new SettingError(['callers', 'keys', name], `has the same key as ${owners.get(key)}.`);
    owners.set(key, name);
  }
  for (const [name, { allow = [] }] of [...keys, ...Object.entries(callers.jwt?.scopes ?? {})]) {
    const bare = allow.find((pattern) => !pattern.includes('/') && pattern !== '*');
    const place = name in callers.keys ? ['keys'] : ['jwt', 'scopes'];
    if (bare) throw new SettingError(['callers', ...place, name, 'allow'], `takes server/tool, such as "${bare}/*".`);
  }
}

/** A server named by its URL alone uses the grant that `mcp-rest login <url>` made, if there is one. */
function withOptionalGrant(server: ServerConfig): ServerConfig {
  const open = !server.auth && 'url' in server.endpoint && !server.endpoint.headers.authorization;
  return open ? { ...server, auth: { type: 'oauth', scopes: [], optional: true } } : server;
}

function assemble(settings: FileSettings, { file, environment }: ConfigInput, secrets: string[]): Config {
  const { mcpServers, listen, logLevel, stateDir, ...rest } = settings;
  const folder = file ? dirname(resolve(file)) : process.cwd();
  const servers = Object.entries(mcpServers)
    .filter(([, server]) => !server.disabled)
    .map(([name, server]) => resolveServer(name, server, { folder, timeout: rest.limits.timeout, secrets }));
  checkCallers(settings);
  if (!listen.sslCertfile !== !listen.sslKeyfile) {
    throw new SettingError(
      ['listen', listen.sslKeyfile ? 'sslKeyfile' : 'sslCertfile'],
      'needs both a certificate and a key.',
    );
  }
  if (rest.redis && !rest.secret && servers.some(({ auth }) => auth?.type === 'oauth')) {
    throw new SettingError(['secret'], 'is required with redis and OAuth: it encrypts the grants in Redis.');
  }
  const inFolder = (path: string | undefined) => path && resolve(folder, path);
  return {
    file,
    listen: { ...listen, sslCertfile: inFolder(listen.sslCertfile), sslKeyfile: inFolder(listen.sslKeyfile) },
    redis: rest.redis,
    secret: rest.secret,
    stateDir: inFolder(stateDir) ?? join(environment.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'mcp-rest'),
    logLevel: logLevel === 'warning' ? 'warn' : logLevel,
    limits: rest.limits,
    callers: rest.callers,
    servers: file ? servers : servers.map(withOptionalGrant),
  };
}

/** Reads, checks and freezes the config. Every error is a UsageError that says where it is. */
export function loadConfig(input: ConfigInput): Config {
  const { file, overrides, environment } = input;
  const source = file === undefined ? undefined : readSource(file);
  let serversPath: Path = ['mcpServers'];

  const locate = ({ path, message }: SettingError): string => {
    const override = overrides.findLast((one) => one.path.every((key, index) => key === '*' || key === path[index]));
    if (override?.origin) return `${override.origin} ${message}`;
    if (!source) return `${path.slice(2).join('.') || 'The server'} ${message}`;
    const written = path[0] === 'mcpServers' ? [...serversPath, ...path.slice(1)] : path;
    return `${file}:${source.lineOf(written) ?? 1}: ${written.join('.') || 'The file'} ${message}`;
  };

  try {
    let settings: JsonObject = {};
    const variables = new Variables(environment, file ?? '');
    if (source) {
      if (!isObject(source.value)) throw new SettingError([], 'must hold an object with an "mcpServers" block.');
      const adapted = adaptDialects(source.value);
      serversPath = adapted.serversPath;
      settings = variables.expand(adapted.settings) as JsonObject;
    }
    for (const override of overrides) applyOverride(settings, override.path, override);
    // Compiling a parser would take longer than the one parse that it serves.
    const { data, error } = fileSchema.safeParse(settings, { jitless: true });
    if (error) throw new UsageError(schemaErrors(error.issues).map(locate).join('\n'));
    return deepFreeze(assemble(data, input, likelySecrets(variables.used)));
  } catch (error) {
    throw error instanceof SettingError ? new UsageError(locate(error)) : error;
  }
}
