import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer as FirstMcpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { createMcpHandler, legacyStatelessFallback } from '@modelcontextprotocol/server';
import { beforeAll, describe, expect, test } from 'vitest';
import { officialServer } from '../fixtures/official-server.js';
import { inProject } from '../support/gateway.js';
import { textResult } from '../support/http-upstream.js';
import { ADA, eventually, NAME_QUESTION, portOf, problem, serve, serverStatus, startJob } from '../support/links.js';

async function listening(handler, path = '/mcp') {
  return { url: `http://127.0.0.1:${await portOf(createServer(handler))}${path}` };
}

const overStdio = (mode) => ({
  command: process.execPath,
  args: [inProject('test/fixtures/official-server.js'), mode],
});

function modernHttp(legacy) {
  const state = { added: [], announce: () => handler.notify.toolsChanged() };
  const handler = createMcpHandler(() => officialServer(state), { legacy });
  return toNodeHandler(handler);
}

function sessionHttp() {
  const sessions = new Map();
  return async (request, response) => {
    let transport = sessions.get(request.headers['mcp-session-id']);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await officialServer().connect(transport);
    }
    await transport.handleRequest(request, response);
  };
}

const sseSessions = new Map();

async function legacySse(request, response) {
  const { pathname, searchParams } = new URL(request.url, 'http://localhost');
  const session = sseSessions.get(searchParams.get('sessionId'));
  if (session) return session.handlePostMessage(request, response);
  if (request.method !== 'GET' || pathname !== '/sse') return response.writeHead(404).end();
  const server = new FirstMcpServer({ name: 'first', version: '1' });
  const transport = new SSEServerTransport('/messages', response);
  server.registerTool('hello', {}, () => textResult('Grüße'));
  server.registerTool('greet', {}, async () => textResult(await server.server.elicitInput(NAME_QUESTION)));
  sseSessions.set(transport.sessionId, transport);
  await server.connect(transport);
}

let gateway;
let deployed = modernHttp('reject');

beforeAll(async () => {
  gateway = await serve({
    'stdio-modern': overStdio('modern'),
    'stdio-dual': overStdio('dual'),
    'stdio-legacy': overStdio('legacy'),
    'http-modern': await listening(modernHttp('reject')),
    'http-dual': await listening(modernHttp('stateless')),
    'http-legacy': await listening(sessionHttp()),
    'http-sessionless': await listening(toNodeHandler({ fetch: legacyStatelessFallback(() => officialServer()) })),
    sse: await listening(legacySse, '/sse'),
    redeployed: await listening((request, response) => deployed(request, response)),
  });
});

describe.each([
  ['stdio-modern', /2026-07-28/],
  // One that starts slowly also meets the handshake, and may take it.
  ['stdio-dual', /2026-07-28|2025-11-25/],
  ['stdio-legacy', /2025-11-25/],
  ['http-modern', /2026-07-28/],
  ['http-dual', /2026-07-28/],
  ['http-legacy', /2025-11-25/],
  ['http-sessionless', /2025-11-25/],
])('%s', (name, revision) => {
  test('is detected, and takes header arguments of any spelling', async () => {
    await eventually(() => gateway.post(`/${name}/echo`));
    for (const region of ['eu', ' padded ', 'Zürich', 'a\nb', '=?base64?eA==?=', '']) {
      expect((await gateway.post(`/${name}/echo`, { region })).body).toBe(`in ${region}`);
    }
    expect((await serverStatus(gateway, name)).revision).toMatch(revision);
    expect(await gateway.post(`/${name}/fail`)).toMatchObject(problem(422, 'tool-error', 'ran'));
  });

  test('reports progress', async () => {
    const { text } = await gateway.post(`/${name}/count`, {}, { accept: 'text/event-stream' });
    expect(text).toMatch(/event: progress\ndata: \{"progress":1,"total":2\}.*event: result\ndata: "counted"/s);
  });

  // With no session, an old server can neither announce nor ask.
  if (name === 'http-sessionless') return;

  test('gains a route when it announces a new tool', async () => {
    await gateway.post(`/${name}/grow`, { name: 'fresh' });
    expect((await eventually(() => gateway.post(`/${name}/fresh`))).body).toBe('fresh');
  });

  test('has its question refused on a plain call and answered through a job', async () => {
    expect(await gateway.post(`/${name}/greet`)).toMatchObject(problem(409, 'input-required'));
    const job = await startJob(gateway, `/${name}/greet`, {});
    expect(await job.question()).toMatchObject(NAME_QUESTION);
    await job.answer(JSON.stringify(ADA, null, 2));
    expect((await job.result()).body).toBe('Hello, Ada');
  });
});

test('HTTP+SSE is detected, carries a question, and is reopened when its stream closes', async () => {
  expect((await gateway.post('/sse/hello')).body).toBe('Grüße');
  expect((await serverStatus(gateway, 'sse')).transport).toBe('sse');
  const job = await startJob(gateway, '/sse/greet', {});
  await job.question();
  await job.answer(ADA);
  expect((await job.result()).body).toEqual(ADA);

  const [first] = sseSessions.values();
  sseSessions.clear();
  await first.close();
  await expect.poll(() => sseSessions.size).toBe(1);
  expect((await gateway.post('/sse/hello')).body).toBe('Grüße');
});

test('a server that changes era behind the same port is negotiated with again', async () => {
  for (const [handler, revision] of [
    [sessionHttp(), '2025-11-25'],
    [modernHttp('reject'), '2026-07-28'],
  ]) {
    deployed = handler;
    expect((await gateway.post('/redeployed/fail')).body.detail).toBe('No.');
    expect((await serverStatus(gateway, 'redeployed')).revision).toBe(revision);
  }
});
