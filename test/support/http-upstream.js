// A scriptable MCP server over Streamable HTTP, in the test's own process so that the test can steer and watch it.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { later } from './cleanup.js';

export const textResult = (value) => ({
  content: [{ type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value) }],
});

export const READ_ONLY = { annotations: { readOnlyHint: true } };

/**
 * `tools` maps each name to its definition plus `run(args, call)`, which returns the result (a string is sent as raw
 * JSON) or answers through `call.response` itself. With no `run`, a tool returns its arguments.
 * `intercept(call)` sees every request first, and takes it over by returning true.
 */
export async function startHttpUpstream({
  tools = {},
  revision = '2025-11-25',
  sessions = false,
  sse = false,
  intercept,
  port = 0,
} = {}) {
  const upstream = { tools, intercept, requests: [], calls: [], sessions: new Set() };
  const stateless = revision === '2026-07-28';
  const about = { capabilities: { tools: {} }, serverInfo: { name: 'mock', version: '1' } };

  const methods = {
    ...(stateless
      ? { 'server/discover': () => ({ ...about, supportedVersions: [revision] }) }
      : { initialize: () => ({ ...about, protocolVersion: revision }) }),
    'tools/list': () => ({
      ...(stateless && { resultType: 'complete' }),
      tools: Object.entries(upstream.tools).map(([name, { run, ...tool }]) => ({
        name,
        inputSchema: { type: 'object' },
        ...tool,
      })),
    }),
    'tools/call': (call) => {
      upstream.calls.push(call);
      return (upstream.tools[call.params.name].run ?? textResult)(call.params.arguments, call);
    },
  };

  async function handle(request, response) {
    const raw = await readText(request);
    const { id, method, params } = raw ? JSON.parse(raw) : {};
    const reply = (member, value) => {
      const json = `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"${member}":${typeof value === 'string' ? value : JSON.stringify(value)}}`;
      if (!response.headersSent) response.setHeader('content-type', sse ? 'text/event-stream' : 'application/json');
      response.end(sse ? `event: message\ndata: ${json}\n\n` : json);
    };
    const call = { id, method, params, raw, headers: request.headers, request, response, reply };
    upstream.requests.push(call);
    if (await upstream.intercept?.(call)) return;
    const session = request.headers['mcp-session-id'];
    if (sessions && method === 'initialize') {
      const fresh = randomUUID();
      upstream.sessions.add(fresh);
      response.setHeader('mcp-session-id', fresh);
    } else if (sessions && !upstream.sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (request.method === 'DELETE') upstream.sessions.delete(session);
    if (request.method !== 'POST') return response.writeHead(request.method === 'DELETE' ? 204 : 405).end();
    if (id === undefined || method === undefined) return response.writeHead(202).end();
    if (!methods[method]) return reply('error', { code: -32601, message: 'Method not found' });
    const result = await methods[method](call);
    if (!response.headersSent && !response.destroyed) reply('result', result);
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    handle(request, response).catch((error) =>
      response.headersSent ? response.destroy() : response.writeHead(500).end(error.message),
    );
  });
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  upstream.port = server.address().port;
  upstream.url = `http://127.0.0.1:${upstream.port}/mcp`;
  upstream.close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  later(upstream.close);
  return upstream;
}
