// An MCP server that costs as little as it can, so that the gateway in front of it is what is measured.
// Usage: node upstream.js <port, or "stdio"> [number of further tools]
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';

const [place, extraTools = 0] = process.argv.slice(2);

const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });
const [string, integer] = [{ type: 'string' }, { type: 'integer' }];
const row = object({
  id: integer,
  name: string,
  email: string,
  active: { type: 'boolean' },
  score: { type: 'number' },
  tags: { type: 'array', items: string },
});
const tool = (name, inputSchema, more) => ({
  name,
  description: `Returns ${name}.`,
  inputSchema,
  annotations: { readOnlyHint: true },
  ...more,
});
const sized = object({ bytes: integer });

const tools = [
  tool('small', object({ query: string, limit: integer })),
  tool('patterned', object({ query: { type: 'string', pattern: '^([a-z]+ ?)+$' }, limit: integer })),
  tool('open', { type: 'object' }),
  tool('rows', sized),
  tool('long_ids', sized),
  tool('row_blocks', sized),
  tool('table', sized),
  tool('structured', sized, { outputSchema: object({ rows: { type: 'array', items: row } }) }),
  ...Array.from({ length: Number(extraTools) }, (_, index) =>
    tool(`tool_${index}`, {
      ...object({ [`id_${index}`]: string, mode: { enum: ['a', 'b'] }, row: { $ref: '#/$defs/Row' } }),
      $defs: { Row: row },
    }),
  ),
];

function rowTexts(bytes, firstId) {
  const rows = [];
  for (let length = 0; length < bytes; length += rows.at(-1).length + 1) {
    const n = rows.length;
    rows.push(
      `{"id":${firstId + BigInt(n)},"name":"Customer ${n}","email":"c${n}@example.com","active":${n % 3 > 0},"score":${n % 997}.25,"tags":["new","eu"]}`,
    );
  }
  return rows;
}

const rowsText = (bytes, firstId) => `{"rows":[${rowTexts(bytes, firstId)}]}`;

/** Python's SDK sends a list as a structured value, and again as one block for each item. */
function asRowBlocks(rows) {
  const content = rows.map((text) => ({ type: 'text', text }));
  return `{"content":${JSON.stringify(content)},"structuredContent":{"result":[${rows}]}}`;
}

const csvLine = (text) => Object.values(JSON.parse(text)).slice(0, 5).join();

const asText = (text) => `{"content":[{"type":"text","text":${JSON.stringify(text)}}]}`;
const makers = {
  rows: (bytes) => asText(rowsText(bytes, 1n)),
  long_ids: (bytes) => `{"content":[],"structuredContent":${rowsText(bytes, 2n ** 60n)}}`,
  row_blocks: (bytes) => asRowBlocks(rowTexts(bytes * 0.4, 1n)),
  table: (bytes) => asText(['id,name,email,active,score', ...rowTexts(bytes * 2.2, 1n).map(csvLine)].join('\n')),
  structured: (bytes) => `{"content":[],"structuredContent":${rowsText(bytes, 1n)}}`,
};
const made = new Map();

function callTool({ name, arguments: args }) {
  if (!makers[name]) return asText(JSON.stringify({ found: args.query, limit: args.limit }));
  const key = name + args.bytes;
  if (!made.has(key)) made.set(key, Buffer.from(makers[name](args.bytes)));
  return made.get(key);
}

const methods = {
  initialize: ({ protocolVersion }) =>
    JSON.stringify({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'bench', version: '1' } }),
  'tools/list': () => JSON.stringify({ tools }),
  'tools/call': callTool,
};

function answer(text) {
  const { id, method, params } = JSON.parse(text);
  if (id === undefined) return undefined;
  const head = `{"jsonrpc":"2.0","id":${JSON.stringify(id)},`;
  if (!methods[method]) return `${head}"error":{"code":-32601,"message":"Method not found"}}\n`;
  const result = methods[method](params);
  return typeof result === 'string'
    ? `${head}"result":${result}}\n`
    : Buffer.concat([Buffer.from(`${head}"result":`), result, Buffer.from('}\n')]);
}

if (place === 'stdio') {
  createInterface({ input: process.stdin }).on('line', (line) => {
    if (!process.stdout.writableCorked) setImmediate(() => process.stdout.uncork());
    if (!process.stdout.writableCorked) process.stdout.cork();
    process.stdout.write(answer(line) ?? '');
  });
} else {
  createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    let body = '';
    request.on('data', (chunk) => {
      body += chunk;
    });
    request.on('end', () => {
      const reply = answer(body);
      response.statusCode = reply ? 200 : 202;
      response.setHeader('content-type', 'application/json').end(reply);
    });
  }).listen(Number(place), '127.0.0.1');
}
