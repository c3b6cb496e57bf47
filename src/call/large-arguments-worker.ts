// The thread that reads large arguments. large-arguments.ts starts it and says why.
import { getHeapStatistics } from 'node:v8';
import { parentPort } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { GatewayError } from '../base/errors.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { Json } from '../json/json.js';
import type { Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';
import { checkedArguments, readArguments } from './arguments.js';
import type { Order, Reply } from './large-arguments.js';
import { routeArguments } from './route-arguments.js';

const schemas = new LRUCache<string, ToolSchema>({
  max: 16,
  memoMethod: (text) => new ToolSchema(Json.parse(text) as Json<Schema>, 'input'),
});

/** Roughly what V8 needs for a value, for an object or array, and for a name that no other object has. */
const BYTES_BY_MARK = new Map(
  Object.entries({ ',': 24, '{': 64, '[': 64, ':': 100 }).map(([mark, bytes]) => [mark.charCodeAt(0), bytes]),
);
const [QUOTE, BACKSLASH] = Buffer.from('"\\');

/** Running out of heap in JSON.parse ends the whole process, even on a worker thread, so the need is judged first. */
function requireRoom(body: Uint8Array | string, maxParsedBytes: number): void {
  const bytes = typeof body === 'string' ? Buffer.from(body) : body;
  let needed = 0;
  for (let at = 0, inString = false; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === BACKSLASH) at++;
    else if (byte === QUOTE) inString = !inString;
    else if (!inString) needed += BYTES_BY_MARK.get(byte) ?? 0;
  }
  if (needed <= Math.min(maxParsedBytes, getHeapStatistics().heap_size_limit * 0.6)) return;
  const cause = `The arguments hold so many values that reading them would take about ${Math.round(needed / 2 ** 20)} MiB.`;
  throw new GatewayError('too-large', `${cause} Send fewer in one call, or raise limits.memory and Node's heap.`);
}

function read({ body, inputSchema, tool, route, pathValues, maxDepth, maxParsedBytes, needsCanonical }: Order): Reply {
  const input = inputSchema ? schemas.memo(inputSchema) : undefined;
  const rules = { input, tool, route };
  try {
    requireRoom(body, maxParsedBytes);
    const args = route
      ? routeArguments(route, { body }, pathValues, rules, maxDepth)
      : checkedArguments(readArguments({ body }, rules, maxDepth), rules, maxDepth);
    return { text: args.text, canonical: needsCanonical ? canonicalText(exactValue(args)) : undefined };
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    return { error: { code: error.code, message: error.message, facts: error.facts } };
  }
}

parentPort?.on('message', (order: Order) => parentPort?.postMessage(read(order)));
