// Resolves checked settings into a Config, and checks the rules that span several of the file's blocks.

import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Config, ServerConfig } from './config.js';
import { resolveLimits } from './limits.js';
import { resolveRoutes } from './routes.js';
import type { FileSettings } from './schema.js';
import { fixedCredentials } from './secrets.js';
import { resolveServer } from './server.js';
import { SettingError } from './setting-error.js';
import type { Environment, Variables } from './variables.js';

export interface Origin {
  file: string | undefined;
  /** Relative paths start here. */
  folder: string;
  soleServer: boolean;
  environment: Environment;
  variables: Variables;
  warnings: string[];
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

function checkCombinations({ listen, redis, secret, callers, record, replay }: FileSettings, servers: ServerConfig[]) {
  if (!listen.sslCertfile !== !listen.sslKeyfile) {
    const given = listen.sslKeyfile ? 'sslKeyfile' : 'sslCertfile';
    throw new SettingError(['listen', given], 'needs both a certificate and a key.');
  }
  if (redis && !secret && servers.some(({ auth }) => auth?.type === 'oauth')) {
    throw new SettingError(['secret'], 'is required with redis and OAuth: it encrypts the grants in Redis.');
  }
  if (record && replay) throw new SettingError(['record'], 'cannot be used during a replay. Keep one of the two.');
  const exchanging = servers.find(({ auth }) => auth?.type === 'token_exchange');
  if (exchanging && !callers?.jwt) {
    throw new SettingError(
      ['mcpServers', exchanging.name, 'auth'],
      "exchanges the caller's JWT, so it needs callers.jwt.",
    );
  }
}

/** A server named by its URL alone uses the grant that `mcp-rest login <url>` made, if there is one. */
function withOptionalGrant(server: ServerConfig): ServerConfig {
  const isOpen = !server.auth && 'url' in server.endpoint && !server.endpoint.headers.authorization;
  return isOpen ? { ...server, auth: { type: 'oauth', scopes: [], optional: true } } : server;
}

function recordingOf({ record, replay }: FileSettings, folder: string): ServerConfig['recording'] {
  if (replay) return { mode: 'replay', folder: resolve(folder, replay) };
  return record ? { mode: 'record', folder: resolve(folder, record) } : undefined;
}

function resolveServers(settings: FileSettings, { folder, variables }: Origin): ServerConfig[] {
  const { mcpServers, routes, limits } = settings;
  const recording = recordingOf(settings, folder);
  return Object.entries(mcpServers)
    .filter(([, server]) => !server.disabled)
    .map(([name, server]) => {
      // What a route fixes is sent to this server too, and so may come back in its errors.
      const fromRoutes = Object.entries(routes)
        .filter(([, { tool }]) => tool.startsWith(`${name}/`))
        .flatMap(([key, { fixed }]) => [...fixedCredentials(fixed), ...variables.usedUnder('routes', key, 'fixed')]);
      const values = [...variables.usedUnder('mcpServers', name), ...fromRoutes];
      return resolveServer(name, server, { folder, timeout: limits.timeout, recording, values });
    });
}

export function resolveConfig(settings: FileSettings, origin: Origin): Config {
  const { file, folder, soleServer, environment, variables } = origin;
  const { listen, logLevel, redis, audit, replay } = settings;
  const servers = resolveServers(settings, origin);
  checkCallers(settings);
  checkCombinations(settings, servers);
  const inFolder = (path: string | undefined) => path && resolve(folder, path);
  const store = redis ? 'redis' : settings.store;
  const stateHome = environment.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return {
    file,
    soleServer,
    warnings: origin.warnings,
    secretFiles: [...variables.files],
    listen: { ...listen, sslCertfile: inFolder(listen.sslCertfile), sslKeyfile: inFolder(listen.sslKeyfile) },
    store,
    redis,
    secret: settings.secret,
    stateDir: inFolder(settings.stateDir) ?? join(stateHome, 'mcp-rest'),
    logLevel: logLevel === 'warning' ? 'warn' : logLevel,
    audit: audit && { ...audit, file: resolve(folder, audit.file) },
    limits: resolveLimits(settings.limits, store),
    callers: settings.callers,
    openapi: settings.openapi,
    contract: inFolder(settings.contract),
    routes: resolveRoutes(settings.routes, servers),
    servers: soleServer && !replay ? servers.map(withOptionalGrant) : servers,
  };
}
