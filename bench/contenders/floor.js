// The floor: Fastify, undici's dispatch and JSON-RPC, with no validation, limits, metrics or error handling.
// It has each of the gateway's tricks that it can use, so that a ratio shows what the gateway's features cost.
// Usage: node floor.js <port> <config>
import { executionAsyncResource } from 'node:async_hooks';
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import Fastify from 'fastify';
import { Pool } from 'undici';

// This keeps process.nextTick fast, as src/async/next-tick.ts explains.
process.nextTick(() => {
  globalThis.keptTick = executionAsyncResource();
});

const [port, file] = process.argv.slice(2);
const { url, command, args, cache } = JSON.parse(readFileSync(file, 'utf8')).mcpServers.bench;

function overHttp() {
  const { origin, pathname: path } = new URL(url);
  const pool = new Pool(origin, { headersTimeout: 0, bodyTimeout: 0 });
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
  // A Map that changes with every call keeps finished calls alive until a full collection.
  const waiting = Object.create(null);
  let pieces = [];
  stdout.on('data', (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, start)) {
      const last = chunk.subarray(start, end);
      const { id, result } = JSON.parse((pieces.length > 0 ? Buffer.concat([...pieces, last]) : last).toString());
      waiting[id](result);
      delete waiting[id];
      pieces = [];
      start = end + 1;
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  });
  return (message) =>
    new Promise((resolve) => {
      waiting[message.id] = resolve;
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

// The responses of one turn of the event loop leave together.
const outbox = [];
function flush() {
  for (const { reply, body } of outbox.splice(0)) reply.type('application/json; charset=utf-8').send(body);
}
function respond(reply, text) {
  // Measuring a long string costs as much as encoding it.
  const body = typeof text === 'string' && text.length > 16_384 ? Buffer.from(text) : text;
  if (outbox.push({ reply, body }) === 1) setImmediate(flush);
}

function serve({ params, body }, reply) {
  const key = cache && params.tool + JSON.stringify(body);
  if (cache && hits.has(key)) return respond(reply, hits.get(key));
  call(params.tool, body).then(
    (text) => {
      if (cache) hits.set(key, text.length > 16_384 ? Buffer.from(text) : text);
      respond(reply, text);
    },
    (error) => reply.send(error),
  );
}

const noCompiler = () => {};
await Fastify({
  schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
  routerOptions: { querystringParser: () => ({}) },
  // Fastify's default searches each body for "__proto__" and "constructor" before parsing it.
  onProtoPoisoning: 'ignore',
  onConstructorPoisoning: 'ignore',
})
  .post('/:server/:tool', serve)
  .listen({ port: Number(port), host: '127.0.0.1', backlog: 4096 });
