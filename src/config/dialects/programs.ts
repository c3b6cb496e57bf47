// What other programs write in their config files, as data. To support another program, add an entry here.
//
// Each key that a program documents is one of three kinds. It is ignored if it matters only to that program. It is
// rewritten if it limits tools or changes a call. It is refused if it does so in a way that the gateway cannot follow.
// People copy entries from one file to another, so these keys are understood in any file. Only what programs disagree on,
// such as the unit of a bare `timeout`, depends on which program the file is recognised as.

import type { JsonObject } from '../../json/json.js';
import * as rewrite from './rewrites.js';

export interface Program {
  name: string;
  /** Where its servers are listed, if not under `mcpServers`. */
  serversAt?: string[];
  /** Recognises its file by the path, written with forward slashes. */
  path?: RegExp;
  /** Recognises its file by the shape. */
  shape?: (file: JsonObject) => boolean;
  /** Keys of a server that suggest this program, where neither the path nor the shape shows one. */
  marks?: string[];
  /** The unit of a `timeout` that is a bare number. */
  timeoutUnit?: 's' | 'ms';
  /** Its own way to write a variable. The first group is what we write between `${` and `}`. */
  variable?: RegExp | RegExp[];
  /** Its keys at the top of the file that would be taken for ours. */
  topKeys?: string[];
  /** Returns the settings that the top of its file gives to one server. */
  fromTop?: (file: JsonObject, server: string) => JsonObject;
  ignored?: string[];
  /** Each key's name in our settings, or a function that rewrites it. */
  keys?: Record<string, string | rewrite.Rewrite>;
}

const SHELL_VARIABLE = /(?<![\w$])\$([A-Z_][A-Z\d_]*)\b/g;
const SET_A_HEADER = 'Put the header in "headers". A value can come from a file that is kept fresh, as ${file:<path>}.';

export const PROGRAMS: Program[] = [
  {
    name: 'many programs',
    ignored: ['name', 'title', 'description', 'icon', 'version', 'comment', '_comment', '$comment', '//'],
    keys: {
      type: rewrite.transport,
      transport: rewrite.transport,
      command: rewrite.command,
      tools: rewrite.tools,
      auth: rewrite.auth,
      oauth: rewrite.oauth,
      enabled: rewrite.enabled,
      disabled_tools: 'disabledTools',
    },
  },
  { name: 'mcpo', keys: { client_header_forwarding: rewrite.headerForwarding } },
  { name: 'VS Code', serversAt: ['mcp', 'servers'] },
  {
    name: 'VS Code',
    serversAt: ['servers'],
    ignored: ['gallery', 'dev', 'sandbox', 'fromGalleryId'],
    keys: { sandboxEnabled: rewrite.refused('The gateway has no sandbox. Run the command in a container.') },
  },
  {
    name: 'Claude Code',
    path: /\/\.(mcp|claude)\.json$/,
    timeoutUnit: 'ms',
    ignored: ['alwaysLoad'],
    keys: { headersHelper: rewrite.refused(SET_A_HEADER) },
  },
  { name: 'Copilot CLI', path: /\/\.copilot\/[^/]+$/, timeoutUnit: 'ms' },
  { name: 'Copilot in JetBrains', keys: { requestInit: rewrite.requestInit } },
  { name: 'Amp', serversAt: ['amp.mcpServers'] },
  { name: 'Windsurf', ignored: ['registry', '$typeName'], keys: { serverUrl: 'url' } },
  {
    name: 'Cline',
    path: /\/cline_mcp_settings\.json$/,
    marks: ['autoApprove', 'transportType'],
    timeoutUnit: 's',
    ignored: ['autoApprove'],
    keys: { transportType: rewrite.transport },
  },
  {
    name: 'Roo Code',
    path: /\/(mcp_settings|\.(roo|kilocode)\/mcp)\.json$/,
    marks: ['alwaysAllow', 'watchPaths'],
    timeoutUnit: 's',
    ignored: ['alwaysAllow', 'watchPaths'],
  },
  { name: 'Kiro and Amazon Q', path: /\/(\.kiro|\.?amazonq)\//, marks: ['autoApprove'], timeoutUnit: 'ms' },
  { name: 'Cherry Studio', keys: { isActive: rewrite.enabled, baseUrl: (url) => ({ url: url || undefined }) } },
  { name: 'Warp', ignored: ['start_on_launch'], keys: { working_directory: 'cwd' } },
  {
    name: 'Gemini CLI',
    path: /\/(\.(gemini|qwen)\/settings|gemini-extension)\.json$/,
    marks: ['trust', 'httpUrl', 'includeTools', 'excludeTools'],
    timeoutUnit: 'ms',
    variable: SHELL_VARIABLE,
    fromTop: rewrite.geminiServerLists,
    ignored: ['trust', 'extensionName'],
    keys: {
      httpUrl: 'url',
      includeTools: 'enabledTools',
      excludeTools: 'disabledTools',
      authProviderType: rewrite.refused('Set "auth" instead.', 'dynamic_discovery'),
    },
  },
  {
    name: 'Zed',
    serversAt: ['context_servers'],
    shape: (file) => 'context_servers' in file,
    timeoutUnit: 's',
    fromTop: ({ context_server_timeout: timeout }) => ({ timeout }),
    ignored: ['source', 'settings', 'remote'],
  },
  {
    name: 'opencode',
    serversAt: ['mcp'],
    // Other programs use `mcp` too, with other names for the types and another unit of time.
    shape: (file) => Object.values(file.mcp ?? {}).some((server) => /^(local|remote)$/.test(server?.type)),
    timeoutUnit: 'ms',
    variable: /(?<!\$)\{((?:env|file):[^}]+)\}/g,
    topKeys: ['logLevel'],
    fromTop: rewrite.opencodeToolRules,
    keys: { environment: 'env' },
  },
  {
    name: 'Crush',
    path: /\/\.?crush\.json$/,
    shape: (file) => String(file.$schema).endsWith('/crush.json'),
    timeoutUnit: 's',
    // The gateway runs no shell. `$(echo $NAME)` is read as that variable, and any other command is an error.
    variable: [/\$\((?:echo \$)?([^)]+)\)/g, SHELL_VARIABLE],
  },
  {
    name: 'Goose',
    serversAt: ['extensions'],
    shape: (file) => rewrite.holdsServers(file.extensions),
    timeoutUnit: 's',
    ignored: ['bundled', 'display_name'],
    keys: {
      cmd: 'command',
      uri: 'url',
      envs: 'env',
      env_keys: rewrite.requiredVariables,
      available_tools: (names) => (Array.isArray(names) && names.length === 0 ? {} : { enabledTools: names }),
    },
  },
  {
    name: 'Codex',
    serversAt: ['mcp_servers'],
    shape: (file) => 'mcp_servers' in file,
    ignored: [
      ...['startup_timeout_sec', 'startup_timeout_ms', 'startup_readiness', 'required', 'omit_tools_from'],
      ...['supports_parallel_tool_calls', 'default_tools_approval_mode', 'tool_input_schema_max_bytes'],
    ],
    keys: {
      enabled_tools: 'enabledTools',
      http_headers: 'headers',
      tool_timeout_sec: (seconds) => ({ timeout: `${seconds}s` }),
      bearer_token: rewrite.apiKey,
      bearer_token_env_var: (name) => ({ headers: { Authorization: `Bearer \${${name}}` } }),
      env_vars: rewrite.forwardedVariables,
      env_http_headers: rewrite.headersFromVariables,
      scopes: (scopes) => ({ auth: { type: 'oauth', scopes } }),
      oauth_resource: (resource) => ({ auth: { type: 'oauth', resource } }),
      http_headers_helper: rewrite.refused(SET_A_HEADER),
      environment_id: rewrite.refused('The gateway runs every command on its own machine.', 'local'),
    },
  },
  {
    name: 'Continue',
    shape: (file) => Array.isArray(file.mcpServers),
    variable: /\$\{\{\s*(?:secrets|inputs)\.(\w+)\s*\}\}/g,
    ignored: ['serverName', 'faviconUrl', 'sourceFile', 'connectionTimeout'],
    keys: { requestOptions: rewrite.requestOptions },
  },
  {
    name: 'LibreChat',
    path: /\/librechat[^/]*\.ya?ml$/,
    shape: (file) => 'version' in file && ['endpoints', 'interface', 'mcpSettings'].some((key) => key in file),
    marks: ['initTimeout', 'serverInstructions', 'chatMenu', 'customUserVars', 'iconPath'],
    timeoutUnit: 'ms',
    variable: /(?<!\$)\{\{(\w+)\}\}/g,
    topKeys: ['cache'],
    ignored: [
      ...['initTimeout', 'sseReadTimeout', 'serverInstructions', 'chatMenu', 'customUserVars', 'iconPath'],
      ...['startup', 'stderr'],
    ],
    keys: {
      apiKey: rewrite.apiKey,
      requiresOAuth: rewrite.oauth,
      oauth_headers: rewrite.refused('The gateway sends no further headers to an issuer.'),
      obo: rewrite.refused('Use "auth": { "type": "token_exchange" } instead.'),
    },
  },
];
