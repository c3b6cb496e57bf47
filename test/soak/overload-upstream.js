// The upstream of the overload phase. It runs in a process of its own, so that its work does not slow the callers.
// Usage: node overload-upstream.js <port>, or with no port over stdio.
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { filler } from './overload-load.js';

const inputSchema = { type: 'object' };
const tools = ['get_data', 'get_kept'].map((name) => ({ name, inputSchema, annotations: { readOnlyHint: true } }));

/** The result says whose it is and how much padding came with the call, so that a crossed or short one shows. */
async function callTool({ tag, bytes = 0, pad = '', waitMs = 0 }) {
  if (waitMs > 0) await sleep(waitMs);
  const head = String.raw`{"content":[{"type":"text","text":"{\"tag\":\"${tag}\",\"padded\":${pad.length},\"data\":\"`;
  return [head, filler(bytes), String.raw`\"}"}]}`];
}

const methods = {
  initialize: ({ protocolVersion }) => [
    JSON.stringify({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'overload', version: '1' } }),
  ],
  ping: () => ['{}'],
  'tools/list': () => [JSON.stringify({ tools })],
  'tools/call': (params) => callTool(params.arguments),
};

async function responseTo(message) {
  const { id, method, params } = JSON.parse(message);
  if (id === undefined) return [];
  const head = `{"jsonrpc":"2.0","id":${JSON.stringify(id)},`;
  if (!methods[method]) return [`${head}"error":{"code":-32601,"message":"Method not found"}}\n`];
  return [`${head}"result":`, ...(await methods[method](params)), '}\n'];
}

const port = Number(process.argv[2]);
if (port) {
  createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const pieces = await readText(request)
      .then(responseTo)
      .catch(() => []);
    response.writeHead(pieces.length > 0 ? 200 : 202, { 'content-type': 'application/json' });
    for (const piece of pieces) response.write(piece);
    response.end();
  }).listen({ port, host: '127.0.0.1', backlog: 4096 });
} else {
  createInterface({ input: process.stdin }).on('line', async (line) => {
    for (const piece of await responseTo(line)) process.stdout.write(piece);
  });
}
