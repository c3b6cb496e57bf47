import { execFileSync } from 'node:child_process';
import Fastify from 'fastify';
import { ConfigError, createGateway, GatewayError, mcpRest } from 'mcp-rest-gateway';
import { beforeAll, expect, test } from 'vitest';
import { later, scratchFolder } from '../support/cleanup.js';
import { inProject, referenceServer } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';

const tools = {
  echo: { run: (_, { raw }) => textResult(/"arguments":(\{.*?\})/.exec(raw)[1]) },
  fail: { run: () => ({ ...textResult('No such row.'), isError: true }) },
  hang: { run: () => new Promise(() => {}) },
  whoami: { run: (_, { headers }) => textResult({ token: headers.authorization }) },
  list_rows: {
    ...READ_ONLY,
    inputSchema: { type: 'object', properties: { cursor: { type: 'string' } } },
    run: ({ cursor }) =>
      textResult(cursor ? '{"items":[{"id":9007199254740993}]}' : { items: [{ id: 1 }], nextCursor: 'b' }),
  },
};

let vendor;
let gateway;
const configOf = (server) => ({ store: 'memory', mcpServers: { crm: { url: vendor.url, ...server } } });
const runScript = (script) =>
  execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    cwd: inProject(''),
    encoding: 'utf8',
    timeout: 50_000,
  });

beforeAll(async () => {
  vendor = await startHttpUpstream({ tools });
  gateway = await createGateway(configOf({ auth: 'passthrough' }));
  later(() => gateway.close());
});

test('a call keeps every digit both ways', async () => {
  const args = { id: 9007199254740993n, small: 5, text: '9007199254740993' };
  expect(await gateway.call('crm', 'echo', args)).toEqual(args);
  expect(await gateway.call('crm', 'echo', { id: 2n ** 64n }, { parse: String })).toBe('{"id":18446744073709551616}');
});

test.each([
  [
    'fail',
    {},
    { code: 'tool-error', status: 422, outcome: 'ran', message: 'No such row.', members: textResult('No such row.') },
  ],
  ['eco', {}, { code: 'unknown-tool', outcome: 'not-run', message: expect.stringContaining('"echo"') }],
  ['echo', { amount: Number.NaN }, { code: 'invalid-arguments', message: expect.stringContaining('/amount is NaN') }],
  ['echo', { ids: [1, undefined] }, { code: 'invalid-arguments', message: expect.stringContaining('is undefined') }],
  ['echo', Promise.resolve({}), { code: 'invalid-arguments', message: expect.stringContaining('Promise') }],
  ['echo', { since: new Date('never') }, { code: 'invalid-arguments' }],
  ['echo', { filter() {} }, { code: 'invalid-arguments' }],
  ['echo', { ids: new Set([1]) }, { code: 'invalid-arguments', outcome: 'not-run' }],
])('%s with %o rejects with a GatewayError', async (tool, args, facts) => {
  const error = await gateway.call('crm', tool, args).catch((caught) => caught);
  expect(error).toBeInstanceOf(GatewayError);
  expect(error).toMatchObject(facts);
});

test('headers carry a credential and an Idempotency-Key, and a signal cancels', async () => {
  const headers = { Authorization: 'Bearer ann', 'Idempotency-Key': 'once' };
  const before = vendor.calls.length;
  for (const _ of [1, 2]) expect(await gateway.call('crm', 'whoami', {}, { headers })).toEqual({ token: 'Bearer ann' });
  expect(vendor.calls.length - before).toBe(1);

  const controller = new AbortController();
  const hanging = gateway.call('crm', 'hang', {}, { signal: controller.signal });
  await expect.poll(() => vendor.calls.at(-1).params.name).toBe('hang');
  controller.abort();
  await expect(hanging).rejects.toMatchObject({ code: 'cancelled', outcome: 'unknown' });
});

test('rows yields every row of every page', async () => {
  const rows = [];
  for await (const row of gateway.rows('crm', 'list_rows')) rows.push(row);
  expect(rows).toEqual([{ id: 1 }, { id: 9007199254740993n }]);
});

test('close does not wait for a pull that is left half read, whose reader then gets an error', async () => {
  const own = await createGateway({ ...configOf(), limits: { drainTimeout: '1h' } });
  const rows = own.rows('crm', 'list_rows');
  await rows.next();
  await own.close();
  await expect(rows.next()).rejects.toMatchObject({ code: 'cancelled' });
});

test('a wrong config is a ConfigError that names the setting', async () => {
  const error = await createGateway(configOf({ cahce: {} })).catch((caught) => caught);
  expect([error instanceof ConfigError, error.message]).toEqual([
    true,
    expect.stringContaining('Did you mean "cache"?'),
  ]);
});

test('importing changes nothing in the process, and after close it exits by itself', () => {
  const config = { stateDir: scratchFolder(), mcpServers: { everything: referenceServer('everything') } };
  const output = runScript(`
    const state = () => JSON.stringify([process.eventNames().map((name) => [String(name), process.listenerCount(name)]), Reflect.ownKeys(globalThis).length]);
    const before = state();
    const { createGateway } = await import('mcp-rest-gateway');
    console.log(state() === before);
    const gateway = await createGateway(${JSON.stringify(config)});
    console.log(await gateway.call('everything', 'get-sum', { a: 2, b: 3 }));
    await gateway.close();
    console.log(process.listenerCount('SIGTERM') + process.listenerCount('SIGINT'));
    await gateway.call('everything', 'get-sum', { a: 2, b: 3 }).catch(({ code }) => console.log(code));`);
  expect(output).toBe('true\nThe sum of 2 and 3 is 5.\n0\noverloaded\n');
});

async function hostApp(options) {
  const app = Fastify();
  app.post('/own', ({ body }) => ({ parsed: body }));
  await app.register(mcpRest, { prefix: '/tools', config: configOf(), ...options });
  app.get('/later/docs', () => 'mine');
  later(() => app.close());
  return app;
}

test("the plugin serves under its prefix, and leaves its host's routes, parsers and errors alone", async () => {
  const app = await hostApp();
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  const post = (path, body) =>
    fetch(url + path, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  expect(await (await post('/tools/crm/echo', '{"id":9007199254740993}')).text()).toBe('{"id":9007199254740993}');
  expect(await (await post('/own', '{"a":1}')).json()).toEqual({ parsed: { a: 1 } });
  expect(await (await fetch(`${url}/later/docs`)).text()).toBe('mine');
  expect(await (await fetch(`${url}/missing`)).json()).toMatchObject({ error: 'Not Found' });
  expect((await (await fetch(`${url}/tools/openapi.json`)).json()).servers).toEqual([{ url: '/tools' }]);
  expect((await fetch(`${url}/tools/docs`)).status).toBe(200);
});

test('with no callers, the plugin serves other machines only where its host says noAuth', async () => {
  // `inject` opens no socket. It only labels the request with this documentation address.
  const fromAfar = (host) => ({
    method: 'POST',
    url: '/tools/crm/echo',
    payload: {},
    remoteAddress: '192.0.2.1',
    headers: { host },
  });
  const app = await hostApp();
  expect((await app.inject({ url: '/tools/-/status', headers: { 'x-forwarded-for': '192.0.2.1' } })).statusCode).toBe(
    403,
  );
  const refused = await app.inject(fromAfar('localhost'));
  expect([refused.statusCode, refused.json().detail]).toEqual([403, expect.stringContaining('noAuth')]);
  expect((await (await hostApp({ noAuth: true })).inject(fromAfar('api.example.com'))).statusCode).toBe(200);
});
