// Documents as generators and importers need them.
import { Validator } from '@seriousme/openapi-schema-validator';
import { Ajv } from 'ajv';
import { beforeAll, describe, expect, test } from 'vitest';
import { schemaCases } from '../fixtures/schema-cases.js';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import {
  array,
  echoTools,
  integer,
  mapValues,
  nothing,
  object,
  ref,
  requestOf,
  resolved,
  responseOf,
  string,
  taking,
} from '../support/schemas.js';

const LONG_NAME = 'get_a_very_long_name'.repeat(4);
const address = (more) => ({ $defs: { Address: object({ city: string, ...more }), Unused: integer } });
const customer = object({ id: integer, name: string }, { required: ['id'], additionalProperties: false });
const structured =
  (structuredContent, ...content) =>
  () => ({ structuredContent, content });
const wrapped = (result) => object({ result }, { title: 'listOutput', required: ['result'] });

const tools = {
  ship: { inputSchema: taking(ref('Address'), address()) },
  bill: { inputSchema: taking(ref('Address'), address()) },
  visit: { inputSchema: taking(ref('Address'), address({ floor: integer })) },
  anything: { inputSchema: object({ a: true, b: array(true), c: { anyOf: [true, nothing] } }) },
  [`${LONG_NAME}1`]: {},
  [`${LONG_NAME}2`]: {},
  search: { inputSchema: object({ q: string, owner: string }, { required: ['q', 'owner'] }), description: 'Theirs.' },
  get_customer: {
    ...READ_ONLY,
    inputSchema: object(
      { customer_id: integer, tenant: string, filter: object({}), tags: array(string) },
      { required: ['customer_id', 'tenant'] },
    ),
    outputSchema: object({ customer }, { required: ['customer'], additionalProperties: false }),
    run: structured({ customer: { id: 1 } }, { type: 'image', mimeType: 'image/png', data: 'AA==' }),
  },
  list_customers: {
    ...READ_ONLY,
    inputSchema: object({ cursor: string }),
    outputSchema: wrapped(array(customer)),
    run: structured({ result: [{ id: 1 }] }),
  },
  get_json_in_text: { outputSchema: wrapped(string), run: structured({ result: '{"id":1}' }) },
  get_untyped: { run: ({ id }) => textResult({ id }) },
};

let gateway;
let cases;
let document;

beforeAll(async () => {
  const [crm, odd] = await Promise.all([
    startHttpUpstream({ tools }),
    startHttpUpstream({ tools: echoTools(mapValues(schemaCases, ({ schema }) => schema)) }),
  ]);
  const byId = { tool: 'crm/get_customer', arguments: { id: 'customer_id' }, fixed: { tenant: 'acme' } };
  const config = {
    openapi: { title: 'Acme data API', version: '1.4.0', url: 'https://api.acme.example' },
    routes: {
      'GET /customers/{id}': { ...byId, name: 'getCustomer', result: { pick: '/customer' } },
      'POST /customers/{id}': { ...byId, name: 'findCustomer' },
      'GET /customers': { tool: 'crm/list_customers', name: 'listCustomers', result: { rows: true } },
    },
    mcpServers: {
      crm: {
        url: crm.url,
        tools: {
          search: { fixed: { owner: 'acme' }, description: 'Ours.' },
          list_customers: { result: 'data', cache: { ttl: '5m' } },
          get_json_in_text: { result: 'data' },
          get_untyped: { outputSchema: customer },
        },
      },
      odd: { url: odd.url },
    },
  };
  gateway = await startGateway({ config });
  document = (await gateway.get('/openapi.json')).body;
  // The validator takes a property that is named `$ref` for a reference.
  cases = Object.keys(schemaCases).filter((name) => name !== 'namedLikeKeywords');
});

const validator = new Validator();
const operationsOf = ({ paths }) => Object.values(paths).flatMap(Object.values);

test.each(['', '?full=true', '?version=3.0', '?version=3.0&full=true'])(
  'the document at /openapi.json%s is valid, has unique ids and uses every component',
  async (query) => {
    const { body, text } = await gateway.get(`/openapi.json${query}`);
    for (const [kind, components] of Object.entries(body.components))
      expect(Object.keys(components).filter((name) => !text.includes(`"#/components/${kind}/${name}"`))).toEqual([]);
    const ids = operationsOf(body).map(({ operationId }) => operationId);
    expect(new Set(ids).size).toBe(ids.length);
    expect(ids.filter((id) => !/^\w{1,64}$/.test(id))).toEqual([]);
    delete body.components.schemas.OddNamedLikeKeywordsRequest.properties.$ref;
    for (const { post } of Object.values(body.paths)) delete post?.requestBody.content['application/json'].example.$ref;
    expect(await validator.validate(body)).toEqual({ valid: true });
    expect(body.openapi).toMatch(query.includes('3.0') ? /^3\.0\./ : /^3\.1\./);
  },
);

test('requests and responses have named types, and a shared definition appears once', () => {
  const { requestBody, responses } = document.paths['/crm/get_customer'].post;
  expect([requestBody, responses[200]].map(({ content }) => content['application/json'].schema.$ref)).toEqual([
    '#/components/schemas/CrmGetCustomerRequest',
    '#/components/schemas/CrmGetCustomerResponse',
  ]);
  const addressOf = (tool) => requestOf(document, `crm/${tool}`).schema.properties.v.$ref.split('/').at(-1);
  expect(['bill', 'ship', 'visit'].map(addressOf)).toEqual(['Address', 'Address', 'crm_visit_Address']);
});

test('the schema `true` is written as an object, which more converters can read', () => {
  expect(requestOf(document, 'crm/anything').schema.properties).toEqual({
    a: {},
    b: array({}),
    c: { anyOf: [{}, nothing] },
  });
});

test('the config gives the title, version and URL, and a description', async () => {
  expect(document).toMatchObject({ info: { title: 'Acme data API', version: '1.4.0' } });
  const own = (await gateway.get('/crm/openapi.json')).body;
  expect([document, own].map(({ servers }) => servers[0].url)).toEqual([
    'https://api.acme.example',
    'https://api.acme.example/crm',
  ]);
  expect(Object.keys(own.paths)).toHaveLength(Object.keys(tools).length);
  expect(own.paths['/search'].post.description).toBe('Ours.');
});

test('a fixed argument is in neither the type nor the example', () => {
  expect(requestOf(document, 'crm/search')).toEqual({
    schema: object({ q: string }, { required: ['q'] }),
    example: { q: 'string' },
  });
});

test("a route has its own names, and its parameters have the tool's types", () => {
  const { get, post } = document.paths['/customers/{id}'];
  expect(get).toMatchObject({ operationId: 'getCustomer', 'x-route': true, 'x-mcp-server': 'crm' });
  expect(get.parameters).toEqual([
    { name: 'id', in: 'path', required: true, schema: integer },
    { name: 'filter', in: 'query', required: false, content: { 'application/json': { schema: object({}) } } },
    { name: 'tags', in: 'query', required: false, schema: array(string) },
  ]);
  expect(post.parameters).toEqual([get.parameters[0]]);
  const body = resolved(document, post.requestBody.content['application/json'].schema);
  expect([Object.keys(body.properties), body.required]).toEqual([['filter', 'tags'], []]);
});

test.each([
  ['post', '/crm/get_customer', { customer_id: 1, tenant: 'a' }, { properties: { _content: { type: 'array' } } }],
  ['post', '/crm/list_customers', {}, array(customer)],
  ['post', '/crm/get_untyped', { id: 1 }, customer],
  ['get', '/customers/{id}', undefined, customer],
  ['get', '/customers', undefined, array(customer)],
])('the type of %s %s is true of its body', async (method, path, args, expected) => {
  const type = responseOf(document, path, method);
  expect(type).toMatchObject(expected);
  const { status, body } = await gateway[method](path.replace('{id}', '1'), args);
  expect([status, new Ajv().validate(type, body)]).toEqual([200, true]);
});

test('data inside a string has no type, because the schema does not describe it', async () => {
  expect((await gateway.post('/crm/get_json_in_text')).body).toEqual({ id: 1 });
  expect(responseOf(document, '/crm/get_json_in_text')).toEqual({});
});

test("a pull is held to the config's outputSchema too", async () => {
  expect((await gateway.post('/crm/get_untyped/rows', { id: 'x' })).body).toMatchObject({
    errors: [{ pointer: '/id' }],
  });
});

test("a result that breaks the config's outputSchema is a 502", async () => {
  expect((await gateway.post('/crm/get_untyped', { id: 'x' })).body).toMatchObject({
    status: 502,
    code: 'invalid-result',
  });
});

test('an operation says whether it is cached and paged', () => {
  expect(document.paths['/crm/list_customers'].post).toMatchObject({ 'x-cache-ttl': 300, 'x-paged': true });
  expect(Object.keys(document.paths['/crm/ship'].post).filter((name) => /cache|paged/.test(name))).toEqual([]);
});

test('the full form adds GET, rows, request headers and the job response', async () => {
  const { paths, components } = (await gateway.get('/crm/openapi.json?full=true')).body;
  const methodsAt = (path) => Object.keys(paths[path] ?? {}).join();
  const ways = ['/ship', '/ship/rows', '/list_customers', '/list_customers/rows', '/list_customers/rows.{format}'];
  expect(ways.map(methodsAt)).toEqual(['post', '', 'post,get', 'post,get', 'post,get']);
  expect(components.schemas.ListCustomersRows).toEqual(array(customer));
  expect(paths['/ship'].post.parameters).toContainEqual({ $ref: '#/components/parameters/Idempotency-Key' });
  expect(paths['/ship'].post.responses[202].content['application/json'].schema.$ref).toMatch(/\/Job$/);
});

describe('OpenAPI 3.0', () => {
  test('takes every value that the gateway takes, and keeps the rules that it can express', async () => {
    const { body, text } = await gateway.get('/odd/openapi.json?version=3.0');
    expect(text).not.toMatch(/"type":(\[|"null")|"const":|"prefixItems":/);
    // Ajv reads 3.0's `nullable`, but knows exclusive bounds only as numbers.
    const readable = text.replace(/"exclusiveM(in|ax)imum":(true|false)/g, '"x-open":$2');
    const ajv = new Ajv({ strict: false, validateFormats: false, unicodeRegExp: false }).addSchema(
      JSON.parse(readable),
      'doc',
    );
    const accepts = (name) =>
      ajv.compile({ $ref: `doc${body.paths[`/${name}`].post.requestBody.content['application/json'].schema.$ref}` });
    for (const name of cases.filter((one) => !/Pattern$|^money|^oneOfFormats|^draft7RefSiblings/.test(one)))
      expect(
        schemaCases[name].good.filter((args) => !accepts(name)(args)),
        name,
      ).toEqual([]);
    for (const name of ['enum', 'nullable', 'nullableRef', 'pydanticOptional', 'discriminated', 'refSiblings'])
      expect(
        schemaCases[name].bad.filter((args) => accepts(name)(args)),
        name,
      ).toEqual([]);
    expect(requestOf(body, 'bounds').schema.properties.v).toEqual({
      ...integer,
      minimum: 3,
      maximum: 10,
      exclusiveMaximum: true,
    });
  });

  test('is what the command prints too, and no other version is on offer', async () => {
    const { stdout } = await runCli(['openapi', '--config', gateway.file, '--openapi-version', '3.0', '--full']);
    expect(JSON.parse(stdout)).toEqual((await gateway.get('/openapi.json?version=3.0&full=true')).body);
    expect((await gateway.get('/openapi.json?version=2.0')).body).toMatchObject({
      status: 400,
      errors: [{ pointer: '/version' }],
    });
  });
});
