// The functions that programs.ts names, for the keys that need more than a new name. Each returns settings of ours,
// which are merged into the server. A value of the wrong kind is passed on as it is, for the schema to refuse.

import { matcher } from '../../base/patterns.js';
import { isObject, type JsonObject } from '../../json/json.js';
import type { Fail } from '../setting-error.js';
import type { Environment } from '../variables.js';

export type Rewrite = (
  value: unknown,
  context: { fail: Fail; environment: Environment; server: JsonObject },
) => JsonObject;

const fieldsOf = (value: unknown): JsonObject => (isObject(value) ? value : {});
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const isServer = (value: unknown): boolean =>
  ['command', 'url', 'serverUrl', 'httpUrl', 'baseUrl', 'cmd', 'uri'].some((key) => key in fieldsOf(value));

export const holdsServers = (value: unknown): boolean => Object.values(fieldsOf(value)).some(isServer);

/** Refuses a key unless it is turned off or has its `usual` value. */
export function refused(advice: string, usual?: string): Rewrite {
  return (value, { fail }) => (value === false || value === usual ? {} : fail(`cannot be followed. ${advice}`));
}

export const transportName = (written: string): string =>
  written
    .toLowerCase()
    .replace(/^streamable([-_ ]?http)?$/, 'http')
    .replace(/^local$/, 'stdio');

export const transport: Rewrite = (type) => {
  if (typeof type !== 'string') return { type };
  return type === 'remote' ? {} : { type: transportName(type) };
};

export const enabled: Rewrite = (value, { fail }) => {
  if (!/^(true|false)$/.test(String(value))) fail('must be true or false.');
  return String(value) === 'false' ? { disabled: true } : {};
};

/** opencode writes a command as a list, and older versions of Zed as an object. */
export const command: Rewrite = (value) => {
  if (Array.isArray(value)) return { command: value[0], args: value.slice(1) };
  if (!isObject(value)) return { command: value };
  const { path, ...rest } = value;
  return { command: path, ...rest };
};

/** A list names the tools to serve, unless all that it does is turn some off. An object holds our settings for tools. */
export const tools: Rewrite = (value, { fail }) => {
  if (!Array.isArray(value)) {
    const withoutCodexKeys = ({ approval_mode, output_token_limit, ...ours }: JsonObject) => ours;
    const adapted = Object.entries(fieldsOf(value)).map(([name, one]) => [
      name,
      isObject(one) ? withoutCodexKeys(one) : one,
    ]);
    return { tools: isObject(value) ? Object.fromEntries(adapted) : value };
  }
  const nameOf = (one: unknown) => (isObject(one) ? (one.name ?? fail('holds a tool that has no name.')) : one);
  const isOff = (one: unknown) => fieldsOf(one).enabled === false || fieldsOf(one).disabled === true;
  if (value.length > 0 && value.every(isOff)) return { disabledTools: value.map(nameOf) };
  return { enabledTools: value.filter((one) => !isOff(one)).map(nameOf) };
};

/** Our names for the keys of other programs' `oauth` blocks. */
const OAUTH_KEYS = new Map(
  Object.entries({
    CLIENT_ID: 'clientId',
    client_id: 'clientId',
    CLIENT_SECRET: 'clientSecret',
    client_secret: 'clientSecret',
    redirect_uri: 'redirectUri',
    callback_url: 'redirectUri',
    authorization_url: 'authorizationUrl',
    token_url: 'tokenUrl',
  }),
);

/** These say where a program keeps its tokens, or repeat what the gateway finds out by itself. */
const IGNORED_OAUTH_KEY =
  /^(server_url|storage_type|use_loopback|authServerMetadataUrl|token_exchange_method|skip_code_challenge_check|revocation_endpoint|\w+_supported)$/;

export const oauth: Rewrite = (value) => {
  const { enabled = true, client_metadata, callback_port, callbackPort, scope, scopes, ...rest } = fieldsOf(value);
  if (!value || !enabled) return {};
  const metadata = fieldsOf(client_metadata);
  const port = callback_port ?? callbackPort;
  const wanted = scopes ?? scope ?? metadata.scope;
  const renamed = Object.entries(rest)
    .filter(([key]) => !IGNORED_OAUTH_KEY.test(key))
    .map(([key, one]) => [OAUTH_KEYS.get(key) ?? key, one]);
  return {
    auth: {
      type: 'oauth',
      redirectUri: listOf(metadata.redirect_uris)[0] ?? (port && `http://localhost:${port}/callback`),
      scopes: typeof wanted === 'string' ? wanted.split(' ').filter(Boolean) : wanted,
      ...Object.fromEntries(renamed),
    },
  };
};

/** A word is short for an object of that type. Cursor keeps its OAuth client here. */
export const auth: Rewrite = (value, context) => {
  if (typeof value === 'string') return { auth: { type: value } };
  return 'CLIENT_ID' in fieldsOf(value) ? oauth(value, context) : { auth: value };
};

export const headerForwarding: Rewrite = (value, { fail }) => {
  const { enabled, whitelist, blacklist } = fieldsOf(value);
  if (!enabled) return {};
  const names = listOf(whitelist).map(String);
  if (names.length === 0 || listOf(blacklist).length > 0 || names.some((name) => name.includes('*'))) {
    const instead = '"auth": { "type": "passthrough", "headers": { "Authorization": "authorization" } }';
    fail(`must name each header to forward. Write ${instead} instead.`);
  }
  return { auth: { type: 'passthrough', headers: Object.fromEntries(names.map((name) => [name, name])) } };
};

/** A key alone is a bearer token. LibreChat's object also says how it is sent, and whether each user has their own. */
export const apiKey: Rewrite = (value, { fail }) => {
  const {
    key,
    source,
    authorization_type: type = 'bearer',
    custom_header,
  } = isObject(value) ? value : ({ key: value } as JsonObject);
  const header = type === 'custom' ? String(custom_header ?? 'X-Api-Key') : 'Authorization';
  if (source === 'user') return { auth: { type: 'passthrough', headers: { [header]: header } } };
  if (typeof key !== 'string') fail('holds no key.');
  const scheme = type === 'custom' ? '' : type === 'basic' ? 'Basic ' : 'Bearer ';
  return { headers: { [header]: `${scheme}${key}` } };
};

export const requestOptions: Rewrite = (value, { fail }) => {
  const { headers, timeout, verifySsl, ...rest } = fieldsOf(value);
  const [other] = verifySsl === false ? ['verifySsl'] : Object.keys(rest);
  if (other) fail('cannot be followed. Set a proxy in HTTPS_PROXY, and an authority in NODE_EXTRA_CA_CERTS.', other);
  return { headers, timeout: timeout && `${timeout}s` };
};

export const requestInit: Rewrite = (value, { fail }) => {
  const { headers, ...rest } = fieldsOf(value);
  const [other] = Object.keys(rest);
  return other ? fail('cannot be followed. Only headers can be set here.', other) : { headers };
};

/** Codex leaves out what would come from a variable that is not set. */
function fromVariables(pairs: [string, unknown][], environment: Environment): JsonObject {
  const filled = pairs.filter(([, variable]) => environment[String(variable)]);
  return Object.fromEntries(filled.map(([name, variable]) => [name, `\${${variable}}`]));
}

export const forwardedVariables: Rewrite = (value, { environment }) => {
  const names = listOf(value).map((one) => String(fieldsOf(one).name ?? one));
  return {
    env: fromVariables(
      names.map((name) => [name, name]),
      environment,
    ),
  };
};

/** Goose takes these from its store of secrets, and we from the environment. For a URL they only serve its headers. */
export const requiredVariables: Rewrite = (value, { server }) =>
  server.uri ? {} : { env: Object.fromEntries(listOf(value).map((name) => [name, `\${${name}}`])) };

export const headersFromVariables: Rewrite = (value, { environment }) => ({
  headers: fromVariables(Object.entries(fieldsOf(value)), environment),
});

export function geminiServerLists(file: JsonObject, server: string): JsonObject {
  const { allowed = file.allowMCPServers, excluded = file.excludeMCPServers } = fieldsOf(file.mcp);
  const isOff = listOf(excluded).includes(server) || (listOf(allowed).length > 0 && !listOf(allowed).includes(server));
  return isOff ? { disabled: true } : {};
}

/** opencode's patterns match `server_tool`. Returns the patterns for the names of that server's own tools. */
function toolPatterns(pattern: string, server: string): string[] {
  const prefix = `${server}_`;
  if (pattern === server) return ['*'];
  // Each way of matching the prefix leaves a rest of the pattern. A `*` that the prefix ends in can match further.
  return [...pattern].flatMap((char, index) =>
    matcher([pattern.slice(0, index + Number(char === '*'))])(prefix) ? [pattern.slice(index)] : [],
  );
}

/** The last rule that matches wins there. We keep a tool off where our two lists cannot say the same. */
export function opencodeToolRules({ tools, permission }: JsonObject, server: string): JsonObject {
  let disabledTools: string[] = [];
  let enabledTools: string[] | undefined;
  for (const [pattern, rule] of [...Object.entries(fieldsOf(tools)), ...Object.entries(fieldsOf(permission))]) {
    const isOff = rule === false || rule === 'deny';
    const patterns = toolPatterns(isOff ? pattern.replaceAll('?', '*') : pattern, server);
    if (patterns.includes('*')) [enabledTools, disabledTools] = [isOff ? [] : undefined, []];
    else if (isOff) disabledTools.push(...patterns);
    else enabledTools?.push(...patterns);
  }
  return { enabledTools, disabledTools };
}
