// Rewrites what other programs' config files say into our own settings.

import { nearest } from '../base/text.js';
import { isObject, type JsonObject } from '../json/json.js';
import { fileSchema } from './schema.js';
import { type Path, SettingError } from './source.js';

/** These keys of a server matter only to an editor or a chat client. */
const IGNORED_KEYS = new Set([
  ...['autoApprove', 'alwaysAllow', 'trust', 'description', 'name', 'icon', 'gallery', 'version', 'dev'],
  ...['source', 'watchPaths', 'isActive', 'fromGalleryId', 'comment', '_comment', '$comment', '//'],
]);

const RENAMED_KEYS = new Map(
  Object.entries({
    serverUrl: 'url',
    httpUrl: 'url',
    transport: 'type',
    transportType: 'type',
    disabled_tools: 'disabledTools',
    excludeTools: 'disabledTools',
    includeTools: 'enabledTools',
  }),
);

const OUR_TOP_KEYS = Object.keys(fileSchema.shape);
/** These are our settings, but not at the top of the file, where ignoring one could leave the gateway open. */
const MISPLACED_KEY = /^(host|port|rootPath|api_?Key|keys|jwt|auth|cache|timeout|rateLimit|concurrency|headers)$/i;

function fromHeaderForwarding(setting: unknown, path: Path): JsonObject | undefined {
  if (!isObject(setting) || !setting.enabled) return undefined;
  const names = Array.isArray(setting.whitelist) ? setting.whitelist.map(String) : [];
  const hasBlacklist = Array.isArray(setting.blacklist) && setting.blacklist.length > 0;
  if (names.length === 0 || hasBlacklist || names.some((name) => name.includes('*'))) {
    const instead = '"auth": { "type": "passthrough", "headers": { "Authorization": "authorization" } }';
    throw new SettingError(path, `must name each header to forward. Write ${instead} instead.`);
  }
  return { type: 'passthrough', headers: Object.fromEntries(names.map((name) => [name, name])) };
}

function fromOAuth(setting: unknown): JsonObject | undefined {
  if (!setting) return undefined;
  const { client_metadata: metadata, callback_port: port, ...rest } = isObject(setting) ? setting : ({} as JsonObject);
  const { redirect_uris: uris, scope } = isObject(metadata) ? metadata : ({} as JsonObject);
  const { server_url: _url, storage_type: _storage, use_loopback: _loopback, ...ours } = rest;
  return {
    type: 'oauth',
    redirectUri: Array.isArray(uris) ? uris[0] : port && `http://localhost:${port}/callback`,
    scopes: typeof scope === 'string' ? scope.split(' ') : undefined,
    ...ours,
  };
}

function fromCursorAuth({ CLIENT_ID, CLIENT_SECRET, ...rest }: JsonObject): JsonObject {
  return { type: 'oauth', clientId: CLIENT_ID, clientSecret: CLIENT_SECRET, ...rest };
}

export const transportName = (written: string): string =>
  written
    .toLowerCase()
    .replace(/^streamable[-_ ]?http$/, 'http')
    .replace(/^local$/, 'stdio');

function adaptServer(written: JsonObject, path: Path): JsonObject {
  const server: JsonObject = {};
  const set = (key: string, value: unknown, from: string) => {
    if (value === undefined || value === null) return;
    if (key in server) throw new SettingError([...path, from], `sets ${key}, as another key here does. Keep one.`);
    server[key] = value;
  };
  for (const [key, value] of Object.entries(written)) {
    if (key === 'oauth') set('auth', fromOAuth(value), key);
    else if (key === 'client_header_forwarding') set('auth', fromHeaderForwarding(value, [...path, key]), key);
    else if (key === 'auth' && typeof value === 'string') set(key, { type: value }, key);
    else if (key === 'auth' && isObject(value) && 'CLIENT_ID' in value) set(key, fromCursorAuth(value), key);
    else if (key === 'tools' && Array.isArray(value)) set('enabledTools', value, key);
    else if (key !== 'enabled' && !IGNORED_KEYS.has(key)) set(RENAMED_KEYS.get(key) ?? key, value, key);
  }
  if (typeof server.type === 'string') server.type = transportName(server.type);
  if (isObject(server.env)) server.env = Object.fromEntries(Object.entries(server.env).filter(([, v]) => v !== null));
  return server;
}

/** Most programs keep their servers under `mcpServers`, as we do. The other two places are VS Code's. */
function findServers(file: JsonObject): { servers: unknown; path: Path } {
  const found = [
    { servers: file.mcpServers, path: ['mcpServers'] },
    { servers: file.servers, path: ['servers'] },
    { servers: isObject(file.mcp) ? file.mcp.servers : undefined, path: ['mcp', 'servers'] },
  ].filter(({ servers }) => servers !== undefined);
  if (found[1]) throw new SettingError(found[1].path, `stands beside ${found[0]?.path[0]}. Keep one block of servers.`);
  return found[0] ?? { servers: undefined, path: ['mcpServers'] };
}

const isDisabled = (server: unknown) => isObject(server) && (server.disabled === true || server.enabled === false);

/** Returns settings in our own shape, and the path under which the file keeps its servers. */
export function adaptDialects(file: JsonObject): { settings: JsonObject; serversPath: Path } {
  const { servers, path: serversPath } = findServers(file);
  // Other programs keep their own settings at the top, so a key there is checked only if it resembles ours.
  const ours = Object.entries(file).filter(
    ([key, value]) => value !== null && key !== 'servers' && (MISPLACED_KEY.test(key) || nearest(key, OUR_TOP_KEYS)),
  );
  const adapted =
    isObject(servers) &&
    Object.entries(servers)
      .filter(([, server]) => !isDisabled(server))
      .map(([name, server]) => [name, isObject(server) ? adaptServer(server, ['mcpServers', name]) : server]);
  const mcpServers = adapted ? Object.fromEntries(adapted) : servers;
  return { settings: { ...Object.fromEntries(ours), mcpServers }, serversPath };
}
