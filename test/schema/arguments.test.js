import { beforeAll, describe, expect, test } from 'vitest';
import { array, echoTools, integer, nothing, object, ref, serveTools, string } from '../support/schemas.js';

const search = object(
  {
    limit: { ...integer, default: 20 },
    id: integer,
    zip: string,
    price: { type: 'number' },
    open: { type: 'boolean' },
    assignee: { type: ['string', 'null'] },
    page: { anyOf: [integer, nothing] },
    size: { anyOf: [integer, { const: 'all' }] },
    level: { enum: [1, 2] },
    code: { enum: ['1', '2'] },
    depth: ref('Count'),
    tags: array(string),
    ids: array(integer),
    rows: array(object({ n: integer })),
    point: { type: 'array', prefixItems: [string, integer] },
    filter: object({ n: integer }),
  },
  { patternProperties: { '^max_': integer }, $defs: { Count: integer } },
);

let gateway;

beforeAll(async () => {
  gateway = await serveTools(echoTools({ search }));
});

const lastSent = () => gateway.upstream.calls.at(-1).raw;

describe('a POST body', () => {
  test.each([
    '{"id":9007199254740993}',
    '{"price":0.1234567890123456789012}',
    '{"price":1.10}',
    '{"assignee":null}',
    '{}',
    '{"filter":{"unlisted":[null,"007"]}}',
    '{"filter":{"__proto__":{"n":"x"},"constructor":1}}',
    '{"zip":"Grüße 😀 \\ud800 \\u0000"}',
  ])('%s arrives as it is', async (text) => {
    expect((await gateway.post('/search', text)).status).toBe(200);
    expect(lastSent()).toContain(`"arguments":${text}`);
  });

  test('may be left out', async () => {
    expect((await gateway.request('/search', { method: 'POST' })).body).toEqual({});
  });

  test.each([
    ['{"limit":"5"}', 'invalid-arguments'],
    ['[]', 'invalid-arguments'],
    ['null', 'invalid-arguments'],
    ['{"limit":', 'invalid-json'],
    [`{"a":${'['.repeat(200)}${']'.repeat(200)}}`, 'invalid-json'],
  ])('case %# is refused', async (text, code) => {
    expect((await gateway.post('/search', text)).body).toMatchObject({ status: 400, code, outcome: 'not-run' });
  });
});

describe('a GET query', () => {
  test.each([
    ['', '{}'],
    ['limit=5&zip=007', '{"limit":5,"zip":"007"}'],
    ['id=9007199254740993&price=1.10', '{"id":9007199254740993,"price":1.10}'],
    ['open=false&zip=true', '{"open":false,"zip":"true"}'],
    ['page=null&assignee=null', '{"page":null,"assignee":"null"}'],
    ['page=2&depth=3&max_age=4', '{"page":2,"depth":3,"max_age":4}'],
    ['size=all', '{"size":"all"}'],
    ['level=1&code=1', '{"level":1,"code":"1"}'],
    ['tags=1', '{"tags":["1"]}'],
    ['tags=a,b&tags=c', '{"tags":["a,b","c"]}'],
    ['ids=1&ids=2', '{"ids":[1,2]}'],
    ['ids=[1,2]', '{"ids":[1,2]}'],
    ['rows={"n":1}', '{"rows":[{"n":1}]}'],
    ['point=1&point=1', '{"point":["1",1]}'],
    ['filter={"n":9007199254740993}', '{"filter":{"n":9007199254740993}}'],
    ['zip=a+b%2B%C3%BC=', '{"zip":"a b+ü="}'],
    ['zip=', '{"zip":""}'],
  ])('?%s gives %s', async (query, args) => {
    expect((await gateway.get(`/search?${query}`)).status).toBe(200);
    expect(lastSent()).toContain(`"arguments":${args}`);
  });

  test.each([
    ['limit=five', '/limit'],
    ['limit=', '/limit'],
    ['limit=007', '/limit'],
    ['limit=1&limit=2', '/limit'],
    ['limit=1,"id":2', '/limit'],
    ['open=yes', '/open'],
    ['filter={"n":', '/filter'],
    ['ids=1&ids=x', '/ids/1'],
    ['zip=%FF', '/zip'],
    ['unlisted=5', '/unlisted'],
  ])('?%s is refused at %s', async (query, pointer) => {
    expect((await gateway.get(`/search?${query}`)).body).toMatchObject({ status: 400, errors: [{ pointer }] });
  });
});
