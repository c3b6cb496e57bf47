import { UsageError } from '../base/errors.js';
import type { CommandLine } from './arguments.js';
import { type CallBackend, readOperands, withBackend } from './backends.js';
import { callRows } from './call-input.js';
import { openInput } from './input.js';
import { printJson, say } from './output.js';

async function callOnce(backend: CallBackend, json = '{}'): Promise<number> {
  const { ok, body, omitted } = await backend.call(json);
  if (ok) printJson(body);
  else say(body);
  if (omitted) say(`warn: the result also has content that is not shown: ${omitted}`);
  return ok ? 0 : 1;
}

export async function run(line: CommandLine): Promise<number> {
  const { json, ...target } = readOperands(line);
  const { input } = line.flags;
  if (input === undefined) return withBackend(line, target, (backend) => callOnce(backend, json));
  if (json !== undefined) throw new UsageError('Give the arguments or --input, not both.');
  const file = await openInput(input);
  return withBackend(line, target, (backend) => callRows(backend, target, file));
}
