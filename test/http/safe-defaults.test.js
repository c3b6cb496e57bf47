import { get } from 'node:http';
import { beforeAll, describe, expect, test } from 'vitest';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';

let upstream;
let gateway;

/** fetch does not let a program set these headers. */
const statusWith = ({ url }, path, headers) =>
  new Promise((resolve, reject) =>
    get(url + path, { headers }, (response) => resolve(response.resume().statusCode)).on('error', reject),
  );

beforeAll(async () => {
  const page = { type: 'resource', resource: { uri: 'a:b', mimeType: 'text/html', text: '<script>alert(1)</script>' } };
  upstream = await startHttpUpstream({
    tools: { read: READ_ONLY, page: { ...READ_ONLY, run: () => ({ content: [page] }) } },
  });
  gateway = await startGateway({ args: [upstream.url] });
});

test('it listens on loopback, and refuses another address with no key', async () => {
  expect(gateway.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const { code, stderr } = await runCli(['--host', '0.0.0.0', upstream.url]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('--no-auth')]);
});

test('an empty key is refused rather than read as no key', async () => {
  const { code, stderr } = await runCli([upstream.url], { env: { MCP_REST_API_KEY: '' } });
  expect([code, stderr]).toEqual([2, expect.stringContaining('MCP_REST_API_KEY')]);
});

test.each([
  [{ origin: 'https://other.example' }, 403],
  [{ origin: 'null' }, 403],
  [{ 'sec-fetch-site': 'cross-site' }, 403],
  [{ 'sec-fetch-site': 'same-site', origin: 'http://127.0.0.1:1' }, 403],
  [{ host: 'rebound.example' }, 403],
  [{ host: '127.0.0.1.rebound.example' }, 403],
  [{ 'sec-fetch-site': 'same-origin' }, 200],
  [{ 'sec-fetch-site': 'none' }, 200],
  [{ host: 'localhost:8000', origin: 'http://localhost:8000' }, 200],
])('a request with %j gets %i', async (headers, status) => {
  const before = upstream.calls.length;
  for (const path of ['/read', '/openapi.json', '/-/status'])
    expect(await statusWith(gateway, path, headers)).toBe(status);
  expect(upstream.calls.length - before).toBe(status === 200 ? 1 : 0);
});

test('another site may link to the docs page, but not frame it', async () => {
  expect(await statusWith(gateway, '/docs', { 'sec-fetch-site': 'cross-site' })).toBe(200);
  expect((await gateway.get('/docs')).headers['content-security-policy']).toContain("frame-ancestors 'none'");
});

test("an upstream's HTML cannot run as a page", async () => {
  const { text, headers } = await gateway.get('/page', { accept: 'text/html' });
  expect(text).toBe('<script>alert(1)</script>');
  expect(headers).toMatchObject({
    'content-disposition': 'attachment',
    'content-security-policy': expect.stringContaining('sandbox'),
    'x-content-type-options': 'nosniff',
  });
});

describe('with a key and a named origin', () => {
  const origin = 'https://app.example';
  let open;
  beforeAll(async () => {
    open = await startGateway({ args: ['--api-key', 'secret-key', '--cors-allow-origins', origin, upstream.url] });
  });

  test('that origin may call, and sees answers and errors alike', async () => {
    const preflight = await open.request('/read', {
      method: 'OPTIONS',
      headers: { origin, 'access-control-request-method': 'POST' },
    });
    const answers = [
      preflight,
      await open.post('/read', {}, { origin, 'x-api-key': 'secret-key' }),
      await open.post('/read', {}, { origin }),
    ];
    expect(answers.map(({ status, headers }) => [status, headers['access-control-allow-origin']])).toEqual([
      [204, origin],
      [200, origin],
      [401, origin],
    ]);
    expect(answers[1].headers.vary).toBe('Origin, Accept, Authorization, X-API-Key');
  });

  test('any other origin may not, while any host name may', async () => {
    expect(await statusWith(open, '/read', { origin: 'https://other.example', 'x-api-key': 'secret-key' })).toBe(403);
    expect(await statusWith(open, '/read', { host: 'gateway.example', 'x-api-key': 'secret-key' })).toBe(200);
  });

  test('health and readiness need no key and give no detail', async () => {
    expect([(await open.get('/-/health')).body, (await open.get('/-/ready')).body]).toEqual([
      { status: 'ok' },
      { status: 'ready' },
    ]);
  });
});
