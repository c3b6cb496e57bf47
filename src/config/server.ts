// Resolves one server's settings into a ServerConfig, and checks the rules that span several settings.

import { resolve } from 'node:path';
import type { CommandEndpoint, Endpoint, PassthroughConfig, RemoteEndpoint, ServerConfig } from './config.js';
import type { AuthSettings, ServerSettings } from './schema.js';
import { secretsOf } from './secrets.js';
import { type Fail, failAt } from './setting-error.js';
import { readEnvFile } from './source.js';

/** These headers frame a request or carry the protocol, so only the transport may set them. */
const RESERVED_HEADER = /^(content-length|transfer-encoding|connection|keep-alive|upgrade|expect|mcp-session-id)$/;

const lowerKeys = (record: Record<string, string>) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name.toLowerCase(), value]));

function commandEndpoint(settings: ServerSettings, folder: string, fail: Fail): CommandEndpoint {
  const { type = 'stdio', command = '', args, env, envFile, cwd, headers } = settings;
  if (type !== 'stdio' && type !== 'lines') fail(`is "${type}", which needs a url in place of a command.`, 'type');
  if (Object.keys(headers).length > 0) fail('applies to a url. Give a command its settings in env.', 'headers');
  const fromFile = envFile && readEnvFile(resolve(folder, envFile));
  return { type, command, args, env: { ...fromFile, ...env }, cwd: cwd && resolve(folder, cwd) };
}

function remoteEndpoint(settings: ServerSettings, fail: Fail): RemoteEndpoint {
  const { type = 'detect', env, envFile } = settings;
  if (type === 'stdio' || type === 'lines') fail(`is "${type}", which needs a command in place of a url.`, 'type');
  if (envFile || Object.keys(env).length > 0) {
    fail('applies to a command. Give a url its settings in headers.', envFile ? 'envFile' : 'env');
  }
  const url = new URL(settings.url as string);
  const headers = lowerKeys(settings.headers);
  if (url.username || url.password) {
    headers.authorization ??= `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`), 'latin1').toString('base64')}`;
    url.username = url.password = '';
  }
  const reserved = Object.keys(headers).find((name) => RESERVED_HEADER.test(name));
  if (reserved) fail(`cannot set ${reserved}: the transport does that.`, 'headers');
  return { type, url: url.href, headers };
}

function passthrough(auth: Extract<AuthSettings, { type: 'passthrough' }>, endpoint: Endpoint, fail: Fail) {
  const remote = 'url' in endpoint;
  if (remote && auth.env) fail('applies to a command. For a url, map headers.', 'auth', 'env');
  if (!remote && (!auth.env || auth.headers || auth.discoveryHeaders)) {
    fail('for a command must map variables: { "type": "passthrough", "env": { "TOKEN": "authorization" } }.', 'auth');
  }
  const mapping = Object.entries(auth.env ?? lowerKeys(auth.headers ?? { authorization: 'authorization' }));
  if (mapping.length === 0) fail('forwards nothing. Name a header.', 'auth');
  // A static value under a forwarded name must never stand in for a caller's missing credential.
  const staticValues = remote ? endpoint.headers : endpoint.env;
  const discovery = lowerKeys(auth.discoveryHeaders ?? {});
  for (const [name] of mapping) {
    if (remote && RESERVED_HEADER.test(name)) fail(`cannot set ${name}: the transport does that.`, 'auth', 'headers');
    if (staticValues[name] !== undefined) discovery[name] ??= staticValues[name];
    delete staticValues[name];
  }
  return {
    type: 'passthrough',
    forward: Object.fromEntries(mapping.map(([name, header]) => [name, header.toLowerCase()])),
    discovery: Object.keys(discovery).length > 0 ? discovery : undefined,
  } satisfies PassthroughConfig;
}

function resolveAuth(auth: AuthSettings | undefined, endpoint: Endpoint, fail: Fail): ServerConfig['auth'] {
  if (!auth) return undefined;
  if (auth.type === 'passthrough') return passthrough(auth, endpoint, fail);
  if (!('url' in endpoint)) fail(`is "${auth.type}", which applies to a url. Give a command its token in env.`, 'auth');
  if (endpoint.headers.authorization) fail('sets the Authorization header, as headers does. Keep one.', 'auth');
  if (auth.type !== 'oauth' && !auth.clientSecret === !auth.privateKey) {
    fail('needs either clientSecret or privateKey.', 'auth');
  }
  if (auth.clientSecret && !auth.clientId) fail('needs a clientId beside it.', 'auth', 'clientSecret');
  if (auth.type === 'oauth' && !auth.authorizationUrl !== !auth.tokenUrl) {
    fail('needs both authorizationUrl and tokenUrl, or neither.', 'auth');
  }
  return auth;
}

function checkTools({ type, tools, cache }: ServerSettings, fail: Fail): void {
  if (type === 'lines' && Object.keys(tools).length === 0) fail('must declare the tools of a lines server.', 'tools');
  for (const [name, tool] of Object.entries(tools)) {
    if (tool.inputSchema && type !== 'lines') fail('applies to a lines server only.', 'tools', name, 'inputSchema');
    const hasTtl = typeof tool.cache === 'object' && tool.cache.ttl !== undefined;
    if (tool.cache && !hasTtl && !cache) fail('needs a ttl, such as { "ttl": "5m" }.', 'tools', name, 'cache');
  }
}

export interface ServerContext {
  folder: string;
  timeout: number;
  recording: ServerConfig['recording'];
  /** The named values, such as variables, that were filled in for this server. */
  values: [name: string, value: string][];
}

export function resolveServer(name: string, settings: ServerSettings, context: ServerContext): ServerConfig {
  const fail: Fail = failAt('mcpServers', name);
  if (/^(-|\.{0,2})$/.test(name)) fail('cannot be a path segment. Rename the server.');
  if (!settings.command === !settings.url) fail('needs either a command or a url.');
  checkTools(settings, fail);
  const { type, command, args, env, envFile, cwd, url, headers, auth, disabled, protocolVersion, ...policy } = settings;
  const endpoint = url ? remoteEndpoint(settings, fail) : commandEndpoint(settings, context.folder, fail);
  if (protocolVersion && type === 'lines') fail('does not apply to a lines server.', 'protocolVersion');
  if (protocolVersion) endpoint.protocolVersion = protocolVersion;
  const secrets = secretsOf(settings, endpoint, context.values);
  return {
    ...policy,
    name,
    endpoint,
    auth: resolveAuth(auth, endpoint, fail),
    timeout: settings.timeout ?? context.timeout,
    invalidateOnWrite: (settings.cache || undefined)?.invalidateOnWrite ?? settings.invalidateOnWrite,
    caches: [settings, ...Object.values(settings.tools)].some(({ cache }) => cache),
    recording: context.recording,
    secrets,
  };
}
