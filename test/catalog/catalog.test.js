import { Validator } from '@seriousme/openapi-schema-validator';
import { beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { integer, object, ref, requestOf, serveTools, string, taking } from '../support/schemas.js';

const ODD_NAMES = [
  'a-b',
  'a_b',
  'A_B',
  'a.b',
  'a/b',
  'a b',
  'docs',
  'größe',
  '100%',
  '__proto__',
  '1st',
  'x'.repeat(300),
];

const described = {
  title: 'Find orders',
  description: 'Finds orders.\n\nSee <b>the manual</b>.',
  annotations: { readOnlyHint: true, openWorldHint: false },
  _meta: { team: 'sales' },
  inputSchema: object(
    {
      state: { ...string, enum: ['a', 'b'], title: 'State', description: 'Which.', default: 'a', deprecated: true },
      limit: { ...integer, minimum: 1, maximum: 50, examples: [10], 'x-unit': 'rows' },
      since: { oneOf: [{ ...string, format: 'date', pattern: '^\\d' }, integer] },
      filter: { default: { type: 'x', $id: 'kept', definitions: {} } },
    },
    { required: ['limit'], additionalProperties: false },
  ),
  outputSchema: object({ total: { ...integer, description: 'How many.' } }),
};

const flawed = {
  missingRef: { inputSchema: taking(ref('X')) },
  remoteRef: { inputSchema: taking({ $ref: 'other.json#/X' }) },
  emptySchema: { inputSchema: {} },
  noSchema: { inputSchema: undefined },
  nullDescription: { description: null },
  pythonTypes: { inputSchema: taking({ type: 'str', required: true }) },
};

let gateway;
let document;

beforeAll(async () => {
  const named = Object.fromEntries(ODD_NAMES.map((name) => [name, { run: () => textResult(name) }]));
  const endless = { inputSchema: taking(ref('A'), { $defs: { A: { allOf: [ref('A')] } } }) };
  gateway = await serveTools({ described, endless, ...flawed, ...named });
  document = (await gateway.get('/openapi.json')).body;
});

test('nothing of a definition is lost on the way into the document', () => {
  const operation = document.paths['/described'].post;
  expect(operation).toMatchObject({
    operationId: 'described',
    summary: described.title,
    description: described.description,
    'x-mcp-annotations': described.annotations,
    'x-mcp-meta': described._meta,
  });
  expect(requestOf(document, 'described')).toEqual({ schema: described.inputSchema, example: { limit: 10 } });
  const { $ref } = operation.responses[200].content['application/json'].schema;
  expect(document.components.schemas[$ref.split('/').at(-1)]).toMatchObject(described.outputSchema);
  expect(Object.keys(operation.responses)).toEqual(expect.arrayContaining(['400', '422', '502', '504', 'default']));
});

test('the document is valid, with one POST for each tool and nothing else', async () => {
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  expect(Object.values(document.paths).flatMap(Object.keys)).toEqual(
    Object.keys(gateway.upstream.tools).map(() => 'post'),
  );
});

test.each(Object.keys(flawed))('the tool with %s is callable and reported', async (name) => {
  expect((await gateway.post(`/${name}`, { v: 1 })).body).toEqual({ v: 1 });
  await expect.poll(() => gateway.logs().some(({ msg }) => msg?.includes(`"${name}"`))).toBe(true);
});

test('flawed tools cost the others nothing', async () => {
  expect((await gateway.post('/endless', { v: 1 })).body).toEqual({ v: 1 });
  expect((await gateway.post('/described', { limit: 0 })).status).toBe(400);
});

test('every name has a route and an operationId of its own', async () => {
  const ids = Object.values(document.paths).map(({ post }) => post.operationId.toLowerCase());
  expect(ids.filter((id) => /^[a-z_]\w*$/.test(id))).toEqual([...new Set(ids)]);
  for (const name of ODD_NAMES) {
    const path = `/${encodeURIComponent(name)}`;
    expect(document.paths).toHaveProperty([path]);
    expect((await gateway.post(path)).body).toBe(name);
  }
});

test('all pages of a list are read, with every digit of their schemas, and merged under server names', async () => {
  const pages = {
    first: '{"tools":[{"name":"one","inputSchema":{"type":"object"}}],"nextCursor":"more"}',
    more: '{"tools":[{"name":"two","inputSchema":{"properties":{"id":{"maximum":9223372036854775807}}}}]}',
  };
  const intercept = ({ method, params, reply }) => {
    if (method === 'tools/list') reply('result', pages[params?.cursor ?? 'first']);
    return method === 'tools/list';
  };
  const { url } = await startHttpUpstream({ intercept });
  const paged = await startGateway({ config: { mcpServers: { a: { url }, 'io.example/b': { url } } } });
  const merged = await paged.get('/openapi.json');
  expect(Object.entries(merged.body.paths).map(([path, { post }]) => [path, post.operationId])).toEqual([
    ['/a/one', 'a_one'],
    ['/a/two', 'a_two'],
    ['/io.example%2Fb/one', 'io_example_b_one'],
    ['/io.example%2Fb/two', 'io_example_b_two'],
  ]);
  expect(merged.text).toContain('"maximum":9223372036854775807');
  expect(await new Validator().validate(merged.body)).toEqual({ valid: true });
  expect(Object.keys((await paged.get('/io.example%2Fb/openapi.json')).body.paths)).toEqual(['/one', '/two']);
});
