// The thread that reads large arguments. large-arguments.ts starts it and says why.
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

function read({ body, inputSchema, tool, route, pathValues, maxDepth, needsCanonical }: Order): Reply {
  const input = inputSchema ? schemas.memo(inputSchema) : undefined;
  const rules = { input, tool, route };
  try {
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
