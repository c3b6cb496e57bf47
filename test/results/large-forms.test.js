// Large results that cannot be read as bytes are read on a worker thread. They must come out as small ones do.
import { beforeAll, expect, test } from 'vitest';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { serve } from '../support/links.js';

const ROWS = Array.from({ length: 40_000 }, (_, id) => ({ id: String(id), name: `Customer ${id} of the year` }));
const block = (text) => ({ type: 'text', text });
const rowBlocks = ROWS.map((row) => block(JSON.stringify(row, null, 2)));
const table = ['id,name,note', ...ROWS.map(({ id, name }) => `${id},${name},${'x'.repeat(30)}`)].join('\n');
const picture = { type: 'image', mimeType: 'image/png', data: 'AAAA' };

const results = {
  list_twice: { content: rowBlocks, structuredContent: { result: ROWS } },
  list_with_remarks: { content: ROWS.map(({ name }) => block(`Hello, ${name}`)), structuredContent: { result: ROWS } },
  list_blocks: { content: rowBlocks },
  list_table: { content: [block(table), picture] },
  list_pictures: { content: [block('An album'), ...ROWS.map(() => picture)] },
  list_cut_short: { content: [...rowBlocks, block('{"truncation": {"truncated": true}}')] },
  list_failing: { content: [...rowBlocks, block('{"error": "The connection was lost."}')] },
  list_mistyped: { content: rowBlocks, structuredContent: { result: [...ROWS, 5] } },
};
const outputSchema = { type: 'object', properties: { result: { type: 'array', items: { type: 'object' } } } };

let gateway;
beforeAll(async () => {
  const tools = Object.fromEntries(
    Object.entries(results).map(([name, result]) => [
      name,
      { ...READ_ONLY, ...(result.structuredContent && { outputSchema }), run: () => result },
    ]),
  );
  const { url } = await startHttpUpstream({ tools });
  gateway = await serve({ plain: { url, cache: { ttl: '1h' } }, data: { url, result: 'data' } });
});

/** A failed comparison of this many rows would print them all. */
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

test('a block for each row of a structured value is dropped, and any other block is kept', async () => {
  expect(isSame((await gateway.get('/plain/list_twice')).body, { result: ROWS })).toBe(true);
  const remarks = ROWS.map(({ name }) => `Hello, ${name}`);
  expect(isSame((await gateway.get('/plain/list_with_remarks')).body, { result: ROWS, _content: remarks })).toBe(true);
});

test('their rows are whole, from the server and from the cache', async () => {
  for (const tool of ['list_twice', 'list_blocks', 'list_blocks'])
    expect([tool, isSame((await gateway.get(`/plain/${tool}/rows`)).body, ROWS)]).toEqual([tool, true]);
});

test('a table becomes data, and the caller is told of the picture beside it', async () => {
  const { body, headers } = await gateway.get('/data/list_table');
  expect([body.length, body.at(-1), headers['omitted-content']]).toEqual([
    ROWS.length,
    { ...ROWS.at(-1), note: 'x'.repeat(30) },
    'image',
  ]);
});

test('the rules for errors, notes and schemas hold', async () => {
  const outcomeOf = async (path) => {
    const { status, body } = await gateway.get(path);
    return [status, body.code];
  };
  expect(await outcomeOf('/plain/list_cut_short/rows')).toEqual([502, 'incomplete']);
  expect(await outcomeOf('/plain/list_failing/rows')).toEqual([502, 'incomplete']);
  expect(await outcomeOf('/plain/list_mistyped')).toEqual([502, 'invalid-result']);
  await gateway.get('/plain/list_failing');
  expect((await gateway.get('/plain/list_failing')).headers['cache-status']).toContain('fwd=miss');
});

test('of very many blocks, the one that fits Accept is chosen, and one of many alike is not', async () => {
  const text = await gateway.get('/plain/list_pictures', { accept: 'text/plain' });
  expect([text.text, text.headers['omitted-content']]).toEqual(['An album', 'image']);
  expect((await gateway.get('/plain/list_pictures', { accept: 'image/png' })).status).toBe(406);
});
