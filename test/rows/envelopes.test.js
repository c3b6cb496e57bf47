// Envelopes and packaging that look like a record, a row or an empty list, and are something else.
import { beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { integer, object, string } from '../support/schemas.js';
import { blocks } from './shapes.js';

const ROWS = [
  { id: 1, name: 'Ann' },
  { id: 2, name: 'Bob' },
];
const CELLS = ROWS.map(Object.values);
const TEXT = JSON.stringify(ROWS);
let gateway;
let results;

beforeAll(async () => {
  const toolWith = (properties) => ({ ...READ_ONLY, inputSchema: object(properties), run: () => results.shift() });
  const wrapper = { ...object({ result: {} }), 'x-fastmcp-wrap-result': true };
  const tools = {
    list_invoices: toolWith({}),
    list_wrapped: { ...toolWith({}), outputSchema: wrapper },
    list_numbered: toolWith({ page: { ...integer, default: 1 } }),
    list_cursor: toolWith({ cursor: string }),
  };
  const { url } = await startHttpUpstream({ tools });
  gateway = await startGateway({ config: { mcpServers: { s: { url } } } });
});

/** Has the tool give these results, one for each call. */
async function pull(tool, pages, format = '') {
  results = pages;
  return (await gateway.get(`/s/list_${tool}/rows${format}`)).body;
}

const inBlocks = (...values) => values.map((value) => blocks(value));

test.each([
  ['JSON in a member', blocks({ success: true, data: TEXT })],
  [
    'JSON in a deeper member',
    blocks({ response: { error: null, json: JSON.stringify({ Users: ROWS }) }, notes: null }),
  ],
  ['a whole result as text', blocks({ ...blocks(ROWS), isError: false })],
  ['a list of one result set', blocks([{ results: ROWS, success: true, meta: { duration: 1 } }])],
  ['a block beside a structured count', { ...blocks(ROWS), structuredContent: { count: 2 } }],
  ['columns that are objects', blocks({ data: { cols: [{ name: 'id' }, { name: 'name' }], rows: CELLS } })],
  ['columns under meta', blocks({ meta: [{ name: 'id' }, { name: 'name' }], data: CELLS, rows: 2 })],
  ['an envelope that gives its page size', blocks({ PageSize: 10, Region: 'a', Instances: { Instance: ROWS } })],
  ['an envelope with a group of paging members', blocks({ code: 0, bills: ROWS, context: { has_more_page: false } })],
  ['an envelope with a null cursor', blocks({ data: { after: null, dist: 2, children: ROWS } })],
  ['text with a full-width colon', blocks(`查询结果：${TEXT}`)],
])('the rows are found in %s', async (_, result) => {
  expect(await pull('invoices', [result])).toEqual(ROWS);
});

test('the rows are found in text blocks that a framework has wrapped', async () => {
  const { content } = blocks(ROWS);
  const result = content.map((block) => ({ ...block, annotations: null, _meta: null }));
  expect(await pull('wrapped', [{ content, structuredContent: { result } }])).toEqual(ROWS);
});

test('CSV may have semicolons', async () => {
  expect(await pull('invoices', inBlocks('id;price\n1;2,5\n'))).toEqual([{ id: '1', price: '2,5' }]);
});

test('every page may have its JSON in a member, with the cursor inside', async () => {
  const pages = [{ items: [ROWS[0]], next_cursor: 'a' }, { items: [ROWS[1]] }];
  expect(await pull('cursor', inBlocks(...pages.map((page) => ({ body: JSON.stringify(page) }))))).toEqual(ROWS);
});

test.each([
  [{ IsTruncated: false, Name: 'bucket', KeyCount: 0 }],
  [{ data: null, extra: { pagination: { more_items: false } } }],
  [{ success: true, data: '[]' }],
])('%j has no rows', async (envelope) => {
  expect(await pull('invoices', inBlocks(envelope))).toEqual([]);
});

test.each([
  [{ id: 1, lines: ROWS }],
  [{ name: 'Ann', body: TEXT }],
  [{ billing: { city: 'Oslo' }, payer: { name: 'Ann' } }],
  [[{ type: 'text', text: 'Hello' }]],
  [[{ name: 'Ann', results: ROWS }]],
  [CELLS],
])('%j is left as it is', async (data) => {
  expect(await pull('invoices', inBlocks(data))).toEqual(Array.isArray(data) ? data : [data]);
});

test('a structured count with no block beside it is a row', async () => {
  expect(await pull('invoices', [{ content: [], structuredContent: { count: 2 } }])).toEqual([{ count: 2 }]);
});

test.each([
  [{ Id: 'a', Status: 'OK', Invoices: ROWS }, '"/Invoices", ""'],
  [{ id: 'a', columns: ['id', 'name'], rows: CELLS }, '"/rows", ""'],
  [{ channel_id: 'a', count: 2, posts: ROWS }, '"/posts", ""'],
  [{ Answer: { Customer: ROWS, maxResults: 2 }, time: 'noon' }, '"/Answer/Customer", ""'],
  [[ROWS, 5], '"/0", ""'],
  [[{ page: 1, pages: 3 }, ROWS], '"/1", ""'],
  [{ count: 2, results: { a: ROWS[0], b: ROWS[1] } }, 'several rows'],
  [{ id: [1, 2], name: ['Ann', 'Bob'] }, 'several rows'],
  [{ success: true, data: TEXT.slice(0, -5) }, 'cut short'],
  ['No such account, so no results.', 'holds no rows'],
])('%j is an invalid-result', async (data, cause) => {
  expect(await pull('invoices', inBlocks(data))).toMatchObject({
    code: 'invalid-result',
    detail: expect.stringContaining(cause),
  });
});

test('a list of one envelope that has further pages is incomplete', async () => {
  expect((await pull('invoices', inBlocks([{ items: ROWS, has_more: true }]))).code).toBe('incomplete');
});
