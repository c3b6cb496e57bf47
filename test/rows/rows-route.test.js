import { once } from 'node:events';
import { connect } from 'node:net';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { startGateway, until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { integer, object, string } from '../support/schemas.js';
import { blocks, customers, PAGED, toolsFor, UNPAGED } from './shapes.js';

const tables = {};
let gateway, vendor;

/** A tool that answers its calls with the results in its argument, one after another, and then with the last again. */
const scripted = (properties = {}, more = READ_ONLY) => ({
  ...more,
  inputSchema: object({ script: string, ...properties }),
  run: ({ script }) => (tables[script].length > 1 ? tables[script].shift() : tables[script][0]),
});

const smallOffset = { offset: { ...integer, maximum: 9 } };
const byPagesOf =
  (size) =>
  (table, { offset = 0 }) => {
    const rows = table.all.slice(offset * size, (offset + 1) * size);
    return rows.length > 0 ? blocks(...rows) : { ...blocks('No web results found'), isError: true };
  };
const filtered = ({ all }, { skip = 0 }) =>
  blocks(all.slice(skip, skip + 4).filter(({ id }) => id % 2 === 0 && (id < 5 || id > 8)));

beforeAll(async () => {
  const odd = {
    offset_in_pages: [smallOffset, byPagesOf(2)],
    filtered: [{ skip: integer, top: { ...integer, default: 4 } }, filtered],
  };
  const tools = {
    ...toolsFor({ ...PAGED, ...UNPAGED, ...odd }, tables),
    get_customer: scripted(),
    list_things: scripted(),
    list_limited: scripted({ limit: { ...integer, default: 2 } }),
    list_nearest: scripted({ k: { ...integer, description: 'Number of results to return (default 2)' } }),
    list_sized: scripted({ page_size: { ...string, default: '2' } }),
    list_indexed: scripted({ startIndex: integer, count: { ...integer, default: 2 } }),
    list_later: scripted({ since_id: { ...integer, description: 'The last id seen, for pagination' } }),
    list_cursor: scripted({ cursor: string }),
    list_numbered: scripted({ page: { ...integer, default: 1 } }),
    archive: scripted({ cursor: string }, {}),
  };
  vendor = await startHttpUpstream({ tools });
  const { url } = vendor;
  const set = {
    list_offset_in_pages: { paging: { argument: 'offset', step: 1, emptyError: 'No web results' } },
    list_filtered: { paging: { argument: 'skip', step: 4, emptyPages: 1 } },
    list_things: { rows: '/b' },
    list_cursor: { paging: { argument: 'cursor', next: '/more/from' } },
    list_numbered: { paging: false },
    archive: { paging: { argument: 'cursor' } },
  };
  const forms = { get_customer: { result: { pick: '/customer' } }, list_limited: { result: { rows: true } } };
  const mcpServers = {
    s: { url },
    set: { url, tools: set },
    cached: { url, cache: { ttl: '1h' } },
    data: { url, result: 'data', tools: forms },
  };
  gateway = await startGateway({ config: { mcpServers, limits: { pages: 30 } } });
});

function keep(table) {
  const name = `t${Object.keys(tables).length}`;
  tables[name] = table;
  return name;
}

const pull = (tool, table, server = 's', format = '') =>
  gateway.get(`/${server}/list_${tool}/rows${format}?table=${keep(table)}`);
const script = (path, results, args = {}) => gateway.post(path, { script: keep(results), ...args });
const rowsOf = (...results) => script('/s/list_things/rows', results);

describe('with no config', () => {
  test.each(Object.keys({ ...PAGED, ...UNPAGED }))('%s gives every row, once and in order', async (shape) => {
    const split = fc.record({ all: fc.nat(7).map(customers), size: fc.integer({ min: 1, max: 4 }) });
    const examples = [0, 1, 4].map((count) => [{ all: customers(count), size: 2 }]);
    const isWhole = async (table) => expect((await pull(shape, table)).body).toEqual(table.all);
    await fc.assert(
      fc.asyncProperty(split, async (table) => void (await isWhole(table))),
      { seed: 1, numRuns: 6, examples },
    );
  });

  test('a page counted from 0 is not skipped, although the schema does not say so', async () => {
    const all = customers(5);
    const intercept = ({ page = 0 }) => blocks(all.slice(page * 2, page * 2 + 2));
    expect((await pull('pages_from_one_unstated', { intercept })).body).toEqual(all);
  });

  test('a CSV page is followed by the cursor in its last cell', async () => {
    const { body } = await script('/s/list_cursor/rows', [
      blocks('ID,Text,Cursor\n007,"a, ""b""",\n2,c,dXM=\n'),
      blocks('ID,Text,Cursor\n'),
    ]);
    expect(body).toEqual([
      { ID: '007', Text: 'a, "b"', Cursor: '' },
      { ID: '2', Text: 'c', Cursor: 'dXM=' },
    ]);
    expect(vendor.calls.at(-1).params.arguments.cursor).toBe('dXM=');
  });

  test('numbered pages of CSV end at a header that has no line break', async () => {
    const { body } = await script('/s/list_numbered/rows', [blocks('id,name\n1,Ann'), blocks('id,name')]);
    expect(body).toEqual([{ id: '1', name: 'Ann' }]);
  });

  test.each([
    ['JSON in prose', 'Found one: [{"id": 9007199254740993, "p": 1.10}]', '{"id": 9007199254740993, "p": 1.10}'],
    [
      'TOON',
      'rows[1]{id,s,t}:\n  9007199254740993,"9007199254740993",a 9007199254740993',
      '{"id":9007199254740993,"s":"9007199254740993","t":"a 9007199254740993"}',
    ],
  ])('%s keeps every digit', async (_, text, row) => {
    expect((await script('/s/list_things/rows.ndjson', [blocks(text)])).text).toBe(`${row}\n`);
  });

  test.each([
    [{ id: 1, name: 'Ann', orders: [{ id: 2 }] }],
    [{ email: 'ann@example.com', orders: [{ id: 2 }] }],
    [{ customer: { id: 1, orders: [{ id: 2 }] } }],
    [{ order_id: 1, total: 250, items: [{ sku: 'a' }] }],
    [{ city: 'Oslo', tags: ['a'] }],
    [{ count: 0 }],
    [{ id: 1, done: false, next: 'b' }],
  ])('the record %j is one row', async (record) => {
    expect((await script('/s/get_customer/rows', [blocks(record)])).body).toEqual([record]);
  });
});

describe('what cannot be read in one way only is an invalid-result', () => {
  test.each([
    ['two lists', blocks({ a: [{ id: 1 }], b: [{ id: 2 }] }), '"/a", "/b"'],
    ['a list that may belong to a record', blocks({ city: 'Oslo', days: [{ rain: 1 }] }), '"/days", ""'],
    ['two statements', blocks({ statements: [{ rows: [{ a: 1 }] }, { rows: [{ b: 1 }] }] }), '"/statements/1/rows"'],
    ['two values in prose', blocks('Before:\n[{"a":1}]\nAfter:\n[{"a":2}]'), '2 JSON values'],
    ['JSON that is cut short', blocks('Rows:\n[\n{"a":1}\n,\n{"a":2}\n... and so on'), 'cut short'],
    ['TOON that is cut short', blocks('rows[3]{a}:\n  1\n  2'), 'cut short'],
    ['prose', blocks('Hello, Ann\nWelcome, Bob'), 'holds no rows'],
    ['prose that is no word of an empty list', blocks('No credentials found'), 'holds no rows'],
    ['prose that gives a failure as the reason', blocks('Quota exceeded. No results.'), 'holds no rows'],
    ['a message', blocks({ message: 'Sign in.' }), 'is a message'],
    ['YAML with an empty map', blocks('items:\n- id: 1\n  meta: {}\n- id: 2'), 'holds no rows'],
    ['the same at its top', blocks('labels: {}\nname: Ann'), 'holds no rows'],
    ['a list in words, with JSON in one item', blocks('1. Ann, tags: ["a"]\n2. Bob'), 'holds no rows'],
    ['a list for each field', blocks({ ids: ['a', 'b'], documents: ['x', 'y'] }), '"/documents", ""'],
    ['very many rows by key', blocks(Object.fromEntries(Array.from({ length: 2000 }, (_, id) => [id, id]))), 'by key'],
    ['prose in another script', blocks('请求过于频繁，请稍后再试'), 'holds no rows'],
    ['a reason in another script', blocks('Доступ запрещён (0 rows)'), 'holds no rows'],
    ['a message in another script', blocks({ message: 'Доступ запрещён' }), 'is a message'],
    ['words in quotes', blocks('"alice", "bob"'), 'holds no rows'],
    ['one line of words with commas', blocks('main,develop,staging'), 'holds no rows'],
    [
      'a null beside another list',
      blocks({ things: null, labels: [{ id: 1 }], hasMore: false }),
      '"/things", "/labels"',
    ],
    ['two columns of one name', blocks({ columns: ['a', 'a'], rows: [[1, 2]] }), 'same name'],
  ])('%s', async (_, result, cause) => {
    expect((await rowsOf(result)).body).toMatchObject({
      status: 502,
      code: 'invalid-result',
      outcome: 'ran',
      detail: expect.stringContaining(cause),
    });
  });
});

describe('a pull that may be short is incomplete', () => {
  const page = (id, more) => blocks({ rows: [{ id }], ...more });
  // CSV has no first byte until the end, so it shows the problem of any page.
  test.each([
    ['things', [page(1, { hasMore: true })], 'hasMore'],
    ['things', [page(1, { done: false })], 'done'],
    ['things', [page(1, { truncated: true })], 'truncated'],
    ['things', [page(1, { nextCursor: 'a' })], 'nextCursor'],
    ['things', [blocks({ id: 1 }, { truncation: { limit: 1 } })], 'truncation'],
    ['things', [blocks('Total results: 50, showing 1.', [{ id: 1 }])], '1 of 50'],
    ['things', [page(1, { metadata: { continue: 'ey' } })], 'continue'],
    ['things', [page(1, { LastEvaluatedKey: { id: 1 } })], 'LastEvaluatedKey'],
    ['things', [page(1, { warning: 'The results were truncated.' })], 'truncated'],
    ['things', [blocks('Showing the first 2 rows:', [1, 2])], 'first 2'],
    ['things', [blocks({ id: 1 }, { id: 2 }, { error: 'Timed out.' })], 'may be an error'],
    ['things', [blocks({ data: { rows: [], errors: ['Timed out.'] } })], 'may be an error'],
    ['numbered', [page(1, { incomplete_results: true }), page(2)], 'did not finish'],
    ['cursor', [page(1, { resumeToken: 'a' })], 'resumeToken'],
    ['cursor', [page(1, { total: 9 })], '1 of 9'],
    ['cursor', [blocks({ boards: [{ id: 1, items_page: { cursor: 'a', items: [] } }] })], 'a list inside it'],
    ['things', [page(1, { has_more: 'true' })], 'has_more'],
    ['things', [page(1, { remaining: 5 })], '1 of 6'],
    ['things', [page(1, { meta: { current_page: 1, last_page: 3 } })], 'one of 3 pages'],
    ['numbered', [page(1), blocks({ rows: [], status: 429 })], 'may be an error'],
    ['limited', [blocks([1, 2])], 'default limit'],
    ['limited', [blocks({ count: 2, data: [1, 2] })], 'default limit'],
    ['later', [blocks([1, 2])], 'since_id'],
    ['nearest', [blocks([1, 2])], 'default limit'],
    ['sized', [blocks([1, 2])], 'default limit'],
    ['things', [blocks({ things: [1], total_things: 7 })], '1 of 7'],
    ['things', [page(1, { '@odata.count': 7 })], '1 of 7'],
    ['things', [page(1, { page: 1, pages: 3 })], 'one of 3 pages'],
    ['things', [page(1, { limited: true })], 'limited'],
    ['things', [page(1, { _shards: { total: 5, failed: 2 } })], 'did not finish'],
    ['things', [blocks([1], '... (4 more rows)')], '4 more'],
    ['things', [blocks([1], 'Page 1 of 3')], 'one of 3 pages'],
    ['things', [blocks({ results: [], error_message: 'Over the limit.' })], 'may be an error'],
    ['things', [blocks({ result: { code: '42P01', message: 'No such table.', hint: null } })], 'may be an error'],
    ['indexed', [blocks([{ id: 1 }, { id: 2 }]), blocks([{ id: 2 }, { id: 3 }]), blocks([])], 'counts from 1'],
    ['cursor', [page(1, { has_more: true })], 'has_more'],
    ['cursor', [page(1, { nextCursor: 'a' }), page(2, { nextCursor: 'a' })], 'a second time'],
    ['cursor', [page(1, { nextCursor: 'a' }), blocks('Failed to list customers')], 'may be an error'],
    ['cursor', [page(1, { nextCursor: 'a' }), page(2, { errors: ['Timed out.'] })], 'may be an error'],
    ['numbered', [page(1)], 'given before'],
    ['numbered', Array.from({ length: 40 }, (_, id) => page(id)), 'limits.pages'],
  ])('for list_%s (case %#)', async (tool, results, cause) => {
    const { body } = await script(`/s/list_${tool}/rows.csv`, results);
    expect(body).toMatchObject({ status: 502, code: 'incomplete', detail: expect.stringContaining(cause) });
  });

  test('and one that pages a list inside a record is an invalid-result', async () => {
    const results = [1, 2].map((n) => blocks({ id: 'report', suites: [{ n }] }));
    expect((await script('/s/list_numbered/rows.csv', results)).body.detail).toContain('Each page is the same record');
  });

  test('or that has a cursor inside a record', async () => {
    const record = blocks({ id: 1, comments: { nodes: [], pageInfo: { hasNextPage: true } } });
    expect((await script('/s/list_cursor/rows', [record])).body.detail).toContain('a list inside it');
  });

  test.each(['id', 'size'])('for a first page that comes again with the same %s and other values', async (name) => {
    let calls = 0;
    const intercept = ({ page = 1 }) => blocks(page > 1 ? [] : [{ [name]: 1, link: ++calls }]);
    expect((await pull('pages_from_one_unstated', { intercept }, 's', '.csv')).body.detail).toContain('"start"');
  });

  test('for a tool that may write, which is called only once', async () => {
    const results = [page(1, { nextCursor: 'a' }), page(2), page(3)];
    expect((await script('/s/archive/rows', results)).body.code).toBe('incomplete');
    expect(results.length).toBe(2);
  });

  test.each(['offset_in_pages', 'filtered'])('for %s, until a setting covers it', async (shape) => {
    const all = customers(12);
    const { body } = await pull(shape, { all }, 's', '.csv');
    expect(body).toMatchObject({ code: 'incomplete', detail: expect.stringContaining('"step"') });
    const ids = (await pull(shape, { all }, 'set')).body.map(({ id }) => id);
    expect(ids).toEqual(shape === 'filtered' ? [2, 4, 10, 12] : all.map(({ id }) => id));
  });

  test('for a full page of the size that the caller chose', async () => {
    const { body } = await script('/s/list_sized/rows', [blocks([1, 2, 3])], { page_size: '3' });
    expect(body).toMatchObject({ code: 'incomplete', detail: expect.stringContaining('fills one page') });
  });

  test('but not when the caller chose the limit', async () => {
    expect((await script('/s/list_limited/rows', [blocks([1, 2])], { limit: 2 })).body).toEqual([1, 2]);
  });

  test.each([
    ['list_things', [blocks({ a: [1], b: [2] })], [2]],
    ['list_cursor', [blocks({ rows: [1], more: { from: 'a' } }), blocks({ rows: [2] })], [1, 2]],
    ['list_numbered', [blocks({ rows: [1], hasMore: true })], [1]],
    ['archive', [blocks({ rows: [1], nextCursor: 'a' }), blocks({ rows: [2] })], [1, 2]],
  ])('nor when the settings of %s decide', async (tool, results, rows) => {
    expect((await script(`/set/${tool}/rows`, results)).body).toEqual(rows);
  });
});

describe('a failure after the first byte', () => {
  const failing = () => ({
    all: customers(4),
    size: 2,
    intercept: ({ start_cursor }) => start_cursor && blocks({ object: 'error', status: 400 }),
  });

  test.each(['', '.ndjson'])('breaks the connection of /rows%s', async (format) => {
    await expect(pull('cursor_and_flag', failing(), 's', format)).rejects.toThrow(/terminated|fetch failed/);
  });

  test('resets a connection in HTTP/1.0, where closing it would mean the end', async () => {
    const socket = connect(new URL(gateway.url).port, '127.0.0.1').resume();
    socket.write(`GET /s/list_cursor_and_flag/rows.ndjson?table=${keep(failing())} HTTP/1.0\r\n\r\n`);
    await expect(once(socket, 'end')).rejects.toMatchObject({ code: 'ECONNRESET' });
  });
});

test('a page waits out a rate limit that came as a success', async () => {
  const limited = [blocks({ object: 'error', status: 429, message: 'Slow down.', retry_after: 0.05 })];
  const table = { all: customers(4), size: 2, intercept: ({ start_cursor }) => start_cursor && limited.pop() };
  expect([(await pull('cursor_and_flag', table)).body, limited]).toEqual([table.all, []]);
});

test('a caller that hangs up cancels the page that is running', async () => {
  let held;
  const intercept = ({ start_cursor }, call) => {
    if (start_cursor) held = call;
    return held && once(held.response, 'close');
  };
  const name = keep({ all: customers(4), size: 2, intercept });
  const response = await fetch(`${gateway.url}/s/list_cursor_and_flag/rows?table=${name}`);
  await until(() => held);
  await response.body.cancel();
  expect(await until(() => vendor.requests.some(({ params }) => params?.requestId === held.id))).toBe(true);
});

test('a pull takes all of its pages from one earlier pull, or none', async () => {
  const table = { all: customers(4), size: 2 };
  const path = `/cached/list_pages_from_zero/rows?table=${keep(table)}`;
  await gateway.get(path.replace('/rows', ''));
  table.all = [{ id: 0 }, ...table.all];
  expect((await gateway.get(path)).body).toEqual(table.all);
  const { length } = vendor.calls;
  expect([(await gateway.get(path)).body, vendor.calls.length]).toEqual([table.all, length]);
});

test('CSV covers every field, and guards formulas but not numbers', async () => {
  const rows = `[{"id":9007199254740993,"at":null,"note":"=1+1"},{"at":{"city":"A, \\"B\\"\\nC"},"tags":["x"],"note":"+1 (555) 010-9999"},
    {"id":-1,"note":"-2.5","@kind":"-1+1"}]`;
  const { text, headers } = await script('/s/list_things/rows.csv', [blocks(rows)]);
  expect(headers['content-type']).toBe('text/csv; charset=utf-8');
  expect(text.split('\r\n')).toEqual([
    "id,note,at.city,tags,'@kind",
    "9007199254740993,'=1+1,,,",
    ',+1 (555) 010-9999,"A, ""B""\nC","[""x""]",',
    "-1,-2.5,,,'-1+1",
    '',
  ]);
});

describe('the result setting', () => {
  test.each([
    ['list_things', blocks('Here you are:\n```json\n{"a": 1.10}\n```'), '{"a": 1.10}'],
    ['list_things', blocks({ result: '{"result": [1]}' }), '{"result": [1]}'],
    ['list_things', blocks('007'), '"007"'],
    ['list_things', blocks('main,develop'), '"main,develop"'],
    ['get_customer', blocks('Found:', { customer: { id: 1 } }), '{"id":1}'],
    ['list_limited', blocks({ id: 1 }), '[{"id":1}]'],
  ])('of %s shapes the body (case %#)', async (tool, result, body) => {
    expect((await script(`/data/${tool}`, [result])).text).toBe(body);
  });

  test('makes a 502 of what is not there', async () => {
    expect((await script('/data/get_customer', [blocks({ client: {} })])).body).toMatchObject({
      code: 'invalid-result',
      detail: expect.stringContaining('/customer'),
    });
  });
});

test('one page comes with its rows and the arguments of the next, on request', async () => {
  const table = keep({ all: customers(2), size: 1 });
  const { text } = await gateway.post(
    '/s/list_cursor_and_flag',
    { table },
    { accept: 'application/vnd.mcp-rest.page+json' },
  );
  expect(JSON.parse(text)).toMatchObject({
    body: { has_more: true },
    rows: customers(1),
    next: { table, start_cursor: '1' },
  });
});

test.each(['cursor_and_flag', 'wrapped_list', 'structured_with_a_summary', 'pages_with_no_end_mark'])(
  'large pages of %s give the same rows, from the vendor and from the cache',
  async (shape) => {
    const all = customers(6).map((row) => ({ ...row, note: 'é"'.repeat(100_000) }));
    const path = `/cached/list_${shape}/rows?table=${keep({ all, size: 4 })}`;
    for (const _ of ['vendor', 'cache'])
      expect(JSON.stringify((await gateway.get(path)).body) === JSON.stringify(all)).toBe(true);
  },
);
