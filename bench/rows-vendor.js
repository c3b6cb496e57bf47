// A vendor with a table of rows, which it hands out by cursor or by page number.
// Usage: node rows-vendor.js. It prints its URL.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const integer = { type: 'integer' };
const tool = (name, paging) => ({
  name,
  annotations: { readOnlyHint: true },
  inputSchema: { type: 'object', properties: { count: integer, size: integer, latency: integer, ...paging } },
});
const tools = [
  tool('list_by_cursor', { cursor: { type: 'string' } }),
  tool('list_by_page', { page: { ...integer, default: 1 } }),
];

const rowText = (id) =>
  `{"id":${id},"name":"Customer ${id}","email":"c${id}@example.com","active":${id % 3 > 0},"score":${id % 997}.25,"tags":["new","eu"]}`;

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'rows', version: '1' },
  }),
  'tools/list': () => ({ tools }),
  async 'tools/call'({ name, arguments: { count, size, latency, cursor, page = 1 } }) {
    if (latency) await sleep(latency);
    const from = Number(cursor ?? (page - 1) * size);
    const rows = Array.from({ length: Math.max(0, Math.min(size, count - from)) }, (_, index) => rowText(from + index));
    const next = from + size < count ? `"${from + size}"` : null;
    return {
      content: [
        { type: 'text', text: name === 'list_by_page' ? `[${rows}]` : `{"results":[${rows}],"next_cursor":${next}}` },
      ],
    };
  },
};

const server = createServer(async (request, response) => {
  if (request.method !== 'POST') return response.writeHead(405).end();
  const { id, method, params } = JSON.parse(await text(request));
  if (id === undefined) return response.writeHead(202).end();
  const reply = methods[method]
    ? { result: await methods[method](params) }
    : { error: { code: -32601, message: 'Method not found' } };
  response.setHeader('content-type', 'application/json').end(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
