// HTTP servers that bend the specification in ways that real ones are reported to.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { brotliCompressSync, createGzip, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { openEvents, portOf, problem, requestsFor, serve, serverStatus, sseEvent } from '../support/links.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const EVENT_TYPE = { 'content-type': 'text/event-stream' };
const remote = {};
let gateway;
/** What the tools do in the test at hand. */
let behave;
let notifications;

const run = (args, call) => (behave ? behave(call) : textResult(args));
const tools = { read: { ...READ_ONLY, run }, write: { run } };
const responseTo = ({ id }, value = 'done') => JSON.stringify({ jsonrpc: '2.0', id, result: textResult(value) });
const write = (server = 'vendor') => gateway.post(`/${server}/write`, { a: 1 });

/** An HTTP+SSE server whose stream is at `<prefix>/sse` and whose endpoint event says `announced`. */
async function legacyServer({ prefix = '', announced = `${prefix}/messages`, streamsOnPost, postGets = 404 }) {
  let stream;
  const results = {
    initialize: { protocolVersion: '2024-11-05', capabilities: { tools: {} } },
    'tools/list': { tools: [{ name: 'write', inputSchema: { type: 'object' } }] },
    'tools/call': textResult({ a: 1 }),
  };
  const server = createServer(async (request, response) => {
    const { id, method } = JSON.parse((await text(request)) || '{}');
    if (request.url === `${prefix}/sse` && (request.method === 'GET' || streamsOnPost)) {
      stream = openEvents(response);
      return stream.write(`event: endpoint\ndata: ${announced}\n\n`);
    }
    if (request.url === '/moved') return response.writeHead(302, { location: '/sse' }).end();
    if (request.url !== `${prefix}/messages`) return response.writeHead(postGets).end('<p>No</p>');
    response.writeHead(202).end('Accepted');
    if (id !== undefined) stream.write(sseEvent({ id, result: results[method] }));
  });
  return { url: `http://127.0.0.1:${await portOf(server)}${prefix}/sse` };
}

/** Sends a request that lacks the cookie of its session to a node that does not know that session. */
function pinsByCookie() {
  let sessions = 0;
  return ({ method, headers, response }) => {
    if (method === 'initialize')
      response.setHeader('set-cookie', [`node=${++sessions}; Path=/`, 'far=1; Domain=far.test']);
    else if (headers['mcp-session-id'] && !/node=/.test(headers.cookie)) return response.writeHead(404).end();
  };
}

const listsWith = (nextCursor, refuses) => (call) => {
  if (call.method !== 'tools/list') return false;
  if (refuses && call.params.cursor !== undefined) call.reply('error', { code: -32602, message: 'Invalid cursor' });
  else call.reply('result', { tools: [{ name: 'write', inputSchema: { type: 'object' } }], nextCursor });
  return true;
};

beforeAll(async () => {
  const start = (options) => startHttpUpstream({ tools, ...options });
  const streams = ({ request, response }) => {
    if (request.method !== 'GET') return false;
    notifications = openEvents(response);
    notifications.flushHeaders();
    return true;
  };
  Object.assign(remote, {
    vendor: await start({ sessions: true }),
    streaming: await start({ sessions: true, intercept: streams }),
    stateless: await start(),
    balanced: await start({ sessions: true, intercept: pinsByCookie() }),
    'empty-cursor': await start({ intercept: listsWith('') }),
    'refused-cursor': await start({ intercept: listsWith('', true) }),
    'stuck-cursor': await start({ intercept: listsWith('1') }),
  });
  const servers = {
    ...Object.fromEntries(Object.entries(remote).map(([name, { url }]) => [name, { url }])),
    balanced: { url: remote.balanced.url, auth: 'passthrough', headers: { cookie: 'own=1' } },
    'streams-on-post': await legacyServer({ streamsOnPost: true }),
    'page-on-post': await legacyServer({ postGets: 200 }),
    'crashes-on-post': await legacyServer({ postGets: 500 }),
    'forbids-post': await legacyServer({ postGets: 403 }),
    'called-http': { ...(await legacyServer({})), type: 'http' },
    'called-sse': { url: remote.stateless.url, type: 'sse' },
    moved: { url: (await legacyServer({})).url.replace('/sse', '/moved'), type: 'sse' },
    mounted: await legacyServer({ prefix: '/api/v1', announced: '/messages' }),
    internal: await legacyServer({ announced: 'http://127.0.0.1:1/messages' }),
  };
  gateway = await serve(servers, { limits: { resultSize: '4MiB' } });
});

beforeEach(() => {
  behave = undefined;
  Object.assign(remote.vendor, { intercept: undefined, calls: [], requests: [] });
});

describe('a result is read', () => {
  const sends = (headers, body) => (call) => call.response.writeHead(200, headers).end(body(responseTo(call)));
  const leavesOpen = (body) => (call) => openEvents(call.response).write(body(responseTo(call)));
  const wraps = (toolResult) => () => ({ toolResult });
  test.each([
    ['in gzip', sends({ ...JSON_TYPE, 'content-encoding': 'gzip' }, gzipSync)],
    ['in brotli', sends({ ...JSON_TYPE, 'content-encoding': 'br' }, brotliCompressSync)],
    ['in deflate', sends({ ...JSON_TYPE, 'content-encoding': 'deflate' }, deflateSync)],
    ['in deflate with no header', sends({ ...JSON_TYPE, 'content-encoding': 'deflate' }, deflateRawSync)],
    [
      'in gzip with no trailer',
      sends({ 'content-encoding': 'identity, GZIP' }, (json) => gzipSync(json).subarray(0, -8)),
    ],
    ['plain, under a gzip header that a proxy left', sends({ ...JSON_TYPE, 'content-encoding': 'gzip' }, String)],
    [
      'after a heartbeat that has its id',
      (call) => openEvents(call.response).end(`event: ping\ndata: {"id":${call.id}}\n\ndata: ${responseTo(call)}\n\n`),
    ],
    [
      'in gzip, on a stream that then breaks',
      ({ id, response }) =>
        response
          .writeHead(200, { ...EVENT_TYPE, 'content-encoding': 'gzip' })
          .write(gzipSync(`data: ${responseTo({ id })}\n\n`), () => response.socket.end()),
    ],
    ['as JSON that is labelled as events', sends(EVENT_TYPE, (json) => JSON.stringify(JSON.parse(json), null, 2))],
    ['as events that are labelled as JSON', sends(JSON_TYPE, (json) => `event: message\ndata: ${json}\n\n`)],
    ['as a last event with no line break', sends(EVENT_TYPE, (json) => `data: ${json}`)],
    ['as an event with no blank line, on a stream left open', leavesOpen((json) => `data: ${json}\n`)],
    ['over several data lines', sends(EVENT_TYPE, (json) => `data: ${json.replace(',', ',\ndata: ')}\n\n`)],
    ['wrapped in toolResult', wraps(textResult('done'))],
    ['as a bare toolResult', wraps('done')],
    [
      'as events in gzip, on a stream left open',
      (call) => {
        const gzip = createGzip();
        gzip.pipe(call.response.writeHead(200, { ...EVENT_TYPE, 'content-encoding': 'gzip' }));
        gzip.write(`data: ${responseTo(call)}\n\n`);
        gzip.flush();
      },
    ],
  ])('%s', async (_, behaviour) => {
    behave = behaviour;
    expect(await write()).toMatchObject({ status: 200, body: 'done' });
    expect(remote.vendor.calls).toHaveLength(1);
  });

  test('on the stream of another request of its session', async () => {
    behave = (call) => openEvents(call.response);
    const first = write();
    const waiting = await until(() => remote.vendor.calls[0]);
    behave = (call) =>
      openEvents(call.response).end(`data: ${responseTo(waiting, 'one')}\n\ndata: ${responseTo(call, 'two')}\n\n`);
    expect([(await write()).body, (await first).body]).toEqual(['two', 'one']);
  });

  test.each([202, 204])('on the notification stream, after a %i', async (status) => {
    behave = (call) => call.response.writeHead(status).end(() => notifications.write(`data: ${responseTo(call)}\n\n`));
    expect((await write('streaming')).body).toBe('done');
  });

  test.each([
    ['JSON', JSON_TYPE, String],
    ['events', EVENT_TYPE, (json) => `data: ${json}\r\n\r\n`],
    ['gzip', { ...JSON_TYPE, 'content-encoding': 'gzip' }, gzipSync],
  ])('whole when it is large, as %s', async (_, headers, form) => {
    const large = `${'é"'.repeat(900_000)}end`;
    behave = (call) => call.response.writeHead(200, headers).end(form(responseTo(call, large)));
    expect((await write()).body === large).toBe(true);
  });
});

test('gzip is not expanded past limits.resultSize', async () => {
  const bomb = gzipSync(`{"result":"${'0'.repeat(2 ** 23)}"}`);
  behave = ({ response }) => response.writeHead(200, { ...JSON_TYPE, 'content-encoding': 'gzip' }).end(bomb);
  const reply = await write();
  expect(reply).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(reply.body.detail).toContain('limits.resultSize');
});

test('input_required is never passed on as a result, even after a handshake', async () => {
  const inputRequests = { who: { method: 'elicitation/create', params: { message: 'Who?' } } };
  behave = () => ({ resultType: 'input_required', content: [], inputRequests });
  expect(await write()).toMatchObject(problem(409, 'input-required', 'unknown'));
});

describe('a write that may have run', () => {
  const fails =
    (status, code, message = 'Failed') =>
    (call) => {
      call.response.statusCode = status;
      if (code) call.reply('error', { code, message });
      else call.response.writeHead(status).end(message);
    };
  test.each([
    ...[-32700, -32600, -32601, -32602, -32020, -32042].map((code) => [`the error ${code}`, fails(200, code)]),
    ['its own "Session not found"', fails(200, -32600, 'Session not found: abc')],
    ['its own "Session not found" under a 404', fails(404, -32001, 'Session not found: abc')],
    ['its own "Invalid session" under a 400', fails(400, undefined, 'Invalid session')],
    ["a proxy's 424", fails(424)],
    ['a 409', fails(409)],
    ['its own error under a 429', fails(429, -32000)],
    ['its own error under a 403', fails(403, -32000)],
  ])('is unknown after %s, runs once under its key, and keeps its session', async (name, behaviour) => {
    behave = behaviour;
    const send = () => gateway.post('/vendor/write', {}, { 'idempotency-key': name.replace(/\W/g, '') });
    expect([(await send()).body.outcome, (await send()).body.outcome]).toEqual(['unknown', 'unknown']);
    expect(remote.vendor.calls).toHaveLength(1);
    expect(requestsFor(remote.vendor, 'initialize')).toEqual([]);
  });

  test('is not-run after a status that refuses it unread', async () => {
    behave = fails(413);
    expect(await write()).toMatchObject(problem(502, 'upstream-error', 'not-run'));
  });
});

describe('a lost session', () => {
  function loseSession(status, words) {
    const old = new Set(remote.vendor.sessions);
    remote.vendor.intercept = ({ headers, response }) =>
      old.has(headers['mcp-session-id']) && response.writeHead(status).end(words);
  }

  test.each([
    [409, 'Stale session'],
    [400, 'Sitzung abgelaufen'],
    [404, '{"jsonrpc":"2.0","id":1}'],
    [401, 'Unknown transport'],
    [403, 'Forbidden'],
  ])('that is reported as %i "%s" costs a write nothing', async (status, words) => {
    loseSession(status, words);
    expect((await write()).body).toEqual({ a: 1 });
    expect(remote.vendor.calls).toHaveLength(1);
  });

  const rpcError = (code) => JSON.stringify({ jsonrpc: '2.0', id: null, error: { code, message: 'Not ready' } });
  test.each([
    [500, 'Transport not found'],
    [502, 'No such node'],
    [503, 'Expired'],
    [200, rpcError(-32603)],
    [200, rpcError(0)],
  ])('that is reported as %i %s fails one write, which may have run, and no read', async (status, words) => {
    loseSession(status, words);
    expect((await write()).body.outcome).toBe('unknown');
    expect((await write()).status).toBe(200);
    loseSession(status, words);
    expect((await gateway.post('/vendor/read')).status).toBe(200);
  });

  test.each([
    [500, 'Database down'],
    [200, rpcError(-32000)],
  ])('is not inferred from a %i that a new session gets too', async (status, words) => {
    await write();
    remote.vendor.intercept = ({ method, response }) => /^tools/.test(method) && response.writeHead(status).end(words);
    expect((await write()).status).toBe(502);
    remote.vendor.intercept = undefined;
    await write();
    const [before, after] = remote.vendor.calls.map(({ headers }) => headers['mcp-session-id']);
    expect(after).toBe(before);
  });

  test('is noticed on a server that gives no session id', async () => {
    remote.stateless.intercept = ({ method, response }) => {
      if (method === 'initialize') remote.stateless.intercept = undefined;
      else return response.end(rpcError(-32002));
    };
    expect((await gateway.post('/stateless/read')).status).toBe(200);
  });

  test.each([400, 404])('is not inferred from a %i that only the notification stream gets', async (status) => {
    const { streaming } = remote;
    const streams = streaming.intercept;
    streaming.requests = [];
    streaming.intercept = (call) => {
      if (call.request.method !== 'GET') return false;
      streaming.intercept = streams;
      return call.response.writeHead(status).end('Session registration failed: invalid session');
    };
    const dropped = notifications.end();
    await until(() => notifications !== dropped);
    expect(requestsFor(streaming, 'initialize')).toEqual([]);
  });
});

test('a session id that the server replaces is followed', async () => {
  behave = ({ headers, response }) => {
    remote.vendor.sessions.add('second').delete(headers['mcp-session-id']);
    return response.setHeader('mcp-session-id', 'second') && textResult('done');
  };
  await write();
  behave = undefined;
  await write();
  expect(remote.vendor.requests.map(({ headers }) => headers['mcp-session-id']).slice(1)).toEqual(['second']);
});

describe('cookies', () => {
  test('are kept for each session, beside those of the config', async () => {
    for (const who of ['ann', 'bob', 'ann']) await gateway.post('/balanced/write', {}, { authorization: who });
    const [ann, bob, annAgain] = remote.balanced.calls.map(({ headers }) => headers.cookie);
    expect(ann).toMatch(/^own=1; node=\d$/);
    expect([annAgain === ann, bob === ann]).toEqual([true, false]);
  });

  test('that a call sets on a stateless server go out with no other call', async () => {
    behave = ({ response }) => response.setHeader('set-cookie', 'user=ann') && textResult('in');
    await write('stateless');
    await write('stateless');
    expect(remote.stateless.calls.at(-1).headers.cookie).toBeUndefined();
  });
});

test.each([
  ['streams-on-post', 'sse'],
  ['page-on-post', 'sse'],
  ['crashes-on-post', 'sse'],
  ['forbids-post', 'sse'],
  ['called-http', 'sse'],
  ['called-sse', 'http'],
  ['mounted', 'sse'],
  ['moved', 'sse'],
])('the server "%s" is served over %s', async (name, transport) => {
  expect((await write(name)).body).toEqual({ a: 1 });
  expect((await serverStatus(gateway, name)).transport).toBe(transport);
});

test('an endpoint event on another origin is refused, and the error says so', async () => {
  expect((await write('internal')).body.detail).toMatch(/endpoint event points to another origin.*public URL/);
});

test.each(['empty-cursor', 'refused-cursor', 'stuck-cursor'])(
  'a list that ends oddly (%s) has each tool once',
  async (name) => {
    expect((await write(name)).status).toBe(200);
    expect((await gateway.get(`/${name}/openapi.json`)).body.paths).toHaveProperty('/write');
    expect(gateway.logs().filter(({ server, msg }) => server === name && /twice/.test(msg))).toEqual([]);
  },
);

test("a write's socket is closed soon, however long the server promises to keep it", async () => {
  await write();
  const { socket } = remote.vendor.calls[0].request;
  // The mock promises two minutes, which is longer than this waits.
  expect(await until(() => socket.readableEnded || socket.destroyed)).toBe(true);
});
