// The files of a recording. They are made to be committed and reviewed: indented, named by their content, and with no
// time, id or credential in them, so that the same traffic gives the same bytes. Every digit of every number is kept.
//
//   <folder>/<server>/tools.json               the tool list
//   <folder>/<server>/calls/<tool>/<id>.json   one call, with each response that it got, in order
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digest } from '../base/digest.js';
import { type ErrorCode, type ErrorFacts, errorCatalogue, GatewayError, messageOf } from '../base/errors.js';
import { percentEncode, utf8 } from '../base/text.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { isObject, Json, withMembers } from '../json/json.js';
import type { Connection, ServerInfo } from '../mcp/connection.js';
import { layOut } from './lay-out.js';

const FORMAT = 1;

/** What was asked of the server. Only `tools/call` has a `tool`. */
export interface Request {
  method: string;
  tool?: string;
  args: Json;
}

export const readRequest = (uri: string): Request => ({
  method: 'resources/read',
  args: Json.parse(JSON.stringify({ uri })),
});
export const listRequest = (method: string): Request => ({ method, args: Json.parse('{}') });

/** A result or an error, and how many calls in a row got it. */
export type Response = { times: number } & ({ result: Json } | { error: Json });

export interface RecordedCall extends Request {
  server: string;
  responses: Response[];
}

/** A name that is one path segment on every system, and never a hidden file. */
function segment(name: string): string {
  const escaped = percentEncode(name).replace(/^\.|\.$|[*!'()~]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
  return escaped.length > 100 ? `${escaped.slice(0, 80)}-${shortDigest(name)}` : escaped;
}

/** It is hexadecimal because some file systems take upper and lower case for the same. */
const shortDigest = (text: string) => Buffer.from(digest(text), 'base64url').toString('hex', 0, 8);

export const argumentsText = (args: Json): string => canonicalText(exactValue(args));
export const toolsFile = (folder: string, server: string): string => join(folder, segment(server), 'tools.json');

export const callsFolder = (folder: string, server: string, { method, tool }: Request): string =>
  tool === undefined
    ? join(folder, segment(server), ...method.split('/'))
    : join(folder, segment(server), 'calls', segment(tool));

export const callFile = (folder: string, server: string, request: Request): string =>
  join(callsFolder(folder, server, request), `${shortDigest(`${request.tool} ${argumentsText(request.args)}`)}.json`);

export function encodeTools(server: string, { info, stateful }: Connection, tools: Json[]): string {
  return withMembers({ version: FORMAT, server, info, stateful }, { tools: `[${tools.map(({ text }) => text)}]` });
}

export function encodeCall({ server, method, tool, args, responses }: RecordedCall): string {
  const texts = responses.map((response) =>
    withMembers(
      { times: response.times > 1 ? response.times : undefined },
      'result' in response ? { result: response.result.text } : { error: response.error.text },
    ),
  );
  return withMembers(
    { version: FORMAT, server, method, tool },
    { arguments: argumentsText(args), responses: `[${texts}]` },
  );
}

/** A vendor's request for a pause is left out: the calls that it held back were never sent, and so were not recorded. */
export function encodeError({ code, status, message, outcome, facts }: GatewayError): Json {
  const { retryAfterMs, headers = {}, members = {}, upstream } = facts;
  const head = {
    code,
    status,
    detail: message,
    outcome,
    retryAfterMs,
    headers: Object.keys(headers).length > 0 ? headers : undefined,
    upstream: upstream && { status: upstream.status, code: upstream.code },
  };
  return Json.parse(withMembers(head, { members: withMembers({}, members) }));
}

export function decodeError(error: Json): GatewayError {
  const { code, detail, members, ...facts } = error.fields;
  const texts = Object.keys(members ?? {}).map((name) => [name, error.member('members')?.member(name)?.text]);
  return new GatewayError(code as ErrorCode, String(detail), {
    ...(facts as ErrorFacts),
    members: Object.fromEntries(texts),
  });
}

function unreadable(file: string, reason: string): GatewayError {
  return new GatewayError(
    'not-recorded',
    `The recording ${file} cannot be read: ${reason}. Record it again with --record.`,
  );
}

function readFile(file: string): Json {
  let json: Json;
  try {
    const text = utf8(readFileSync(file));
    if (text === undefined) throw new Error('it is not UTF-8');
    json = new Json(JSON.parse(text), layOut(text, ''));
  } catch (error) {
    throw unreadable(file, messageOf(error));
  }
  const { version } = json.fields;
  if (version !== FORMAT) throw unreadable(file, `it has format ${version}, and this release reads format ${FORMAT}`);
  return json;
}

export function readTools(file: string): { info: ServerInfo; stateful: boolean; tools: Json[] } {
  const json = readFile(file);
  const { info, stateful, tools } = json.fields;
  if (!isObject(info) || !Array.isArray(tools)) throw unreadable(file, 'it needs "info" and a list of "tools"');
  return {
    info: info as unknown as ServerInfo,
    stateful: stateful === true,
    tools: json.member('tools')?.items() ?? [],
  };
}

export function readCall(file: string): RecordedCall {
  const json = readFile(file);
  const { server, method, tool } = json.fields as Record<string, string>;
  const args = json.member('arguments');
  const responses = (json.member('responses')?.items() ?? []).map((response): Response => {
    const { times = 1 } = response.fields;
    const [result, error] = [response.member('result'), response.member('error')];
    if (typeof times !== 'number' || times < 1) throw unreadable(file, '"times" must be a number above 0');
    if (result) return { times, result };
    if (error && Object.hasOwn(errorCatalogue, String(error.fields.code))) return { times, error };
    throw unreadable(file, 'each response needs a "result", or an "error" with one of the gateway\'s codes');
  });
  if (!server || !method || !args || responses.length === 0)
    throw unreadable(file, 'it needs "server", "method", "arguments" and "responses"');
  return { server, method, tool, args, responses };
}

function entriesOf(folder: string, kind: 'file' | 'folder'): string[] {
  const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  return entries
    .filter(
      (entry) =>
        !entry.name.startsWith('.') && (kind === 'folder' ? entry.isDirectory() : entry.name.endsWith('.json')),
    )
    .map(({ name }) => join(folder, name))
    .sort();
}

export const readCalls = (folder: string): RecordedCall[] => entriesOf(folder, 'file').map(readCall);

export interface RecordedResult {
  server: string;
  tool: string;
  args: Json;
  result: Json;
}

/** Each result that a tool gave in a recording, as it came. Errors of the protocol are left out, but not a tool's own. */
export function* readRecordings(folder: string): Generator<RecordedResult> {
  if (!existsSync(folder)) throw unreadable(folder, 'there is no such folder');
  for (const toolFolder of entriesOf(folder, 'folder').flatMap((server) =>
    entriesOf(join(server, 'calls'), 'folder'),
  )) {
    for (const file of entriesOf(toolFolder, 'file')) {
      const { server, tool, args, responses } = readCall(file);
      for (const response of responses)
        if (tool && 'result' in response) yield { server, tool, args, result: response.result };
    }
  }
}
