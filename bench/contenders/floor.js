// The floor: Fastify, undici's dispatch and JSON-RPC, with no validation, limits, metrics or error handling.
// Usage: node floor.js <port> <config>
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import Fastify from 'fastify';
import { Pool } from 'undici';

const [port, file] = process.argv.slice(2);
const { url, command, args, cache } = JSON.parse(readFileSync(file, 'utf8')).mcpServers.bench;

function overHttp() {
  const { origin, pathname: path } = new URL(url);
  const pool = new Pool(origin);
  const headers = ['content-type', 'application/json', 'accept', 'application/json, text/event-stream'];
  return (message) =>
    new Promise((resolve, reject) => {
      const chunks = [];
      pool.dispatch(
        { path, method: 'POST', headers, body: JSON.stringify(message) },
        {
          onRequestStart() {},
          onResponseStart() {},
          onResponseData: (_, chunk) => chunks.push(chunk),
          onResponseEnd: () => resolve(JSON.parse(Buffer.concat(chunks).toString()).result),
          onResponseError: (_, error) => reject(error),
        },
      );
    });
}

function overStdio() {
  const { stdin, stdout } = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const waiting = new Map();
  let pieces = [];
  stdout.on('data', (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, start)) {
      const last = chunk.subarray(start, end);
      const { id, result } = JSON.parse((pieces.length > 0 ? Buffer.concat([...pieces, last]) : last).toString());
      waiting.get(id)(result);
      waiting.delete(id);
      pieces = [];
      start = end + 1;
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  });
  return (message) =>
    new Promise((resolve) => {
      waiting.set(message.id, resolve);
      if (!stdin.writableCorked) {
        stdin.cork();
        setImmediate(() => stdin.uncork());
      }
      stdin.write(`${JSON.stringify(message)}\n`);
    });
}

const send = url ? overHttp() : overStdio();
const hits = new Map();
let id = 0;

async function call(name, args) {
  const { content, structuredContent } = await send({
    jsonrpc: '2.0',
    id: ++id,
    method: 'tools/call',
    params: { name, arguments: args },
  });
  if (structuredContent) return JSON.stringify(structuredContent);
  // Even the least gateway must learn whether the text is JSON.
  JSON.parse(content[0].text);
  return content[0].text;
}

await Fastify()
  .post('/:server/:tool', async ({ params, body }, reply) => {
    reply.type('application/json');
    if (!cache) return call(params.tool, body);
    const key = params.tool + JSON.stringify(body);
    if (!hits.has(key)) hits.set(key, Buffer.from(await call(params.tool, body)));
    return hits.get(key);
  })
  .listen({ port: Number(port), host: '127.0.0.1' });
