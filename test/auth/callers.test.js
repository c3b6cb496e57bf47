import { beforeAll, describe, expect, test } from 'vitest';
import { bearer, toolPaths, whoami } from '../support/credentials.js';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { batchLines } from '../support/vendor.js';

const keys = {
  billing: { key: 'billing-key', allow: ['vendor/get_*', 'vendor/*read*'] },
  librarian: { key: 'librarian-key', allow: ['vendor/-/resources*'] },
  ops: { key: 'ops,key', admin: true },
  nobody: { key: 'nobody-key', allow: [] },
};
const [billing, librarian, ops, nobody] = Object.values(keys).map(({ key }) => ({ 'x-api-key': key }));

let upstream;
let config;
let gateway;

beforeAll(async () => {
  upstream = await startHttpUpstream({
    tools: { get_invoice: READ_ONLY, payroll_export: READ_ONLY, whoami },
    intercept: ({ method, params, reply }) =>
      method === 'resources/read' && (reply('result', { contents: [{ ...params, text: 'a note' }] }) ?? true),
  });
  const { url } = upstream;
  const mapped = { 'PRIVATE-TOKEN': 'x-gitlab-token', 'X-Api-Key': 'x-api-key', Authorization: 'authorization' };
  const mcpServers = {
    vendor: { url, resources: true, cache: { ttl: '1h', tools: ['*'] } },
    humanresources: { url, auth: { type: 'passthrough', headers: mapped } },
  };
  config = { callers: { keys }, mcpServers };
  gateway = await startGateway({ config });
});

const WAYS_IN = {
  POST: (tool, headers) => gateway.post(`/vendor/${tool}`, {}, headers),
  GET: (tool, headers) => gateway.get(`/vendor/${tool}`, headers),
  HEAD: (tool, headers) => gateway.request(`/vendor/${tool}`, { method: 'HEAD', headers }),
  'an encoded path': (tool, headers) => gateway.post(`/%76endor/${tool.replace('_', '%5f')}`, {}, headers),
  'the cache alone': (tool, headers) =>
    gateway.get(`/vendor/${tool}`, { ...headers, 'cache-control': 'only-if-cached' }),
  'an Idempotency-Key': (tool, headers) => gateway.post(`/vendor/${tool}`, {}, { ...headers, 'idempotency-key': tool }),
  async 'an event stream'(tool, headers) {
    const { status, text } = await gateway.post(`/vendor/${tool}`, {}, { ...headers, accept: 'text/event-stream' });
    return { status: Number(/"status":(\d+)/.exec(text)?.[1] ?? status) };
  },
  async 'a batch'(tool, headers) {
    const answer = await gateway.post('/-/batch', [{ server: 'vendor', tool }], headers);
    return answer.status === 200 ? batchLines(answer.text).rows[0] : answer;
  },
  async 'a job'(tool, headers) {
    const { status } = await gateway.post(`/vendor/${tool}`, {}, { ...headers, prefer: 'respond-async' });
    return { status: status === 202 ? 200 : status };
  },
};

test.each(Object.keys(WAYS_IN))('%s is held to the key and its allow list, cached or not', async (way) => {
  for (const tool of ['get_invoice', 'payroll_export']) await WAYS_IN.POST(tool, ops);
  const attempts = [
    ['payroll_export', ops],
    ['payroll_export', billing],
    ['get_invoice', billing],
    ['get_invoice', bearer('billing-key')],
    ['get_invoice', nobody],
    ['get_invoice', bearer('billing-ke')],
    ['get_invoice', {}],
  ];
  const statuses = [];
  for (const [tool, headers] of attempts) statuses.push((await WAYS_IN[way](tool, headers)).status);
  expect(statuses).toEqual([200, 403, 200, 200, 403, 401, 401]);
});

test('resources need a pattern of their own, or the whole server', async () => {
  const read = async (headers) => (await gateway.get('/vendor/-/resources/read?uri=note:1', headers)).status;
  expect(await Promise.all([ops, librarian, billing, {}].map(read))).toEqual([200, 200, 403, 401]);
  expect((await gateway.get('/vendor/-/resources', billing)).status).toBe(403);
});

test('a stranger learns nothing of what exists, and health needs no key', async () => {
  const paths = ['/vendor/get_invoice', '/vendor/none', '/none/none', '/vendor/openapi.json', '/none/openapi.json'];
  for (const path of [...paths, '/openapi.json', '/-/openapi.json', '/-/status', '/-/metrics', '/-/jobs/1']) {
    expect(await gateway.get(path), path).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': 'Bearer realm="mcp-rest"' },
      body: { code: 'unauthenticated' },
    });
  }
  expect((await gateway.get('/vendor/docs')).text).toBe((await gateway.get('/none/docs')).text);
  for (const path of ['/-/health', '/-/ready']) expect((await gateway.get(path)).status).toBe(200);
});

test('status, metrics and purges are for admins', async () => {
  const statuses = async (headers) =>
    (
      await Promise.all([
        gateway.get('/-/status', headers),
        gateway.get('/-/metrics', headers),
        gateway.delete('/-/cache/vendor', headers),
      ])
    ).map(({ status }) => status);
  expect(await statuses(billing)).toEqual([403, 403, 403]);
  expect(await statuses(ops)).toEqual([200, 200, 204]);
  expect((await gateway.get('/-/status', { ...billing, accept: 'text/html' })).text).not.toContain('humanresources');
});

test('documents show a caller only what it may call', async () => {
  expect(toolPaths(await gateway.get('/openapi.json', ops))).toHaveLength(6);
  const merged = await gateway.get('/openapi.json', billing);
  expect(toolPaths(merged)).toEqual(['/vendor/get_invoice']);
  expect(merged.text).not.toMatch(/payroll|humanresources/);
  expect(toolPaths(await gateway.get('/vendor/openapi.json', billing))).toEqual(['/get_invoice']);
  expect(toolPaths(await gateway.get('/openapi.json', nobody))).toEqual([]);
  expect((await gateway.get('/humanresources/openapi.json', billing)).status).toBe(403);
});

test.each([
  ['/vendor/payroll_expor', 'payroll_export'],
  ['/humanresource/whoami', 'humanresources'],
])('the suggestion for %s is made only to a caller who may use it', async (path, name) => {
  expect((await gateway.post(path, {}, ops)).body.detail).toContain(name);
  expect((await gateway.post(path, {}, billing)).text).not.toContain(name);
  expect((await gateway.post('/vendor/get_invoic', {}, billing)).body.detail).toContain('get_invoice');
});

test("a job is its own caller's, and even an admin finds none", async () => {
  const { location } = (await gateway.post('/vendor/get_invoice', {}, { ...billing, prefer: 'respond-async' })).headers;
  const tries = [gateway.get(location, ops), gateway.get(`${location}/result`, ops), gateway.delete(location, ops)];
  tries.push(
    gateway.post(`${location}/input`, { action: 'cancel' }, ops),
    gateway.get(location, bearer('billing-key')),
  );
  expect((await Promise.all(tries)).map(({ status }) => status)).toEqual([404, 404, 404, 404, 200]);
});

describe('a gateway key is never forwarded', () => {
  const seen = async (headers) => {
    const { body } = await gateway.post('/humanresources/whoami', {}, headers);
    return ['authorization', 'x-api-key', 'private-token'].map((name) => body.headers[name]);
  };

  test.each([
    [
      'in Authorization, beside a mapped header',
      { ...bearer('ops,key'), 'x-gitlab-token': 'glpat' },
      [undefined, undefined, 'glpat'],
    ],
    ['in X-API-Key, beside a vendor token', { ...ops, ...bearer('vendor') }, ['Bearer vendor', undefined, undefined]],
    ["beside a vendor's X-API-Key", { ...bearer('ops,key'), 'x-api-key': 'vendor' }, [undefined, 'vendor', undefined]],
    ["even another caller's", { ...ops, authorization: 'token billing-key' }, [undefined, undefined, undefined]],
    ['in a repeated header', { ...ops, 'x-gitlab-token': 'ops,key, glpat' }, [undefined, undefined, undefined]],
  ])('%s', async (_, headers, expected) => expect(await seen(headers)).toEqual(expected));
});

test('publicDocs opens the documents and nothing else, and a reload revokes a key', async () => {
  const own = await startGateway({ config: { ...config, callers: { keys, publicDocs: true } } });
  expect(toolPaths(await own.get('/openapi.json'))).toHaveLength(6);
  for (const path of ['/vendor/get_invoice', '/-/status']) expect((await own.get(path)).status).toBe(401);
  const run = await runCli(['call', '--gateway', own.url, '--api-key', 'billing-key', 'vendor', 'payroll_export']);
  expect(run.code).toBe(1);
  expect(run.stdout + run.stderr).toContain('does not allow');

  await own.reconfigure({ ...config, callers: { keys: { ops: keys.ops } } });
  expect((await own.get('/vendor/get_invoice', billing)).status).toBe(401);
  expect((await own.get('/openapi.json')).status).toBe(401);
});

test('--api-key is one admin key, and works beside --passthrough', async () => {
  const own = await startGateway({ args: ['--api-key', 'the-key', '--passthrough', upstream.url] });
  expect((await own.post('/whoami', {}, bearer('vendor'))).status).toBe(401);
  expect((await own.post('/whoami', {}, bearer('the-key'))).body.token).toBeNull();
  expect((await own.post('/whoami', {}, { 'x-api-key': 'the-key', ...bearer('vendor') })).body.token).toBe('vendor');
  expect((await own.get('/-/status', bearer('the-key'))).status).toBe(200);
});
