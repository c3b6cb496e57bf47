// Turns an MCP result into the body that a caller gets, as docs/results.md describes. Whatever is JSON already is passed
// on as the text that it came in, never parsed and serialised again, so that no digit is lost.
import type { Awaitable } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import type { Tool } from '../catalog/tool.js';
import { Json, nestsDeeperThan } from '../json/json.js';
import type { LargeJson } from '../json/large.js';
import type { ServerInfo } from '../mcp/connection.js';
import { checkStructured } from '../schema/output.js';
import { blockBodies, blocksBeside, blocksOf, isToolResult, kindsOf, tooDeep } from './blocks.js';
import { readData, structuredValue } from './data.js';
import { errorIn, isSuspect, mayBeError, toolError } from './error-rules.js';
import { largeBody } from './large-body.js';
import { type CallResult, newResult } from './result.js';

const RESULT_MEMBER = /^(content|structuredContent|isError|resultType|_meta)$/;

/**
 * Whether the server sent a plain value in place of an MCP result. Only a server that named no protocol revision may.
 * From such a server, `{"content": […], "page": 2}` is a plain value, because a result has no `page`.
 */
function isBareValue(raw: Json, { transport, revision }: ServerInfo): boolean {
  if (revision !== undefined) return false;
  const { content, structuredContent } = raw.fields;
  if (transport === 'lines' || !isToolResult(raw) || (content ?? structuredContent ?? null) === null) return true;
  return !Object.keys(raw.fields).every((name) => RESULT_MEMBER.test(name));
}

function bodyOf(raw: Json, tool: Tool, isBare: boolean, maxDepth: number): { body: string; omitted?: string } {
  const value = isBare ? raw : structuredValue(raw, tool);
  if (value && nestsDeeperThan(value.text, maxDepth)) throw tooDeep(maxDepth);
  if (isBare) return { body: tool.alwaysList && !Array.isArray(raw.value) ? `[${raw.text}]` : raw.text };
  const blocks = blocksOf(raw);
  if (!value || tool.alwaysList) {
    const bodies = blockBodies(raw, blocks, maxDepth);
    const body = bodies.length === 1 && !tool.alwaysList ? (bodies[0] as string) : `[${bodies}]`;
    // With `result: list` the body holds only the blocks, so the caller is told of a structured value beside them.
    return { body, omitted: value && 'structuredContent' };
  }
  const { text } = value;
  const others = blocks.length === 0 ? blocks : blocksBeside(value, blocks, maxDepth);
  if (others.length === 0 || !text.startsWith('{') || '_content' in value.fields)
    return { body: text, omitted: kindsOf(others) };
  const comma = Object.keys(value.fields).length > 0 ? ',' : '';
  return { body: `${text.slice(0, -1)}${comma}"_content":[${blockBodies(raw, others, maxDepth)}]}` };
}

/** Applies the rules for errors and the `outputSchema`. For a large result, `outer` is its abridged form. */
function judge(result: CallResult, raw: Json, outer: Json, tool: Tool, isBare: boolean): Awaitable<CallResult> {
  const text = outer === raw && !result.omitted ? (result.body as string) : outer.text;
  if (isSuspect(text, tool)) {
    const data = readData(outer, tool, { isBare, withTables: false });
    const told = errorIn(data, tool);
    if (told) throw toolError(raw, told);
    if (mayBeError(data, tool)) result.unshareable = true;
  }
  // A schema from the config describes the final body, and is checked in place of the server's own.
  if (!tool.output || !tool.config.validateOutput || tool.bodySchema) return result;
  return checkStructured(tool.output, isBare ? raw : structuredValue(raw, tool))?.then(() => result) ?? result;
}

export function shapeText(raw: Json, tool: Tool, info: ServerInfo, maxDepth: number): Awaitable<CallResult> {
  throwIfError(raw, info);
  const isBare = isBareValue(raw, info);
  if (!isBare && !isToolResult(raw)) {
    const detail =
      'The upstream sent a result that is not a tool result: it has no valid content or structuredContent.';
    throw new GatewayError('upstream-error', detail, { outcome: 'ran' });
  }
  const { body, omitted } = bodyOf(raw, tool, isBare, maxDepth);
  return judge(newResult(body, raw, omitted), raw, raw, tool, isBare);
}

/** Keeps the body as bytes. It resolves to nothing for a result that this cannot be done for. */
export async function shapeBytes(raw: LargeJson, tool: Tool, info: ServerInfo, maxDepth: number) {
  throwIfError(raw, info);
  const outer = Json.parse(await raw.abridged());
  const isUsual = isToolResult(outer) && !isBareValue(outer, info);
  const body = isUsual ? await largeBody(raw, outer, tool, maxDepth) : undefined;
  return body && judge(newResult(body, raw), raw, outer, tool, false);
}

function throwIfError(raw: Json, { transport }: ServerInfo): void {
  if (raw.fields.isError && transport !== 'lines') throw toolError(raw);
}
