// Turns an MCP result into the body that a caller gets, as docs/results.md describes. Whatever is JSON already is passed
// on as the text that it came in, never parsed and serialised again, so that no digit is lost.

import { GatewayError, violationError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { clip } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import { isObject, type Json, type JsonObject, nestsDeeperThan } from '../json/json.js';
import { opensContainer, scan, TOO_DEEP } from '../json/scan.js';
import type { ServerInfo } from '../mcp/connection.js';
import type { CallResult } from './result.js';

const RESULT_MEMBER = /^(content|structuredContent|isError|resultType|_meta)$/;

const isBlock = (block: unknown): block is JsonObject =>
  isObject(block) && typeof block.type === 'string' && (block.type !== 'text' || typeof block.text === 'string');

function isToolResult({ fields }: Json): boolean {
  const { content } = fields;
  if (content === undefined || content === null) return (fields.structuredContent ?? null) !== null;
  return Array.isArray(content) && content.every(isBlock);
}

/**
 * Whether the server sent a plain value in place of an MCP result. Only a server that named no protocol revision may.
 * From such a server, `{"content": […], "page": 2}` is a plain value, because a result has no `page`.
 */
function isBare(result: Json, { transport, revision }: ServerInfo): boolean {
  if (revision !== undefined) return false;
  return (
    transport === 'lines' ||
    !isToolResult(result) ||
    !Object.keys(result.fields).every((name) => RESULT_MEMBER.test(name))
  );
}

function tooDeep(maxDepth: number): GatewayError {
  return new GatewayError('invalid-result', `The result nests deeper than ${maxDepth} levels (limits.nesting).`, {
    outcome: 'ran',
  });
}

function textBody(text: string, maxDepth: number): string {
  const verdict = opensContainer(text) ? scan(text, maxDepth) : -1;
  if (verdict === TOO_DEEP && scan(text, text.length) >= 0) throw tooDeep(maxDepth);
  if (verdict < 0) return JSON.stringify(text);
  // Half a surrogate pair cannot be written as UTF-8, but it can as an escape.
  return text.isWellFormed() ? text : text.replace(/\p{Cs}/gu, (half) => JSON.stringify(half).slice(1, -1));
}

function blockBodies(result: Json, blocks: JsonObject[], maxDepth: number): string[] {
  const exactly = lazy(() => (result.member('content') as Json).items());
  return blocks.map(({ type, text, data, mimeType }, index) => {
    if (type === 'text') return textBody(text as string, maxDepth);
    const isMedia = (type === 'image' || type === 'audio') && typeof data === 'string' && typeof mimeType === 'string';
    return isMedia ? JSON.stringify(`data:${mimeType};base64,${data}`) : (exactly()[index] as Json).text;
  });
}

/** Lists the kinds of the blocks, in a form that is safe to send as a header. */
export function kindsOf(blocks: JsonObject[]): string | undefined {
  const kinds = new Set(blocks.map(({ type }) => (/^[\w-]{1,40}$/.test(type as string) ? type : 'unknown')));
  return [...kinds].slice(0, 20).join(', ') || undefined;
}

function toolError(result: Json): GatewayError {
  const { content } = result.fields;
  const texts = [content]
    .flat()
    .flatMap((block) => [isObject(block) ? block.text : block].filter((text) => typeof text === 'string'));
  const members: Record<string, string> = { content: result.member('content')?.text ?? '[]' };
  const structured = result.member('structuredContent');
  if (structured) members.structuredContent = structured.text;
  const detail = clip(texts.join('\n'), 2000) || 'The tool reported an error. See its content.';
  return new GatewayError('tool-error', detail, { outcome: 'ran', members });
}

function checkOutput(value: Json | undefined, { output, config }: Tool): void {
  if (!output || !config.validateOutput) return;
  const violations = value ? output.violations(value) : [{ pointer: '', detail: 'has no structuredContent' }];
  const lead = `The result does not fit the tool's outputSchema ("validateOutput": false lets it through)`;
  if (violations) throw violationError('invalid-result', lead, violations, 'ran');
}

export function shapeResult(result: Json, tool: Tool, info: ServerInfo, maxDepth: number): CallResult {
  const { content, structuredContent, isError } = result.fields;
  if (isError && info.transport !== 'lines') throw toolError(result);
  const bare = isBare(result, info);
  // Go writes an empty list as null.
  if (!bare && content !== null && !isToolResult(result)) {
    const detail =
      'The upstream sent a result that is not a tool result: it has no valid content or structuredContent.';
    throw new GatewayError('upstream-error', detail, { outcome: 'ran' });
  }
  const blocks = bare ? [] : ((content ?? []) as JsonObject[]);
  // Some serialisers write null for a member that is absent.
  const isStructured = structuredContent === null ? tool.output !== undefined : structuredContent !== undefined;
  const value = bare ? result : isStructured ? result.member('structuredContent') : undefined;
  if (value && nestsDeeperThan(value.text, maxDepth)) throw tooDeep(maxDepth);
  checkOutput(value, tool);

  if (value && (bare || !tool.alwaysList)) {
    const body = tool.alwaysList && !Array.isArray(value.value) ? `[${value.text}]` : value.text;
    return { body, raw: result, omitted: kindsOf(blocks.filter(({ type }) => type !== 'text')) };
  }
  const bodies = blockBodies(result, blocks, maxDepth);
  const body = bodies.length === 1 && !tool.alwaysList ? (bodies[0] as string) : `[${bodies}]`;
  // With `result: list` the body holds only the blocks, so the caller is told of a structured value beside them.
  return { body, raw: result, omitted: value && 'structuredContent' };
}
