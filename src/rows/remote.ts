// How `mcp-rest pull --gateway` gets pages from a running gateway. It asks for `/rows.ndjson` with a `Pull-From` header,
// and the gateway then follows each page with a line that starts with `#`, as no JSON does. That line holds the position
// to resume from, or the problem that ended the pull.
import { GatewayError } from '../base/errors.js';
import { isObject, Json, oneLine } from '../json/json.js';
import { problemText } from '../results/problem.js';
import { ndjsonOf } from './formats.js';
import { linesOf } from './lines.js';
import type { Position, PulledPage, PullOptions } from './pull.js';

export const PULL_HEADER = 'pull-from';
const VERSION = 1;

export function pullHeader({ from, parallel }: PullOptions): string {
  return Buffer.from(JSON.stringify({ version: VERSION, from, parallel })).toString('base64url');
}

/** A position only sets an argument, which is then checked like any that the caller sends. */
function isPosition(value: unknown): value is Position {
  if (!isObject(value) || !isObject(value.next) || !isObject(value.earlier) || !Number.isSafeInteger(value.pages))
    return false;
  const { path, text, stride = 0 } = value.next;
  const { rowsAt = '', emptyPages = 0 } = value.earlier;
  const isPath =
    Array.isArray(path) && path.length > 0 && path.length < 10 && path.every((name) => typeof name === 'string');
  const isJson = typeof text === 'string' && Json.tryParse(text) !== undefined;
  return isPath && isJson && typeof rowsAt === 'string' && [stride, emptyPages].every(Number.isFinite);
}

export function readPullHeader(header: string, mostParallel: number): PullOptions {
  const { version, from, parallel = 1 } = Json.tryParse(Buffer.from(header, 'base64url').toString())?.fields ?? {};
  if (version !== VERSION || !(from === undefined || isPosition(from)) || !Number.isInteger(parallel))
    throw new GatewayError(
      'invalid-arguments',
      'The Pull-From header cannot be read. Use the same release of mcp-rest as the gateway does.',
    );
  return { from, parallel: Math.max(1, Math.min(parallel as number, mostParallel)) };
}

export async function* writePages(pages: AsyncIterable<PulledPage>, requestId: string): AsyncGenerator<string> {
  let hasBegun = false;
  try {
    for await (const { rows, ...rest } of pages) {
      hasBegun = true;
      yield `${ndjsonOf(rows)}#${JSON.stringify(rest)}\n`;
    }
  } catch (error) {
    if (!hasBegun) throw error;
    yield `#{"problem":${oneLine(problemText(GatewayError.from(error), requestId))}}\n`;
  }
}

/** Makes an error of a problem document. */
export function problemError(problem: unknown, fallback: string): Error {
  const { code, status, detail } = isObject(problem) ? problem : ({} as Record<string, unknown>);
  return new Error(typeof detail === 'string' ? `${status} ${code}: ${detail}` : fallback);
}

export async function* readPages(body: AsyncIterable<Buffer>): AsyncGenerator<PulledPage> {
  let rows: string[] = [];
  for await (const lines of linesOf(body)) {
    for (const line of lines) {
      if (!line.startsWith('#')) {
        rows.push(line);
        continue;
      }
      const { problem, position, calls, isCapped } = JSON.parse(line.slice(1));
      if (problem) throw problemError(problem, line);
      yield { rows, position, calls, isCapped };
      if (!position) return;
      rows = [];
    }
  }
  throw new Error("The gateway's response ended before the rows did.");
}
