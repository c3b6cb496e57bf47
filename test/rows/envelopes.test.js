// Results that look like a record, an empty list or all of the rows, and are something else.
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
    list_by_status: toolWith({ status: string }),
    list_prefixed: toolWith({ sys_offset: integer, sys_limit: integer }),
    list_page_as_text: toolWith({ page: string }),
    list_skipping: toolWith({ offset: { ...integer, description: 'Number of tokens to skip' } }),
    list_described: toolWith({ position: { ...string, description: 'Pagination cursor' } }),
    list_zoned: toolWith({ utc_offset: integer, limit: integer }),
    list_cursor: toolWith({ cursor: string }),
  };
  const { url } = await startHttpUpstream({ tools });
  gateway = await startGateway({ config: { mcpServers: { s: { url } } } });
});

/** Has the tool give these results, one for each call. */
async function pull(tool, pages) {
  results = pages;
  return (await gateway.get(`/s/list_${tool}/rows`)).body;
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
  [
    'a connection that has edges too',
    blocks({ edges: [{ cursor: 'a' }], nodes: ROWS, pageInfo: { hasNextPage: false } }),
  ],
  ['an envelope that names their parent', blocks({ members: ROWS, list_id: 'a', total_items: 2 })],
  [
    'an envelope whose flag outweighs its words',
    blocks({ note: 'Names are truncated.', items: ROWS, has_more: false }),
  ],
  ['a response with a status code', blocks({ statusCode: 200, body: TEXT })],
  ['an envelope with a count of those that are done', blocks({ items: ROWS, done: 0 })],
  ['text with numbers that are no total', blocks(`Since 3/7, page 1 of 1:\n${TEXT}`)],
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
  [{ success: true, data: {} }],
  [{ success: true, data: 'No data found' }],
  [{ count: 0, message: 'No invoices found' }],
  [[{ message: 'No results found' }]],
  [['No results found']],
  ['null'],
])('%j has no rows', async (envelope) => {
  expect(await pull('invoices', inBlocks(envelope))).toEqual([]);
});

test.each([
  [{ id: 1, lines: ROWS }],
  [{ name: 'Ann', body: TEXT }],
  [{ text: 'Hello', has_more: false, error_count: 0 }],
  [{ billing: { city: 'Oslo' }, payer: { name: 'Ann' } }],
  [[{ type: 'text', text: 'Hello' }]],
  [[{ name: 'Ann', results: ROWS }]],
  [CELLS],
  [['Ann Lee']],
  [['error.log']],
  [['null']],
  [[{ count: 3 }]],
  [[...ROWS, { id: 3, error: 'Locked' }]],
  [[{ type: 'a' }, { type: 'b' }]],
  [{ pageSize: 20, theme: null, languages: ['en'] }],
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
  [{ name: 'Ann', total_count: 2, orders: ROWS }, '"/orders", ""'],
  [{ nodes: ROWS, edges: [{ from: 1, to: 2 }] }, '"/nodes", "/edges"'],
  [{ project_id: 'a', tasks: ROWS }, '"/tasks", ""'],
  [[...ROWS, '... and 3 more'], 'may be a note'],
  [[...ROWS, { warning: 'Cut to 2 rows' }], 'may be a note'],
  [[...ROWS, { error: 'Timed out' }], 'may be a note'],
  [{ success: true, result: '1. Ann 2. Bob' }, 'is a message'],
  [[{ total: 5 }, ...ROWS], 'may be a note'],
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

test.each([
  [[{ items: ROWS, has_more: true }], 'has_more'],
  [[...ROWS, { _truncated: true }], 'truncated'],
  [[{ has_more: true }, ...ROWS], 'has_more'],
  [[{ next_cursor: 'a' }], 'next_cursor'],
  [{ items: ROWS, more_results: 3 }, 'more_results'],
  [{ items: ROWS, omitted: 3 }, '2 of 5'],
  [{ items: ROWS, last_page: false }, 'last_page'],
  [{ items: ROWS, searchInformation: { totalResults: '5' } }, '2 of 5'],
  [{ headers: { Link: '</a?page=2>; rel="next"' }, data: ROWS }, 'page=2'],
  [{ headers: { 'X-Total-Count': '5' }, data: ROWS }, '2 of 5'],
  [{ errcode: 45009, has_more: false }, 'may be an error'],
  [{ status: 'failed', message: 'No results.' }, 'may be an error'],
  [['Error: timed out'], 'may be an error'],
  [{ items: ROWS, has_more: 1 }, 'has_more'],
  [{ items: ROWS, has_more: 'True' }, 'has_more'],
  [{ items: ROWS, truncated: true, has_more: false }, 'truncated'],
  [{ items: ROWS, has_more: false, output_truncated: true }, 'truncated'],
  [{ items: ROWS, has_more: true, meta: { has_more: false } }, 'has_more'],
  [{ items: ROWS, complete: false }, 'complete'],
  [{ items: ROWS, summary: { total: 5 } }, '2 of 5'],
  [{ items: ROWS, response_summary: 'There may be more records.' }, 'more records'],
  [`共 5 条：\n${TEXT}`, '2 of 5'],
  [`Zeige 2 von 5:\n${TEXT}`, '2 of 5'],
  [`Results (2/5):\n${TEXT}`, '2 of 5'],
  [`${TEXT}\n(5 total)`, '2 of 5'],
  [{ status: 'INVALID_REQUEST', results: [] }, 'may be an error'],
  [{ status: 'running', results: ROWS }, 'may be an error'],
  [{ successful: false, data: {} }, 'may be an error'],
  ['查询失败：\n[]', 'may be an error'],
  ['Could not reach the second region.\n[]', 'may be an error'],
])('%j is incomplete', async (data, cause) => {
  expect(await pull('invoices', inBlocks(data))).toMatchObject({
    code: 'incomplete',
    detail: expect.stringContaining(cause),
  });
});

test.each(['failed', 'pending'])('the status %s is no failure where it repeats a filter', async (status) => {
  expect(await pull('by_status', inBlocks({ status, items: ROWS }))).toEqual(ROWS);
});

test.each([
  ['prefixed', 'sys_offset'],
  ['page_as_text', 'page'],
  ['skipping', 'offset'],
  ['described', 'position'],
])('one result of list_%s is not the whole, because %s is not followed', async (tool, argument) => {
  expect(await pull(tool, inBlocks(ROWS))).toMatchObject({
    code: 'incomplete',
    detail: expect.stringContaining(`"${argument}" seems to ask for a page`),
  });
});

test('an offset in time asks for no page', async () => {
  expect(await pull('zoned', inBlocks(ROWS))).toEqual(ROWS);
});

test.each([
  [[{ url: 'https://a', status: 200, truncated: false }]],
  [[{ message: 'Started.', truncated: false }]],
  [[{ status: 'open', message: 'No items in stock' }]],
  [[{ message: 'No rows were imported last night' }]],
  [
    [
      { url: 'a', matches: ['x'] },
      { url: 'b', matches: [] },
    ],
  ],
])('%j are rows, although they look like notes or result sets', async (rows) => {
  expect(await pull('invoices', [blocks(rows)])).toEqual(rows);
});

test('a structured value that holds a list is the data, whatever the list is called', async () => {
  const result = { ...blocks('Hosts: ["a.com"]'), structuredContent: { messages: ROWS, total: 2 } };
  expect(await pull('invoices', [result])).toEqual(ROWS);
});

test('an empty object beside a complaint does not end the rows', async () => {
  results = [blocks({ data: { things: ROWS }, next_cursor: 'b' }), blocks({ data: {}, message: 'Slow down, please' })];
  expect((await gateway.get('/s/list_cursor/rows.csv')).status).toBe(502);
});
