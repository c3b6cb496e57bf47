import { UsageError } from '../base/errors.js';
import { isObject, Json } from '../json/json.js';
import type { CommandLine } from './arguments.js';
import { type CallBackend, type Target, throughGateway, withLocalBackend } from './backends.js';
import { callRows, openRows } from './call-input.js';
import { printJson, say } from './output.js';

const USAGE = 'Usage: mcp-rest call <server> <tool> [json]. With a URL or a command, leave <server> out.';

function readOperands({ operands, server, flags }: CommandLine): Target & { json: string | undefined } {
  // A running gateway may serve one server or many, so there the first word is a server unless JSON follows it.
  const namesServer = flags.gateway ? operands.length > 2 || !/^\s*([{[]|$)/.test(operands[1] ?? '') : !server;
  const [tool, json, ...extra] = operands.slice(namesServer ? 1 : 0);
  if (tool === undefined || extra.length > 0) throw new UsageError(USAGE);
  if (json !== undefined && flags.input !== undefined) throw new UsageError('Give the arguments or --input, not both.');
  return { server: namesServer ? operands[0] : undefined, tool, json };
}

async function callOnce(backend: CallBackend, json = '{}'): Promise<number> {
  const { ok, body, omitted } = await backend.call(json);
  if (ok) printJson(body);
  else say(body);
  if (omitted) say(`warn: the result also has content that is not shown: ${omitted}`);
  return ok ? 0 : 1;
}

export async function run(line: CommandLine): Promise<number> {
  const { json, ...target } = readOperands(line);
  const { input, gateway } = line.flags;
  if (json !== undefined && !isObject(Json.tryParse(json)?.value))
    throw new UsageError(`The arguments must be a JSON object, such as '{"a": 1}'.`);
  const rows = input === undefined ? undefined : await openRows(input);
  const work = (backend: CallBackend) => (rows ? callRows(backend, target, rows) : callOnce(backend, json));
  return gateway === undefined ? withLocalBackend(line, target, work) : work(throughGateway(gateway, line, target));
}
