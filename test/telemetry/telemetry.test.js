import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { startGateway, until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { findProgram } from '../support/programs.js';

let upstream;
let gateway;

beforeAll(async () => {
  const query = { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] };
  upstream = await startHttpUpstream({
    tools: {
      search: { ...READ_ONLY, inputSchema: query },
      'odd"\n\u001b[31m': {},
      fails: { run: ({ text }) => ({ isError: true, content: [{ type: 'text', text }] }) },
    },
  });
  const vendor = { url: upstream.url, cache: { ttl: '1h' }, invalidateOnWrite: false };
  gateway = await startGateway({
    config: { mcpServers: { vendor, broken: { command: 'no-such-command' } } },
    args: ['--log-level', 'trace'],
  });
  for (const [index, tool] of ['search', 'search', 'search', 'fails', 'made-up', 'odd"\n\u001b[31m'].entries()) {
    await gateway.post(
      `/vendor/${encodeURIComponent(tool)}`,
      { text: 'private words' },
      { 'x-request-id': `call-${index}` },
    );
  }
  await gateway.post('/made-up/search');
});

test('each call leaves one line, with its request id and without its arguments or result', async () => {
  await until(() => gateway.stderr.includes('unknown-server'));
  expect(gateway.logs().filter(({ requestId }) => requestId?.startsWith('call-'))).toMatchObject([
    { requestId: 'call-0', server: 'vendor', tool: 'search', status: 200, cache: 'miss', ms: expect.any(Number) },
    { requestId: 'call-1', cache: 'hit' },
    { requestId: 'call-2', cache: 'hit' },
    { requestId: 'call-3', status: 422, code: 'tool-error', outcome: 'ran' },
    { requestId: 'call-4', status: 404, code: 'unknown-tool' },
    { requestId: 'call-5', msg: expect.stringContaining('odd" \\u001b[31m') },
  ]);
  expect(gateway.stderr).not.toContain('private words');
  expect(gateway.stdout).toBe('');
});

test('the metrics count calls, errors, latency, cache results and state, under labels that callers cannot invent', async () => {
  const { text } = await gateway.get('/-/metrics');
  const search = 'server="vendor",tool="search"';
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      `mcp_rest_calls_total{${search}} 3`,
      `mcp_rest_upstream_calls_total{${search}} 1`,
      `mcp_rest_upstream_calls_saved_total{${search}} 2`,
      `mcp_rest_cache_results_total{${search},result="hit"} 2`,
      `mcp_rest_call_duration_seconds_bucket{le="+Inf",${search}} 3`,
      'mcp_rest_errors_total{server="vendor",tool="fails",code="tool-error"} 1',
      'mcp_rest_errors_total{server="",tool="",code="unknown-server"} 1',
      'mcp_rest_queue_depth{server="vendor"} 0',
      'mcp_rest_upstream_state{server="vendor",state="up"} 1',
      'mcp_rest_upstream_state{server="broken",state="down"} 1',
    ]),
  );
  expect(text).toContain('tool="odd\\"\\n');
  expect(text).not.toContain('made-up');
});

test("the status gives each server's state, revision, last error and hit rate", async () => {
  const { servers } = (await gateway.get('/-/status')).body;
  expect(servers).toMatchObject([
    {
      name: 'vendor',
      state: 'up',
      revision: '2025-11-25',
      toolCount: 3,
      calls: 6,
      errors: 2,
      hitRate: 0.6667,
      lastError: null,
    },
    {
      name: 'broken',
      state: 'down',
      lastError: { detail: expect.stringContaining('"no-such-command" could not start') },
    },
  ]);
});

test('the status covers the tools behind routes, and warns of a broken route', async () => {
  const crm = { url: upstream.url, routesOnly: true, cache: { ttl: '1h' } };
  const routes = { 'GET /found': { tool: 'crm/search' }, 'POST /gone': { tool: 'crm/removed' } };
  const routed = await startGateway({ config: { mcpServers: { crm }, routes } });
  await routed.get('/found?text=a');
  const [server] = (await routed.get('/-/status')).body.servers;
  expect(server.toolCount).toBe(3);
  expect(server.tools.find(({ name }) => name === 'search')).toMatchObject({ cached: true, calls: 1 });
  expect(server.warnings).toEqual(['The route POST /gone is broken: its tool "removed" is gone or disabled.']);
});

test('a valid traceparent reaches the upstream, as a header and in _meta', async () => {
  const trace = { traceparent: '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01', tracestate: 'a=1' };
  await gateway.post('/vendor/search', { text: 'traced' }, trace);
  expect(upstream.calls.at(-1)).toMatchObject({ headers: trace, params: { _meta: trace } });
  await gateway.post('/vendor/search', { text: 'untraced' }, { traceparent: 'nonsense' });
  expect(upstream.calls.at(-1).raw).not.toContain('nonsense');
});

test.skipIf(!findProgram('curl'))(
  'start-up gives the docs URL, each server with its cached tools, and a curl line that works',
  async () => {
    const messages = gateway.logs().map(({ msg }) => msg);
    expect(messages).toEqual(
      expect.arrayContaining([
        `Listening. Docs: ${gateway.url}/docs`,
        'vendor: up, 3 tools (http, 2025-11-25); cached: search (1h)',
        expect.stringMatching(/^broken: down, 0 tools/),
      ]),
    );
    const command = messages.find((message) => message.startsWith('Try: ')).slice(5);
    expect((await promisify(exec)(command)).stdout).toBe('{"text":"string"}');
  },
);
