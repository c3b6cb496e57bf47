// Custom routes, traces, the audit trail and the library, each held against the plain call that it builds on.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createGateway } from 'mcp-rest-gateway';
import { later, scratchFolder } from '../test/support/cleanup.js';
import { small } from './loads.js';
import { upstreamEntry } from './processes.js';

const route = { tool: 'bench/small', arguments: { q: 'query' }, fixed: { limit: 10 } };

async function withCollector() {
  const server = createServer((request, response) => request.resume().on('end', () => response.end()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  later(() => server.close().closeAllConnections());
  return { env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}` } };
}

export const loads = [
  {
    name: 'Route with a renamed and a fixed argument',
    target: 1.2,
    settings: { routes: { 'GET /invoices/{q}': route } },
    method: 'GET',
    path: '/invoices/open',
    body: '',
  },
  {
    name: 'Route with a body',
    target: 1.2,
    settings: { routes: { 'POST /invoices': route } },
    path: '/invoices',
    body: '{"q":"open invoices"}',
  },
  { name: 'Audit trail', prepare: () => ({ settings: { audit: { file: join(scratchFolder(), 'audit.ndjson') } } }) },
  { name: 'Traces', prepare: withCollector },
].map((load) => ({ transport: 'http', like: 'Small call, HTTP', ...small, ...load }));

/** This process's CPU time for each of `calls` runs of `work`, with `atOnce` of them in progress. */
async function cpuPerCall(work, calls, atOnce) {
  const run = () =>
    Promise.all(
      Array.from({ length: atOnce }, async () => {
        for (let done = 0; done < calls / atOnce; done++) await work();
      }),
    );
  await run();
  const before = process.cpuUsage();
  await run();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / calls;
}

function libraryAgainstOfficial(name, tool, args, calls, atOnce) {
  async function measure() {
    const { Client, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
    // The official client adds a listener to one signal for each call, and Node would print a warning for thousands of them.
    process.removeAllListeners('warning');
    const bench = await upstreamEntry('http');
    const gateway = await createGateway({ store: 'memory', mcpServers: { bench } });
    const client = new Client({ name: 'bench', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(bench.url)));
    later(() => Promise.all([gateway.close(), client.close()]));
    const official = async () => JSON.parse((await client.callTool({ name: tool, arguments: args })).content[0].text);
    return {
      value: await cpuPerCall(() => gateway.call('bench', tool, args), calls, atOnce),
      base: await cpuPerCall(official, calls, atOnce),
    };
  }
  return { name, against: 'The official client', unit: 'µs', measure };
}

export const comparisons = [
  libraryAgainstOfficial('Library, small call', 'small', JSON.parse(small.body), 6400, 32),
  libraryAgainstOfficial('Library, 1 MB result', 'rows', { bytes: 1e6 }, 40, 4),
];
