import { beforeAll, expect, test } from 'vitest';
import { referenceServer, startGateway, until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';

const EVENTS = { accept: 'text/event-stream' };
const eventsIn = ({ text }) =>
  [...text.matchAll(/^event: (\w+)\ndata: (.*)$/gm)].map(([, name, data]) => [name, JSON.parse(data)]);
const read = (server, uri, headers) =>
  gateway.get(`/${server}/-/resources/read?${new URLSearchParams({ uri })}`, headers);

const resources = {
  'a:png': {
    ttlMs: 60_000,
    cacheScope: 'public',
    contents: [{ uri: 'a:png', mimeType: 'image/png', blob: 'AAEC/w==' }],
  },
  'a:two': {
    contents: [
      { uri: 'a:1', text: 'one' },
      { uri: 'a:2', text: 'two' },
    ],
  },
  'a:odd': { contents: [{ uri: 'a:odd', mimeType: 'text/html\r\nset-cookie: a=b', text: 'text' }] },
};

let upstream;
let gateway;

beforeAll(async () => {
  upstream = await startHttpUpstream({
    revision: '2026-07-28',
    tools: {
      fails: { run: () => ({ isError: true, content: [{ type: 'text', text: 'line one\n\nevent: result' }] }) },
      pretty: { run: () => ({ content: [{ type: 'text', text: '{\r\n\r\n"id": 9007199254740993}' }] }) },
      hangs: { run: () => new Promise(() => {}) },
    },
    intercept({ method, params, reply }) {
      if (method === 'resources/list')
        reply(
          'result',
          params.cursor ? { resources: [{ uri: 'a:two' }] } : { resources: [{ uri: 'a:png' }], nextCursor: '2' },
        );
      else if (method !== 'resources/read') return false;
      else if (resources[params.uri]) reply('result', resources[params.uri]);
      else reply('error', { code: -32602, message: 'Resource not found' });
      return true;
    },
  });
  gateway = await startGateway({
    config: {
      mcpServers: {
        everything: { ...referenceServer('everything'), resources: true },
        vendor: { url: upstream.url, resources: true },
      },
    },
  });
});

test("server-everything's long-running tool streams its progress and then its result", async () => {
  const response = await gateway.post(
    '/everything/trigger-long-running-operation',
    { duration: 0.3, steps: 3 },
    EVENTS,
  );
  expect(response.headers['content-type']).toBe('text/event-stream');
  expect(eventsIn(response)).toEqual([
    ...[1, 2, 3].map((progress) => ['progress', { progress, total: 3 }]),
    ['result', expect.stringContaining('completed')],
  ]);
});

test("a failure is the one last event, and an upstream's line breaks cannot forge another", async () => {
  const problem = expect.objectContaining({ code: 'tool-error', status: 422, outcome: 'ran' });
  expect(eventsIn(await gateway.post('/vendor/fails', {}, EVENTS))).toEqual([['error', problem]]);
  expect((await gateway.post('/vendor/pretty', {}, EVENTS)).text).toContain(
    'event: result\ndata: { "id": 9007199254740993}\n\n',
  );
});

test('a call that is refused before it runs keeps its status', async () => {
  expect(await gateway.post('/everything/get-sum', {}, EVENTS)).toMatchObject({
    status: 400,
    body: { code: 'invalid-arguments' },
  });
});

test('JSON wins where Accept allows it as much as events', async () => {
  const response = await gateway.post(
    '/everything/echo',
    { message: 'a' },
    { accept: 'text/event-stream, application/json' },
  );
  expect(response.body).toBe('Echo: a');
});

test('a silent stream is kept alive, and closing it cancels the call', async () => {
  const response = await fetch(`${gateway.url}/vendor/hangs`, { method: 'POST', headers: EVENTS });
  let text = '';
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (text.includes(': keep-alive')) break;
  }
  expect(text).toBe(': open\n\n: keep-alive\n\n');
  await until(() => upstream.calls.at(-1).response.destroyed);
});

test("a tool's resource link can be followed", async () => {
  const { body: blocks } = await gateway.post('/everything/get-resource-links', { count: 2 });
  const link = blocks.find((block) => block.uri?.includes('/text/'));
  expect(await read('everything', link.uri)).toMatchObject({
    text: expect.stringContaining('plaintext resource'),
    headers: { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' },
  });
});

test('every page of the resources is listed', async () => {
  expect((await gateway.get('/vendor/-/resources')).body).toEqual({
    resources: [{ uri: 'a:png' }, { uri: 'a:two' }],
    resourceTemplates: [],
  });
});

test("a resource comes as its bytes, with its media type and the upstream's cache hint", async () => {
  const { bytes, headers } = await read('vendor', 'a:png');
  expect([[...bytes], headers['content-type'], headers['cache-control']]).toEqual([
    [0, 1, 2, 255],
    'image/png',
    'private, max-age=60',
  ]);
  expect((await read('vendor', 'a:png', { accept: 'application/json' })).body).toEqual(resources['a:png']);
});

test('several contents come whole, a bad media type is not passed on, and a missing resource is a 404', async () => {
  expect((await read('vendor', 'a:two')).body).toEqual(resources['a:two']);
  expect((await read('vendor', 'a:odd')).headers['content-type']).toBe('text/plain; charset=utf-8');
  expect(await read('vendor', 'a:none')).toMatchObject({ status: 404, body: { code: 'not-found' } });
  expect((await gateway.get('/vendor/-/resources/read')).body.detail).toContain('/uri is required');
});
