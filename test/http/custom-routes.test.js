import { beforeAll, expect, test } from 'vitest';
import { runCli, startGateway, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { ASYNC, as, jobAt, keysFor } from '../support/vendor.js';

const schemaOf = (properties, required = []) => ({ inputSchema: { type: 'object', properties, required } });
const [integer, string] = [{ type: 'integer' }, { type: 'string' }];
const CUSTOMERS = [1, 2, 3].map((id) => ({ id, name: `Customer ${id}` }));

const tools = {
  get_customer: {
    ...READ_ONLY,
    ...schemaOf({ customer_id: integer, tenant: string, verbose: { type: 'boolean' } }, ['customer_id', 'tenant']),
    run: ({ customer_id }) =>
      customer_id === 410
        ? { ...textResult({ customer: null, message: 'Deleted.' }), isError: true }
        : textResult({ customer: CUSTOMERS.find(({ id }) => id === customer_id) ?? null }),
  },
  list_customers: {
    ...READ_ONLY,
    ...schemaOf({ cursor: string }),
    run: ({ cursor }) =>
      textResult(cursor ? { customers: CUSTOMERS.slice(2) } : { customers: CUSTOMERS.slice(0, 2), next_cursor: 'b' }),
  },
  get_page: { ...READ_ONLY, ...schemaOf({ slug: string }) },
  update_customer: schemaOf({ customer_id: integer, tenant: string, full_name: string, balance: { type: 'number' } }),
};

const fixed = { tenant: 'acme' };
const routes = {
  'GET /customers/{id}': {
    tool: 'crm/get_customer',
    name: 'getCustomer',
    arguments: { id: 'customer_id' },
    fixed,
    result: { pick: '/customer' },
    notFoundWhen: { pointer: '/customer', equals: null },
  },
  'GET /customers/first': { tool: 'crm/get_customer', fixed: { ...fixed, customer_id: 1 } },
  'GET /customers': { tool: 'crm/list_customers', arguments: { after: 'cursor' }, result: { rows: true } },
  'PUT /customers/{id}': { tool: 'crm/update_customer', arguments: { id: 'customer_id', name: 'full_name' }, fixed },
  'GET /names/{customer_id}': { tool: 'crm/get_customer', fixed, result: { pick: '/customer/name' } },
  'GET /first-name': { tool: 'crm/list_customers', result: { pick: '/customers/0/name' } },
  'GET /pages/{slug}': { tool: 'crm/get_page' },
  'PUT /pages/{slug}': { tool: 'crm/get_page' },
};

const OPS = as('ops');
let vendor;
let gateway;
const put = (path, body, headers) => gateway.post(path, body, { ...OPS, ...headers }, { method: 'PUT' });
const lastSent = () => vendor.calls.at(-1).params.arguments;
const configWith = (routes, server) => ({ routes, mcpServers: { crm: { url: vendor.url, ...server } } });

beforeAll(async () => {
  vendor = await startHttpUpstream({ tools });
  const callers = keysFor({ ops: {}, partner: { allow: ['-/getCustomer'] }, vendorOnly: { allow: ['crm/*'] } });
  gateway = await startGateway({
    config: { ...configWith(routes, { routesOnly: true, cache: { ttl: '1h' } }), ...callers },
  });
});

test('a route renames, types and fixes arguments, and picks its part of the result', async () => {
  const { status, body } = await gateway.get('/customers/2?verbose=true', OPS);
  expect([status, body]).toEqual([200, CUSTOMERS[1]]);
  expect(lastSent()).toEqual({ customer_id: 2, tenant: 'acme', verbose: true });
});

test('routes over one tool share what was paid for, and each body has its own ETag', async () => {
  const picked = await gateway.get('/customers/1', OPS);
  const whole = await gateway.get('/customers/first', {
    ...OPS,
    'if-none-match': picked.headers.etag,
    'cache-control': 'max-age=60',
  });
  expect([whole.status, whole.headers['cache-status'], whole.body]).toEqual([
    200,
    'mcp-rest; hit',
    { customer: CUSTOMERS[0] },
  ]);
});

test('what a route does not pick shows in no other form, and in no error', async () => {
  for (const accept of ['text/plain', 'application/vnd.mcp.result+json'])
    expect((await gateway.get('/names/1', { ...OPS, accept })).text).toMatch(/^"?Customer 1"?$/);
  const page = await gateway.get('/first-name', { ...OPS, accept: 'application/vnd.mcp-rest.page+json' });
  expect(JSON.parse(page.text)).toEqual({ body: 'Customer 1', rows: null, next: null });
  const { status, text } = await gateway.get('/names/404', OPS);
  expect([status, text]).toEqual([502, expect.not.stringContaining('customer')]);
});

test.each([
  { result: { pick: '/client' }, outputSchema: { type: 'object' } },
  { outputSchema: { properties: { customer: { additionalProperties: false } } } },
])("nor does it show when the result fails the tool's own settings %j", async (get_customer) => {
  const route = { tool: 'crm/get_customer', fixed, result: { pick: '/customer/id' } };
  const strict = await startGateway({
    config: configWith({ 'GET /ids/{customer_id}': route }, { tools: { get_customer } }),
  });
  const { status, text } = await strict.get('/ids/1');
  expect([status, text]).toEqual([502, expect.not.stringContaining('name')]);
});

test.each([404, 410])('notFoundWhen makes a 404 of a result or an error that matches (%i)', async (id) => {
  expect((await gateway.get(`/customers/${id}`, OPS)).body).toMatchObject({
    status: 404,
    code: 'not-found',
    outcome: 'ran',
  });
});

test('a list gives one page of rows, with a link in the names of the route', async () => {
  const first = await gateway.get('/customers', OPS);
  const next = new URL(/<(.*)>; rel="next"/.exec(first.headers.link)[1], `${gateway.url}/customers`);
  const last = await gateway.get(next.pathname + next.search, OPS);
  expect([next.search, [...first.body, ...last.body], last.headers.link]).toEqual(['?after=b', CUSTOMERS, undefined]);
});

test('a method with a body takes the rest there, with every digit', async () => {
  const body = '{"id": 9007199254740993, "name": "Ada", "balance": 0.10000000000000000001}';
  expect((await put('/customers/9007199254740993', body)).status).toBe(200);
  expect(vendor.calls.at(-1).raw).toContain(
    '{"customer_id":9007199254740993,"full_name":"Ada","balance":0.10000000000000000001,"tenant":"acme"}',
  );
});

test("a body may repeat the path's value in another spelling", async () => {
  expect((await put('/pages/%C3%A9%2F', '{"slug":"\\u00e9\\/"}')).status).toBe(200);
  expect(lastSent()).toEqual({ slug: 'é/' });
});

test.each([
  ['/customers/1?tenant=other', undefined, '/tenant is set by the gateway'],
  ['/customers/1?Tenant=other', undefined, '/Tenant is set by the gateway'],
  ['/customers/1?customer_id=2', undefined, 'did you mean "id"?'],
  ['/customers/1?id=2', undefined, '/id is in the path already'],
  ['/customers/one', undefined, '/id must be integer'],
  ['/customers/1', { tenant: 'other' }, '/tenant is set by the gateway'],
  ['/customers/1', { id: 2 }, '/id has another value in the path'],
  ['/customers/1', { name: 5 }, '/name must be string'],
  ['/customers/1', [], 'must be a JSON object'],
])('%s with %j is refused in the names of the route', async (path, body, words) => {
  const before = vendor.calls.length;
  const response = await (body ? put(path, body) : gateway.get(path, OPS));
  expect([response.status, response.body.detail]).toEqual([400, expect.stringContaining(words)]);
  expect(vendor.calls).toHaveLength(before);
});

test.each(['docs', 'openapi.json', 'rows', 'a/b c'])(
  'the path value %s reaches the tool, and needs a key',
  async (slug) => {
    const path = `/pages/${encodeURIComponent(slug)}`;
    expect([(await gateway.get(path, OPS)).body, (await gateway.get(path)).status]).toEqual([{ slug }, 401]);
  },
);

test('a path that only begins like a route is no route, and no server either', async () => {
  expect((await gateway.get('/customers/1/', OPS)).body).toMatchObject({ status: 404, code: 'not-found' });
});

test('another method is a 405 that names those of the path', async () => {
  const { status, headers } = await gateway.delete('/customers/1', OPS);
  expect([status, headers.allow]).toEqual([405, 'GET, PUT']);
});

test('a route is allowed by its own name, and routesOnly closes every other way to its tool', async () => {
  const statusOf = async (path, caller) => (await gateway.get(path, as(caller))).status;
  expect([await statusOf('/customers/1', 'partner'), await statusOf('/customers', 'partner')]).toEqual([200, 403]);
  expect(await statusOf('/customers/1', 'vendorOnly')).toBe(403);
  const query = '?customer_id=1&tenant=other';
  for (const path of ['/crm/get_customer', '/crm/get_customer/rows'])
    expect(await statusOf(path + query, 'ops')).toBe(404);
  const row = { server: 'crm', tool: 'get_customer', arguments: { customer_id: 1, tenant: 'other' } };
  expect((await gateway.post('/-/batch', [row], OPS)).text).toContain('"status":404');
});

test('a route runs as a job, and once for an Idempotency-Key', async () => {
  const { headers } = await gateway.get('/customers/3', { ...as('partner'), ...ASYNC });
  await jobAt(gateway, headers.location, 'completed', as('partner'));
  expect((await gateway.get(`${headers.location}/result`, as('partner'))).body).toEqual(CUSTOMERS[2]);

  const before = vendor.calls.length;
  await put('/customers/1', { name: 'Ada' }, { 'idempotency-key': 'once' });
  const repeat = await put('/customers/1', { name: 'Ada' }, { 'idempotency-key': 'once' });
  expect([repeat.headers['idempotency-replayed'], vendor.calls.length - before]).toEqual(['true', 1]);
});

test('a broken route fails check, and is a 502 that runs nothing; routes reload with the config', async () => {
  const broken = {
    'GET /gone': { tool: 'crm/get_custmer' },
    'GET /write': { tool: 'crm/update_customer' },
    'GET /misspelt': { tool: 'crm/get_customer', fixed: { customer_id: 1, tennant: 'acme' } },
  };
  const { code, stdout, stderr } = await runCli(['check', '--config', writeConfig(configWith(broken))]);
  expect(code).toBe(1);
  for (const words of ['Did you mean "get_customer"?', 'is not read-only', 'Did you mean "tenant"?'])
    expect(stdout + stderr).toContain(words);

  const own = await startGateway({ config: configWith(broken) });
  const before = vendor.calls.length;
  for (const path of ['/gone', '/write', '/misspelt']) expect((await own.get(path)).status).toBe(502);
  expect(vendor.calls).toHaveLength(before);
  await own.reconfigure(configWith({ 'GET /gone': { tool: 'crm/get_page' } }));
  expect([(await own.get('/gone?slug=a')).body, (await own.get('/write')).status]).toEqual([{ slug: 'a' }, 404]);
});
