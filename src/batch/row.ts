// Reads what one row of a batch asks for.
import { type GatewayError, violationError } from '../base/errors.js';
import { SOLE_SERVER } from '../config/config.js';
import { isObject, type Json, pointerToken } from '../json/json.js';
import { LargeJson, readAsBytes } from '../json/large.js';

/** A row as it was sent or, if its arguments are large, those arguments apart from the rest of it. */
export interface RowParts {
  text: Buffer | string | GatewayError;
  largeArguments?: Buffer;
}

export function badRow(pointer: string, detail: string): GatewayError {
  return violationError('invalid-arguments', 'The row is not valid', [{ pointer, detail }]);
}

/** Takes the arguments out of a large row unparsed, so that the pipeline can read them without stalling other calls. */
export async function splitLargeRow(text: Buffer): Promise<RowParts> {
  const json = await readAsBytes(text);
  if (!(json instanceof LargeJson) || json.parts.length !== 1) return { text };
  const [part] = json.parts as [LargeJson];
  return json.member('arguments') === part ? { text: json.textWith(() => '{}'), largeArguments: part.bytes } : { text };
}

export function targetOf({ value }: Json, soleServer: boolean): { server: string; tool: string } {
  if (!isObject(value)) throw badRow('', 'must be an object with server, tool and arguments');
  // A misspelt `arguments` would run the tool with none.
  const stray = Object.keys(value).find((name) => !/^(id|server|tool|arguments)$/.test(name));
  if (stray !== undefined)
    throw badRow(`/${pointerToken(stray.slice(0, 100))}`, 'is not one of id, server, tool and arguments');
  const { server = soleServer ? SOLE_SERVER : undefined, tool } = value;
  if (typeof server !== 'string') throw badRow('/server', 'must be a string');
  if (typeof tool !== 'string') throw badRow('/tool', 'must be a string');
  return { server, tool };
}
