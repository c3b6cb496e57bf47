// A large result is read as bytes, with pauses for other work, wherever that can be done. One in any other form, such as a
// block for each row or a CSV table, must be parsed whole. That is done on a worker thread, by the code that reads small ones.
import { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import { MovedBytes, WorkerThread } from '../async/worker-thread.js';
import { GatewayError } from '../base/errors.js';
import type { Tool } from '../catalog/tool.js';
import type { ServerConfig } from '../config/config.js';
import type { Json } from '../json/json.js';
import { LARGE_BYTES, LARGE_JSON_DEPTH, LargeJson, WHOLE_BYTES } from '../json/large.js';
import { Outline } from '../json/outline.js';
import type { ServerInfo } from '../mcp/connection.js';
import type { MemoryBudget } from '../memory/budget.js';
import { type Data, dataOfPlainBody, preparedData } from './data.js';
import { type CallResult, newResult } from './result.js';
import { shapeBytes, shapeText } from './shape.js';

/** What a Tool is built from. */
interface ToolParts {
  name: string;
  definition: string;
  config: ServerConfig;
}

export type Order = { tool: ToolParts; raw: Uint8Array | string } & (
  | { wants: 'body'; info: ServerInfo; maxDepth: number }
  | { wants: 'data'; body: Uint8Array }
);

export interface Reply {
  /** The body, or the JSON of the data. */
  bytes: Uint8Array;
  omitted: string | undefined;
  unshareable?: boolean;
  data?: Pick<Data, 'kind' | 'prose'> & { notes: string[] };
}

const thread = new WorkerThread<Order, Reply>(new URL('./large-results-worker.js', import.meta.url));

const partsOf = ({ name, definition, config }: Tool): ToolParts => ({ name, definition: definition.text, config });

/** The result keeps its own bytes, so the thread gets a copy. */
const movedCopyOf = (bytes: Buffer) => new MovedBytes(new Uint8Array(bytes).buffer);

const sourceOf = (raw: CallResult['raw']) => (raw instanceof LargeJson ? movedCopyOf(raw.bytes) : raw.text);

const bufferOf = ({ buffer, byteOffset, length }: Uint8Array) => Buffer.from(buffer, byteOffset, length);

/**
 * The result counts against the budget while it waits. Its order is made only in its turn, because that copies it, and not
 * at all if `cancellation` has come by then.
 */
function onThread(memory: MemoryBudget, bytes: number, order: () => Order, cancellation = new Cancellation()) {
  const reading = thread.inTurn((ask) => (cancellation.reason ? Promise.reject(cancellation.reason) : ask(order())));
  return memory
    .holdingResult(bytes, () => cancellation.race(reading))
    .catch((error) => {
      throw GatewayError.from(error).with({ outcome: 'ran' });
    });
}

/** This is never cancelled, so that a result which has been paid for can still be cached or recorded. */
async function shapeLarge(raw: LargeJson, tool: Tool, info: ServerInfo, maxDepth: number, memory: MemoryBudget) {
  const shaped = maxDepth >= LARGE_JSON_DEPTH ? await shapeBytes(raw, tool, info, maxDepth) : undefined;
  if (shaped) return shaped;
  const order = (): Order => ({ wants: 'body', tool: partsOf(tool), raw: sourceOf(raw), info, maxDepth });
  const { bytes, omitted, unshareable = false } = await onThread(memory, raw.bytes.length, order);
  return { ...newResult(bufferOf(bytes), raw, omitted), unshareable };
}

/** Turns an MCP result of any size into the body that a caller gets. */
export function shapeResult(
  raw: Json,
  tool: Tool,
  info: ServerInfo,
  maxDepth: number,
  memory: MemoryBudget,
): Awaitable<CallResult> {
  return raw instanceof LargeJson
    ? shapeLarge(raw, tool, info, maxDepth, memory)
    : shapeText(raw, tool, info, maxDepth);
}

async function readLargeData(
  result: CallResult,
  body: Buffer,
  tool: Tool,
  memory: MemoryBudget,
  cancellation: Cancellation,
): Promise<void> {
  const plain = await dataOfPlainBody(result, body, tool);
  if (plain) return void preparedData.set(result, { data: plain, omitted: undefined });
  if (body.length < WHOLE_BYTES) return;
  const order = (): Order => ({
    wants: 'data',
    tool: partsOf(tool),
    raw: sourceOf(result.raw),
    body: movedCopyOf(body),
  });
  const { bytes, omitted, data } = (await onThread(memory, body.length, order, cancellation)) as Required<Reply>;
  const json = await Outline.ofBytes(bufferOf(bytes));
  preparedData.set(result, { data: { ...data, json, notes: data.notes.map((text) => new Outline(text)) }, omitted });
}

/** Await this before anything that reads a result's data. For a large result, `dataOf` then has nothing left to do. */
export function prepareData(
  result: CallResult,
  tool: Tool,
  memory: MemoryBudget,
  cancellation: Cancellation,
): Promise<void> | undefined {
  const { body } = result;
  if (typeof body === 'string' || body.length < LARGE_BYTES || preparedData.has(result)) return undefined;
  return readLargeData(result, body, tool, memory, cancellation);
}
