// A client that follows `Link` from a first GET gets every row once, or an error.
import { beforeAll, describe, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { integer, object, string } from '../support/schemas.js';
import { blocks, customers, PAGED, toolsFor } from './shapes.js';

const tables = {};
let gateway, vendor;

const SCHEMAS = {
  unstated: { page: integer },
  from_one: { page: { ...integer, minimum: 1 } },
  from_zero: { page: { ...integer, default: 0 } },
  nested: { params: object({ page: integer }) },
  offset: { skip: integer, top: { ...integer, default: 4 } },
  cursor: { cursor: string },
  both: { cursor: string, offset: integer },
};

beforeAll(async () => {
  const scripted = Object.entries(SCHEMAS).map(([name, properties]) => [name, [properties, (run, args) => run(args)]]);
  vendor = await startHttpUpstream({ tools: toolsFor({ ...PAGED, ...Object.fromEntries(scripted) }, tables) });
  const { url } = vendor;
  const tools = { list_offset: { paging: { step: 4, emptyPages: 1 } } };
  const mcpServers = { s: { url }, rows: { url, result: { rows: true }, cache: { ttl: '1h' } }, set: { url, tools } };
  const routes = {
    'GET /people': { tool: 's/list_unstated', arguments: { p: 'page' }, result: { rows: true } },
    'GET /top': { tool: 's/list_unstated', fixed: { page: 1 } },
  };
  gateway = await startGateway({ config: { mcpServers, routes } });
});

function keep(table) {
  const name = `t${Object.keys(tables).length}`;
  tables[name] = table;
  return name;
}

/** Gives the bodies of the pages, and the problem that ended them, if one did. */
async function follow(path, table, query = '') {
  const pages = [];
  for (let url = `${gateway.url}${path}?table=${keep(table)}${query}`; url; ) {
    const response = await fetch(url, { redirect: 'error' });
    if (!response.ok) return { pages, problem: await response.json() };
    expect(pages.push(await response.json())).toBeLessThan(20);
    url = /^<(.*)>; rel="next"$/.exec(response.headers.get('link'))?.[1];
  }
  return { pages };
}

async function rowsOf(...request) {
  const { pages, problem } = await follow(...request);
  return problem ?? pages.flat();
}

const ALL = customers(5);
const slice = (index, rows = ALL) => rows.slice(index * 2, index * 2 + 2);
const fromZero = ({ page = 0 }) => blocks(slice(page));
const fromOne = ({ page }) => blocks(slice((page || 1) - 1));

test.each(Object.keys(PAGED))('Link leads through the pages of %s', async (shape) => {
  for (const [count, size] of [
    [0, 2],
    [1, 2],
    [3, 1],
    [4, 2],
    [5, 2],
  ]) {
    const all = customers(count);
    expect(await rowsOf(`/rows/list_${shape}`, { all, size })).toEqual(all);
  }
});

describe('where the first page has no sure number', () => {
  test.each([
    ['/s/list_unstated', 0, fromZero],
    ['/s/list_unstated', 1, fromOne],
    ['/s/list_from_zero', 0, fromZero],
    ['/s/list_from_zero', 1, fromOne],
    ['/s/list_nested', 0, ({ params = {} }) => fromZero(params)],
    ['/rows/list_unstated', 0, fromZero],
    ['/people', 0, fromZero],
    ['/people', 1, fromOne],
  ])('%s gives every row once if it counts from %i', async (path, _, run) => {
    expect(await rowsOf(path, run)).toEqual(ALL);
  });

  test('a client may begin with page 0 of a tool that takes it for page 1', async () => {
    expect(await rowsOf('/s/list_unstated', fromOne, '&page=0')).toEqual(ALL);
  });

  test('only a client that follows the link pays for finding out, and the tool never sees the note', async () => {
    const { length } = vendor.calls;
    const table = keep(fromOne);
    const { headers } = await gateway.get(`/s/list_unstated?table=${table}`);
    expect(vendor.calls.length).toBe(length + 1);
    await fetch(/<(.*)>/.exec(headers.link)[1]);
    const sent = vendor.calls.slice(length).map(({ params }) => params.arguments);
    expect(sent).toEqual([{ table }, { table, page: 1 }, { table, page: 2 }]);
  });

  test('rows that differ from call to call are known by their ids, and are an error without any', async () => {
    let calls = 0;
    const signed = (name) => (args) =>
      blocks(slice((args.page || 1) - 1).map(({ id }) => ({ [name]: id, link: ++calls })));
    expect((await rowsOf('/s/list_unstated', signed('uid'))).map(({ uid }) => uid)).toEqual([1, 2, 3, 4, 5]);
    expect(await rowsOf('/s/list_unstated', signed('size'))).toMatchObject({ code: 'incomplete' });
  });

  test('a count of pages does not end the links a page early', async () => {
    const run = ({ page }) => blocks({ rows: slice((page || 1) - 1), total_pages: 3 });
    const { pages, problem } = await follow('/s/list_from_zero', run);
    expect([pages.map(({ rows }) => rows), problem]).toEqual([[slice(0), slice(1), slice(2)], undefined]);
  });

  test('the form with the next arguments gives none, and says why', async () => {
    const accept = 'application/vnd.mcp-rest.page+json';
    const { text } = await gateway.post('/s/list_unstated', { table: keep(fromZero) }, { accept });
    expect(JSON.parse(text)).toMatchObject({ next: null, incomplete: expect.stringContaining('"start"') });
  });
});

test('an offset beside an unused cursor is followed, and gives an empty page if the tool ignores it', async () => {
  const rowsAt = (from) => blocks({ issues: ALL.slice(from, from + 2) });
  const { pages } = await follow('/s/list_both', ({ offset = 0 }) => rowsAt(offset));
  expect(pages.flatMap(({ issues }) => issues)).toEqual(ALL);
  expect(await follow('/s/list_both', () => rowsAt(0))).toEqual({ pages: [{ issues: slice(0) }, { issues: [] }] });
});

test('a last page that repeats the cursor it was asked for has no link', async () => {
  const run = ({ cursor }) => blocks(cursor ? { rows: [2], cursor } : { rows: [1], nextCursor: 'a' });
  expect(await rowsOf('/rows/list_cursor', run)).toEqual([1, 2]);
});

const filtered = ({ skip = 0 }) =>
  blocks(customers(12).filter(({ id }) => id > skip && id <= skip + 4 && id % 8 === 4));

test('links pass over as many empty pages as the setting says, and then end', async () => {
  expect((await rowsOf('/set/list_offset', filtered)).map(({ id }) => id)).toEqual([4, 12]);
});

test.each([
  ['says that there is more, with no cursor', 'cursor', () => blocks({ rows: [1], has_more: true }), 1],
  ['gives the same cursor again', 'cursor', ({ cursor }) => blocks({ rows: [cursor ?? 1], nextCursor: 'a' }), 2],
  ['fails in words', 'from_one', ({ page }) => blocks(page ? 'Failed to list customers' : [1]), 2],
  ['ignores its page number', 'from_one', () => blocks(slice(0)), 1],
  ['repeats its last page', 'from_one', ({ page = 1 }) => blocks(slice(Math.min(page, 3) - 1)), 3],
  ['filters a page after cutting it', 'offset', filtered, 1],
  ['has two lists', 'cursor', () => blocks({ a: [{ id: 1 }], b: [{ id: 2 }], nextCursor: 'a' }), 1],
])('the links end in a 502 where the tool %s', async (_, tool, run, pagesBefore) => {
  const { pages, problem } = await follow(`/s/list_${tool}`, run);
  expect([pages.length, problem]).toMatchObject([pagesBefore, { status: 502, code: 'incomplete' }]);
});

test.each(['rows', 'rows.csv'])('a HEAD of %s pays for one page', async (form) => {
  const before = vendor.calls.length;
  const { status } = await gateway.request(`/s/list_from_one/${form}?table=${keep(fromOne)}`, { method: 'HEAD' });
  expect([status, vendor.calls.length - before]).toEqual([200, 1]);
});

test("a link's note cannot change a page that a route fixes", async () => {
  const query = `?table=${keep(fromOne)}`;
  const link = new URL(/<(.*)>/.exec((await gateway.get(`/s/list_unstated${query}`)).headers.link)[1]);
  const response = await gateway.get(`/top${query}&mcp-rest-page=${link.searchParams.get('mcp-rest-page')}`);
  expect([response.status, response.body.detail]).toEqual([400, expect.stringContaining('cannot choose a page')]);
});
