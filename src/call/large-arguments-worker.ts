// The thread that reads large arguments. large-arguments.ts starts it and says why.
import { LRUCache } from 'lru-cache';
import { serveOrders } from '../async/worker-thread.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { Json } from '../json/json.js';
import type { Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';
import type { Order, Reply } from './large-arguments.js';
import { argumentsBy } from './route-arguments.js';

const schemas = new LRUCache<string, ToolSchema>({
  max: 16,
  memoMethod: (text) => new ToolSchema(Json.parse(text) as Json<Schema>, 'input'),
});

serveOrders(({ body, inputSchema, pathValues, maxDepth, needsCanonical, ...plainRules }: Order): Reply => {
  const rules = { ...plainRules, input: inputSchema ? schemas.memo(inputSchema) : undefined };
  const args = argumentsBy(rules, { body }, pathValues, maxDepth);
  return { text: args.text, canonical: needsCanonical ? canonicalText(exactValue(args)) : undefined };
});
