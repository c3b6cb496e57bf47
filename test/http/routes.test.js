import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { findProgram } from '../support/programs.js';

let upstream;
let gateway;

beforeAll(async () => {
  upstream = await startHttpUpstream({ tools: { read: READ_ONLY, write: {} } });
  gateway = await startGateway({
    config: { limits: { requestSize: '1KiB', nesting: 8 }, mcpServers: { vendor: { url: upstream.url } } },
  });
});

const post = (body, type = 'application/json') => ({ method: 'POST', body, headers: { 'content-type': type } });

test.each([
  ['/vendor/write', post('{"a":'), 400, 'invalid-json', 'not JSON'],
  ['/vendor/write', post(Buffer.from('{"a":"\xff"}', 'latin1')), 400, 'invalid-json', 'UTF-8'],
  ['/vendor/write', post(`{"a":${'['.repeat(8)}${']'.repeat(8)}}`), 400, 'invalid-json', 'deeper than 8'],
  ['/vendor/write', post('[]'), 400, 'invalid-arguments', 'object'],
  ['/vendor/write?a=1', post('{}'), 400, 'invalid-arguments', 'not in the query'],
  ['/vendr/write', post('{}'), 404, 'unknown-server', '"vendor"'],
  ['/vendor/wrte', post('{}'), 404, 'unknown-tool', '"write"'],
  ['/vendor/write', {}, 405, 'method-not-allowed', 'POST'],
  ['/vendor/read', { method: 'PUT' }, 405, 'method-not-allowed', 'GET or POST'],
  ['/vendor/write', post(`{"a":"${'x'.repeat(1024)}"}`), 413, 'too-large', '1 KiB'],
  ['/vendor/write', post('{}', 'application/x-www-form-urlencoded'), 415, 'unsupported-media-type', 'application/json'],
  ['/vendor/write', post('{}', 'application/json; charset=latin1'), 415, 'unsupported-media-type', 'UTF-8'],
])('%s case %# is refused before it reaches the tool', async (path, init, status, code, cause) => {
  const before = upstream.calls.length;
  const { body, headers, ...response } = await gateway.request(path, init);
  expect([response.status, headers['content-type']]).toEqual([status, 'application/problem+json']);
  expect(body).toMatchObject({
    status,
    code,
    outcome: 'not-run',
    requestId: headers['x-request-id'],
    detail: expect.stringContaining(cause),
  });
  expect(upstream.calls.length).toBe(before);
});

test('no body means no arguments, and a byte order mark is passed over', async () => {
  expect((await gateway.request('/vendor/write', { method: 'POST' })).body).toEqual({});
  expect((await gateway.post('/vendor/write', '')).body).toEqual({});
  expect((await gateway.post('/vendor/write', '\ufeff{\r\n"a": 1}')).body).toEqual({ a: 1 });
});

test.each([
  ['GET', '/-/nothing', 404, 'not-found'],
  ['GET', '/vendor/%E0%A4%A', 404, 'not-found'],
  ['GET', '/nobody/openapi.json', 404, 'unknown-server'],
  ['GET', '/vendor/-/resources', 404, 'not-found'],
  ['POST', '/-/health', 405, 'method-not-allowed'],
  ['POST', '/-/openapi.json', 405, 'method-not-allowed'],
  ['GET', '/-/batch', 405, 'method-not-allowed'],
])('%s %s is a %i problem', async (method, path, status, code) => {
  expect(await gateway.request(path, { method })).toMatchObject({ status, body: { code } });
});

test('bytes that are not HTTP get a problem too', async () => {
  const socket = connect(new URL(gateway.url).port, '127.0.0.1');
  socket.write('GET /vendor/read?a=b c HTTP/1.1\r\n\r\n');
  expect(await text(socket)).toMatch(/^HTTP\/1.1 400.*problem\+json.*Percent-encode/s);
});

test('under a root path, links carry the prefix and requests work with or without it', async () => {
  const prefixed = await startGateway({
    config: { mcpServers: { vendor: { url: upstream.url } } },
    args: ['--root-path', '/api/'],
  });
  for (const path of ['/api/vendor/read?a=1', '/vendor/read?a=1'])
    expect((await prefixed.get(path)).body).toEqual({ a: '1' });
  expect((await prefixed.get('/api')).headers.location).toBe('/api/docs');
  expect((await prefixed.get('/api/vendor/openapi.json')).body.servers).toEqual([{ url: '/api/vendor' }]);
  expect((await prefixed.post('/vendor/write', {}, { prefer: 'respond-async' })).headers.location).toMatch(
    /^\/api\/-\/jobs\//,
  );
});

test('a server that is named like the root path is reached with or without the prefix', async () => {
  const config = { listen: { rootPath: '/vendor' }, mcpServers: { vendor: { url: upstream.url } } };
  const prefixed = await startGateway({ config });
  for (const path of ['/vendor/write', '/vendor/vendor/write'])
    expect((await prefixed.post(path, { a: 1 })).body).toEqual({ a: 1 });
});

test('a port that is taken is named, with the remedy', async () => {
  const { code, stderr } = await runCli(['--port', new URL(gateway.url).port, upstream.url]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/port is in use.*--port/)]);
});

test.skipIf(!findProgram('openssl'))('it serves HTTPS', async () => {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchFolder(), name));
  const options =
    '-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', ['req', ...options.split(' '), '-out', cert, '-keyout', key], { stdio: 'ignore' });
  const { url } = await startGateway({
    args: ['--ssl-certfile', cert, '--ssl-keyfile', key, upstream.url],
    ready: false,
  });
  const response = await new Promise((resolve, reject) =>
    get(`${url}/read?a=1`, { ca: readFileSync(cert), agent: false }, resolve).on('error', reject),
  );
  expect(await json(response)).toEqual({ a: '1' });
});
