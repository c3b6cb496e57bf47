import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cancellation } from '../../dist/async/cancellation.js';
import { GatewayError } from '../../dist/base/errors.js';
import { Json } from '../../dist/json/json.js';
import { Rpc } from '../../dist/mcp/rpc.js';
import { ChildOutput } from '../../dist/mcp/transports/child-output.js';
import { Exchange } from '../../dist/mcp/transports/http-exchange.js';

const RUNS = { seed: 20260728, numRuns: 500 };
const LIMIT = 600;
const ignore = () => {};
const host = { limits: { resultSize: LIMIT }, redact: (text) => text, notice: ignore, toolsChanged: ignore };

const message = fc.string({ unit: 'binary', maxLength: 30 }).map((text) => JSON.stringify({ text }));
const chunkSizes = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });
const rubbish = fc.uint8Array({ maxLength: 2 * LIMIT, size: 'max' }).map((bytes) => Buffer.from(bytes));

function chunksOf(pieces, sizes) {
  const bytes = Buffer.concat(pieces.map((piece) => Buffer.from(piece)));
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  }
  return chunks;
}

function readEvents(chunks) {
  const events = [];
  const exchange = new Exchange(
    host,
    { message: ({ text }) => events.push(text) },
    { headersArrived: ignore, ended: ignore },
  );
  exchange.onResponseStart(undefined, 200, { 'content-type': 'text/event-stream' });
  for (const chunk of chunks) exchange.onResponseData(undefined, chunk);
  exchange.onResponseEnd();
  return { events, failure: exchange.failure, lastEventId: exchange.lastEventId };
}

test('stdio gives every message whole and in order, however it is cut and whatever lies between', async () => {
  const lines = fc.array(fc.tuple(rubbish, message, fc.constantFrom('\n', '\r\n')), { maxLength: 8 });
  const property = fc.asyncProperty(lines, chunkSizes, async (parts, sizes) => {
    const read = [];
    const message = ({ text }) => text.startsWith('{"text"') && read.push(text.replace(/\r$/, '')) > 0;
    const pieces = parts.flatMap(([noise, text, end]) => [noise, '\n', text, end]);
    const output = new ChildOutput(host, { message, busy: () => false, unreadable: () => false });
    await output.readMessages(Readable.from(chunksOf(pieces, sizes)));
    expect(read).toEqual(parts.map(([, text]) => text));
  });
  await fc.assert(property, RUNS);
});

test('SSE gives every event whole and in order, however it is cut and whatever ends its lines', () => {
  const extras = fc.subarray([': comment', 'event: message', 'retry: 5', 'unknown: field']);
  const events = fc.array(fc.tuple(extras, fc.constantFrom('data:', 'data: '), message), { minLength: 1 });
  const [start, end] = [fc.constantFrom('', '\ufeff'), fc.constantFrom('\n', '\r\n', '\r')];
  const property = fc.property(start, events, end, chunkSizes, (bom, parts, newline, sizes) => {
    const lines = parts.flatMap(([more, field, text], id) => [field + text, ...more, `id: ${id}`, '']);
    expect(readEvents(chunksOf([bom, lines.join(newline), newline], sizes))).toEqual({
      events: parts.map(([, , text]) => text),
      lastEventId: String(parts.length - 1),
    });
  });
  fc.assert(property, RUNS);
});

test('SSE that is rubbish ends in events or a 502, and never throws', () => {
  const pieces = fc.array(fc.oneof(rubbish, fc.constantFrom('data: ', 'id:', 'retry:', '\n', '\r', '\n\n', '\0')));
  const property = fc.property(pieces, chunkSizes, (parts, sizes) => {
    const { events, failure } = readEvents(chunksOf(parts, sizes));
    expect(failure?.status ?? 502).toBe(502);
    expect(events.filter((data) => Buffer.byteLength(data) > LIMIT)).toEqual([]);
  });
  fc.assert(property, RUNS);
});

test('no JSON-RPC message throws, or answers a request that it does not name', async () => {
  const anything = fc.jsonValue({ maxDepth: 2 });
  const methods = fc.constantFrom('ping', 'elicitation/create', 'notifications/progress');
  const members = {
    id: fc.oneof(fc.constantFrom(1, '1', 2, '0x2', ' 2', '2e0', [2], true), anything),
    method: fc.oneof(methods, anything),
    params: anything,
    result: anything,
    error: anything,
  };
  const odd = fc.record(members, { requiredKeys: [] }).filter(({ id }) => id !== 2 && id !== '2');
  const property = fc.asyncProperty(fc.array(fc.oneof(odd, fc.array(odd))), async (messages) => {
    const rpc = new Rpc(() => ({ request: ignore, post: async () => {}, close: async () => {} }), host);
    const requester = { cancellation: new Cancellation(), onProgress: ignore, ask: async () => '{}' };
    const call = () => rpc.request('tools/call', '', requester);
    const [first, second] = [call().catch((error) => expect(error).toBeInstanceOf(GatewayError)), call()];
    for (const one of messages) rpc.receive(Json.parse(JSON.stringify(one)));
    rpc.receive(Json.parse('{"id":2,"result":"its own"}'));
    await rpc.close();
    await first;
    expect((await second).value).toBe('its own');
  });
  await fc.assert(property, { ...RUNS, numRuns: 200 });
});
