import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { eventually, openEvents, problem, requestsFor, serve, sseEvent } from '../support/links.js';

const CHANGED = sseEvent({ method: 'notifications/tools/list_changed' });
const upstreams = {};
const streams = { legacy: [], modern: [] };
let gateway;
let listFails = false;

const holdStream = (name, { response }) => streams[name].push(openEvents(response)) && response.write(': open\n\n');
const replying = (call, result) => call.reply('result', result) ?? true;
const named = (upstream) => Object.keys(upstream.tools).map((name) => ({ name }));

beforeAll(async () => {
  const revision = '2026-07-28';
  const start = async (name, options) => {
    upstreams[name] = await startHttpUpstream({ tools: { first: {} }, ...options });
  };
  await start('legacy', { intercept: (call) => call.request.method === 'GET' && holdStream('legacy', call) });
  await start('modern', {
    revision,
    intercept: (call) =>
      call.method === 'server/discover'
        ? replying(call, { supportedVersions: [revision], capabilities: { tools: { listChanged: true } } })
        : call.method === 'subscriptions/listen' && holdStream('modern', call),
  });
  await start('brief', {
    revision,
    intercept: (call) =>
      call.method === 'tools/list' &&
      (listFails ? call.response.writeHead(500).end() : replying(call, { tools: named(upstreams.brief), ttlMs: 200 })),
  });
  await start('quiet', { revision });
  gateway = await serve(Object.fromEntries(Object.entries(upstreams).map(([name, { url }]) => [name, { url }])));
});

test.each(['legacy', 'modern'])(
  'the %s stream brings changes, and one missed while it was cut is found',
  async (name) => {
    const stream = await until(() => streams[name][0]);
    upstreams[name].tools = { second: {} };
    stream.write(CHANGED);
    await eventually(() => gateway.post(`/${name}/second`));
    expect(await gateway.post(`/${name}/first`)).toMatchObject(problem(404, 'unknown-tool'));

    upstreams[name].tools = { third: {} };
    stream.destroy();
    await eventually(() => gateway.post(`/${name}/third`));
    await expect.poll(() => streams[name].length).toBe(2);
  },
);

test('a storm of announcements costs few listings, and the last change is not lost', async () => {
  const upstream = Object.assign(upstreams.modern, { requests: [], tools: { last: {} } });
  streams.modern.at(-1).write(CHANGED.repeat(5000));
  await eventually(() => gateway.post('/modern/last'));
  expect(requestsFor(upstream, 'tools/list').length).toBeLessThan(20);
});

test('a list is read again when its ttlMs has passed, and the last good one stands if that fails', async () => {
  upstreams.brief.tools = { second: {} };
  await eventually(() => gateway.post('/brief/second'));
  listFails = true;
  await until(async () => {
    expect((await gateway.post('/brief/second')).status).toBe(200);
    return gateway.stderr.includes('could not be listed again');
  });
  expect((await gateway.post('/brief/second')).status).toBe(200);
});

test('after a header mismatch the list is read again, and the call is sent with the headers that it names', async () => {
  const run = (_, call) => {
    if (call.headers['mcp-param-zone']) return { content: [] };
    call.response.statusCode = 400;
    call.reply('error', { code: -32020, message: 'Mismatch' });
  };
  const zone = { type: 'integer', 'x-mcp-header': 'Zone' };
  upstreams.quiet.tools = { first: { run, inputSchema: { type: 'object', properties: { zone } } } };
  expect((await gateway.post('/quiet/first', { zone: 7 })).status).toBe(200);
  expect(upstreams.quiet.calls.at(-1).headers['mcp-param-zone']).toBe('7');
});
