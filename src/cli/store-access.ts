// The two ways for a subcommand to reach what a gateway has stored: in the store itself, or through the running gateway.
import type { Readable } from 'node:stream';
import { messageOf, UsageError } from '../base/errors.js';
import { request } from '../base/network.js';
import { clip } from '../base/text.js';
import type { Config } from '../config/config.js';
import { Json } from '../json/json.js';
import { problemError } from '../rows/remote.js';
import { type CommandLine, headersFrom } from './arguments.js';

/** A command's own memory store is empty, so its report would be blank and its purge would drop nothing. */
export function requireSharedStore(config: Config): Config {
  if (config.store !== 'memory') return config;
  throw new UsageError('With store set to memory, only the running gateway has this. Name it with --gateway <url>.');
}

/** Makes a function that sends a request to the gateway at `address`, with the command line's key and headers. */
export function gatewayClient(address: string, { flags }: CommandLine) {
  const base = URL.parse(address);
  if (!base?.protocol.startsWith('http')) throw new UsageError('--gateway takes a URL, such as http://127.0.0.1:8000.');
  const key = flags['api-key'] ?? process.env.MCP_REST_API_KEY;
  const common = { ...headersFrom(flags), ...(key && { 'x-api-key': key }) };
  return (
    method: 'GET' | 'POST' | 'DELETE',
    path: string,
    headers: Record<string, string> = {},
    body?: string | Readable,
  ) =>
    request(base.origin + base.pathname.replace(/\/$/, '') + path, {
      method,
      headers: { ...common, ...headers },
      body,
    }).catch((error) => Promise.reject(new Error(`The gateway at ${base.origin} failed: ${messageOf(error)}`)));
}

export async function askGateway(address: string, line: CommandLine, method: 'GET' | 'DELETE', path: string) {
  const { statusCode: status, body } = await gatewayClient(address, line)(method, path);
  const text = await body.text();
  if (status >= 300) throw problemError(Json.tryParse(text)?.value, `The gateway answered ${status}: ${clip(text)}`);
  return { status, text };
}
