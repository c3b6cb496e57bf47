// Upstreams that show whose credential they saw.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inProject } from './gateway.js';
import { READ_ONLY, textResult } from './http-upstream.js';
import { sendJson } from './loopback-server.js';

export const bearer = (token) => ({ authorization: `Bearer ${token}` });

export const tokenOf = ({ headers }) => headers.authorization?.replace('Bearer ', '');

/** A tool that answers with the request's token, session and headers, and its own arguments. */
export const whoami = {
  ...READ_ONLY,
  run: (args, call) =>
    textResult({ token: tokenOf(call) ?? null, session: call.headers['mcp-session-id'], headers: call.headers, args }),
};

export const refuse = ({ response }, challenge = 'Bearer realm="vendor"', status = 401) =>
  sendJson(response, status, { error: 'refused' }, { 'www-authenticate': challenge });

export const toolPaths = ({ body }) => Object.keys(body.paths).sort();

/** All the bytes in a state folder, to be searched for credentials. */
export const storedText = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'))
    .join('');

/** A command with one child for each caller's token. */
export const childPerToken = {
  command: process.execPath,
  args: [inProject('test/fixtures/token-server.js')],
  auth: { type: 'passthrough', env: { TOKEN: 'authorization' } },
};
