import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { later } from '../support/cleanup.js';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';

const TRACE = 'a'.repeat(32);
const [SERVER, CLIENT, ERROR] = [2, 3, 2];

async function startCollector() {
  const spans = [];
  const server = createServer(async (request, response) => {
    const { resourceSpans } = await json(request);
    for (const span of resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans))) {
      const attributes = span.attributes.map(({ key, value }) => [key, Object.values(value)[0]]);
      spans.push({ ...span, attributes: Object.fromEntries(attributes) });
    }
    response.end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  later(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  return { spans, env: { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' } };
}

test("a request and its upstream call each have a span, with the cache's part and no arguments or results", async () => {
  const { spans, env } = await startCollector();
  const fail = { run: () => ({ ...textResult('private reason'), isError: true }) };
  const vendor = await startHttpUpstream({ tools: { search: READ_ONLY, fail } });
  const gateway = await startGateway({
    config: { mcpServers: { crm: { url: vendor.url, cache: { ttl: '1h' } } } },
    env,
  });
  await gateway.get('/crm/search?q=private', { traceparent: `00-${TRACE}-${'b'.repeat(16)}-01` });
  await gateway.get('/crm/search?q=private');
  await gateway.post('/crm/fail', { q: 'private' });
  await gateway.stop();

  const [miss, hit] = spans.filter(({ name }) => name === 'GET /crm/search');
  const [sent, ...others] = spans.filter(({ name }) => name === 'tools/call search');
  expect(miss).toMatchObject({ kind: SERVER, traceId: TRACE, parentSpanId: 'b'.repeat(16) });
  expect(miss.attributes).toMatchObject({
    'http.route': '/crm/search',
    'http.response.status_code': 200,
    'mcp_rest.cache': 'miss',
  });
  expect([hit.attributes['mcp_rest.cache'], others]).toEqual(['hit', []]);
  expect(sent).toMatchObject({ kind: CLIENT, traceId: TRACE, parentSpanId: miss.spanId });
  expect(sent.attributes).toMatchObject({ 'mcp.method.name': 'tools/call', 'gen_ai.tool.name': 'search' });
  expect(vendor.calls[0].params._meta.traceparent).toBe(`00-${TRACE}-${sent.spanId}-01`);
  const failed = spans.find(({ name }) => name === 'tools/call fail');
  expect([failed.status.code, failed.attributes['error.type']]).toEqual([ERROR, 'tool_error']);
  expect(JSON.stringify(spans)).not.toMatch(/private|\/-\/ready/);
  const logged = gateway.logs().filter(({ tool }) => tool === 'search');
  expect(logged.map(({ traceId }) => traceId)).toEqual([TRACE, hit.traceId]);
});

test('the command exports its span before it exits, and refuses a protocol that it does not speak', async () => {
  const { spans, env } = await startCollector();
  const { url } = await startHttpUpstream({ tools: { search: {} } });
  expect((await runCli(['call', 'search', url], { env })).code).toBe(0);
  expect(spans.map(({ name }) => name)).toEqual(['tools/call search']);
  const { code, stderr } = await runCli(['call', 'search', url], {
    env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' },
  });
  expect([code, stderr]).toEqual([2, expect.stringContaining('http/protobuf')]);
});
