// The thread that reads large results. large-results.ts starts it and says why.
import { MovedBytes, serveOrders } from '../async/worker-thread.js';
import { utf8 } from '../base/text.js';
import { Tool } from '../catalog/tool.js';
import { Json } from '../json/json.js';
import { dataOf } from './data.js';
import { omittedFrom } from './form.js';
import type { Order, Reply } from './large-results.js';
import { newResult } from './result.js';
import { shapeText } from './shape.js';

const textOf = (source: Uint8Array | string) => (typeof source === 'string' ? source : (utf8(source) as string));

const bytesOf = (text: string) => new MovedBytes(new TextEncoder().encode(text).buffer);

serveOrders(async (order: Order): Promise<Reply> => {
  const tool = new Tool(order.tool.name, Json.parse(order.tool.definition), order.tool.config);
  const raw = Json.parse(textOf(order.raw));
  if (order.wants === 'body') {
    const { body, omitted, unshareable } = await shapeText(raw, tool, order.info, order.maxDepth);
    return { bytes: bytesOf(body as string), omitted, unshareable };
  }
  const result = newResult(textOf(order.body), raw);
  const data = dataOf(result, tool);
  const { json, kind, prose, notes } = data;
  return {
    bytes: bytesOf(json.text),
    omitted: omittedFrom(result, data, tool),
    data: { kind, prose, notes: notes.map(({ text }) => text) },
  };
});
