import { createServer } from 'node:http';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { freePort, until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { eventually, gate, openEvents, portOf, problem, requestsFor, serve, sseEvent } from '../support/links.js';

let gateway;
let upstream;
let modern;
let absentPort;
/** What the tools do in the test at hand. */
let behave;
const run = (args, call) => (behave ? behave(args, call) : textResult(args));
const tools = () => ({ read: { ...READ_ONLY, run }, write: { run }, hasty: { ...READ_ONLY, run }, kept: { run } });
const never = new Promise(() => {});

beforeAll(async () => {
  upstream = await startHttpUpstream({ tools: tools(), sessions: true });
  modern = await startHttpUpstream({ tools: tools(), revision: '2026-07-28' });
  absentPort = await freePort();
  gateway = await serve({
    vendor: { url: upstream.url, tools: { hasty: { timeout: '300ms' } } },
    caching: { url: upstream.url, tools: { kept: { cache: { ttl: '1m' } } } },
    modern: { url: modern.url },
    absent: { url: `http://127.0.0.1:${absentPort}/mcp` },
  });
});

beforeEach(() => {
  behave = undefined;
  for (const one of [upstream, modern]) Object.assign(one, { intercept: undefined, calls: [], requests: [] });
});

test('a server that is down at start is a 503 until it appears, and again when it goes', async () => {
  expect(await gateway.post('/absent/write')).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
  const appeared = await startHttpUpstream({ tools: tools(), port: absentPort });
  expect((await eventually(() => gateway.post('/absent/write', { a: 1 }))).body).toEqual({ a: 1 });
  await appeared.close();
  await expect.poll(() => gateway.post('/absent/write')).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
});

test('a server that never answers at start keeps no other from being served', async () => {
  const hung = await startHttpUpstream({ intercept: () => true });
  const other = await serve(
    { hung: { url: hung.url, timeout: '300ms' }, ok: { url: modern.url } },
    {},
    { ready: false },
  );
  expect((await other.post('/ok/write', { a: 1 })).body).toEqual({ a: 1 });
  expect(await other.post('/hung/write')).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
  expect((await other.stop()).code).toBe(0);
});

test.each([
  [401, problem(502, 'upstream-error', 'not-run')],
  [408, problem(502, 'upstream-error', 'unknown')],
  [500, problem(502, 'upstream-error', 'unknown')],
  [503, problem(503, 'upstream-unavailable', 'unknown')],
  [504, problem(502, 'upstream-error', 'unknown')],
  [303, problem(502, 'upstream-error', 'unknown')],
  [200, problem(502, 'upstream-error', 'unknown')],
  [202, problem(502, 'upstream-error', 'unknown')],
])('HTTP %i with no result fails that call alone, with no resend and no new session', async (status, expected) => {
  behave = (_, { response }) => response.writeHead(status, { location: '/mcp' }).end('<html>');
  expect(await gateway.post('/vendor/write')).toMatchObject(expected);
  behave = undefined;
  expect((await gateway.post('/vendor/write')).status).toBe(200);
  expect([upstream.calls.length, requestsFor(upstream, 'initialize').length]).toEqual([2, 0]);
});

test.each([
  [-32602, 'Bad id', problem(400, 'invalid-arguments', 'unknown')],
  [-32602, 'Output validation error', problem(502, 'invalid-result', 'ran')],
  [-32603, 'Database session expired', problem(502, 'upstream-error', 'unknown')],
])('the error %i "%s" has a truthful outcome', async (code, message, expected) => {
  behave = (_, call) => call.reply('error', { code, message });
  expect(await gateway.post('/vendor/write')).toMatchObject(expected);
  expect([upstream.calls.length, requestsFor(upstream, 'initialize').length]).toEqual([1, 0]);
});

test('an internal error under a 4xx status is no proof that a write did not run', async () => {
  behave = (_, call) => {
    call.response.statusCode = 400;
    call.reply('error', { code: -32603, message: 'Invalid database session' });
  };
  expect(await gateway.post('/modern/write')).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(modern.calls).toHaveLength(1);
  behave = undefined;
  expect((await gateway.post('/modern/write')).status).toBe(200);
});

test('a lost session costs one handshake for all calls, one resend each, and gives a fresh list', async () => {
  upstream.sessions.clear();
  upstream.tools.fresh = {};
  const sent = Array.from({ length: 20 }, (_, n) => ({ n }));
  const replies = await Promise.all(sent.map((args) => gateway.post('/vendor/write', args)));
  expect(replies.map(({ body }) => body)).toEqual(sent);
  expect(upstream.calls).toHaveLength(20);
  expect(requestsFor(upstream, 'initialize')).toHaveLength(1);
  expect((await gateway.post('/vendor/fresh')).status).toBe(200);
});

test.each([
  [400, '{"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}', 'write'],
  [400, '{"error":{"code":-32000,"message":"Bad Request: Server not initialized"}}', 'write'],
  [401, 'Unauthorized: Session not found', 'write'],
  [410, '', 'write'],
  [200, '{"id":null,"error":{"code":-32001,"message":"Session expired"}}', 'read'],
])('a lost session is also recognised as HTTP %i %s', async (status, body, tool) => {
  const old = new Set(upstream.sessions);
  upstream.intercept = ({ headers, response }) =>
    old.has(headers['mcp-session-id']) && response.writeHead(status).end(body);
  expect((await gateway.post(`/vendor/${tool}`, { a: 1 })).body).toEqual({ a: 1 });
  expect(upstream.calls).toHaveLength(1);
});

const cuts = {
  'a dropped socket': (_, { response }) => void response.destroy(),
  'a stream that closes with no result': (_, { response }) => openEvents(response).end(': nothing\n\n'),
};

test.each(Object.keys(cuts))('after %s a write is not sent again, and a read is sent twice at most', async (cut) => {
  behave = cuts[cut];
  expect(await gateway.post('/vendor/write')).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(await gateway.post('/vendor/read')).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(upstream.calls.map(({ params }) => params.name)).toEqual(['write', 'read', 'read']);
});

const primeAndClose = (_, { response }) => openEvents(response).end('id: 1\nretry: 10\ndata: \n\n');

test('a stream whose events have ids is resumed as often as it breaks, and the write runs once', async () => {
  behave = primeAndClose;
  upstream.intercept = ({ headers, response }) => {
    const last = Number(headers['last-event-id']);
    if (!last) return false;
    const message =
      last < 5 ? { method: 'notifications/message' } : { id: upstream.calls[0].id, result: textResult('ok') };
    return openEvents(response).end(sseEvent(message, last + 1));
  };
  expect((await gateway.post('/vendor/write')).body).toBe('ok');
  expect(upstream.calls).toHaveLength(1);
});

test('a resumption that finds the session gone does not send the write again', async () => {
  behave = primeAndClose;
  upstream.intercept = ({ headers, response }) => headers['last-event-id'] && response.writeHead(404).end();
  expect(await gateway.post('/vendor/write')).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(upstream.calls).toHaveLength(1);
});

test('2026-07-28 has no resumption', async () => {
  behave = primeAndClose;
  expect(await gateway.post('/modern/write')).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(modern.requests).toHaveLength(1);
});

test('a timeout cancels upstream, and even a read is not sent again', async () => {
  behave = () => never;
  expect(await gateway.post('/vendor/hasty')).toMatchObject(problem(504, 'upstream-timeout', 'unknown'));
  const { params } = await until(() => requestsFor(upstream, 'notifications/cancelled')[0]);
  expect(upstream.calls.map(({ id }) => id)).toEqual([params.requestId]);
});

async function hangUp(path, mock, headers) {
  const caller = new AbortController();
  const reply = gateway.post(path, {}, headers, { signal: caller.signal }).catch(() => {});
  const call = await until(() => mock.calls[0]);
  caller.abort();
  await reply;
  return call;
}

test('a hang-up closes the response in 2026-07-28, which is its cancellation', async () => {
  behave = () => never;
  const { response } = await hangUp('/modern/write', modern);
  await expect.poll(() => response.destroyed).toBe(true);
  expect(modern.requests).toHaveLength(1);
});

test.each([
  ['is to be cached', '/caching/kept', {}],
  ['has an Idempotency-Key', '/vendor/write', { 'idempotency-key': 'one' }],
])('a hang-up does not cancel a call that %s', async (_, path, headers) => {
  const done = gate();
  behave = () => done;
  await hangUp(path, upstream, headers);
  await gateway.get('/-/health');
  done.open(textResult('done'));
  expect((await gateway.post(path, {}, headers)).body).toBe('done');
  expect([upstream.calls.length, requestsFor(upstream, 'notifications/cancelled').length]).toEqual([1, 0]);
});

test('a redirect is followed on the same origin, and a temporary one is not remembered', async () => {
  upstream.intercept = ({ request, response }) =>
    request.url === '/mcp' && response.writeHead(307, { location: 'standby' }).end();
  expect((await gateway.post('/vendor/write')).status).toBe(200);
  upstream.intercept = undefined;
  await gateway.post('/vendor/write');
  expect(upstream.calls.map(({ request }) => request.url)).toEqual(['/standby', '/mcp']);
});

test('a redirect to another origin, or in a circle, is a 502', async () => {
  for (const location of [modern.url, '/mcp']) {
    upstream.intercept = ({ response }) => response.writeHead(307, { location }).end();
    expect(await gateway.post('/vendor/write')).toMatchObject(problem(502, 'upstream-error'));
  }
  expect(modern.requests).toEqual([]);
});

test('a 401 about a lost session costs a handshake and no new token', async () => {
  let tokens = 0;
  const json = (response, body) =>
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  const vendor = await startHttpUpstream({ tools: tools(), sessions: true });
  const issuer = new URL(vendor.url).origin;
  const tokenServer = createServer((_, response) =>
    json(response, { access_token: `token-${++tokens}`, token_type: 'Bearer' }),
  );
  const endpoint = `http://127.0.0.1:${await portOf(tokenServer)}`;
  const metadata = { issuer, token_endpoint: endpoint, authorization_endpoint: endpoint, response_types_supported: [] };
  vendor.intercept = ({ request: { url }, headers: { authorization, 'mcp-session-id': session }, response }) => {
    if (url.includes('oauth-authorization-server')) return json(response, metadata);
    if (url !== '/mcp') return response.writeHead(404).end();
    if (!authorization) return response.writeHead(401).end();
    return session && !vendor.sessions.has(session) && response.writeHead(401).end('Session not found');
  };
  const auth = { type: 'client_credentials', clientId: 'gateway', clientSecret: 'its-secret' };
  const own = await serve({ vendor: { url: vendor.url, auth } });
  vendor.sessions.clear();
  expect((await own.post('/vendor/write', { a: 1 })).body).toEqual({ a: 1 });
  expect(tokens).toBe(1);
});
