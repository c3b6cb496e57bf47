// From recordings to a saved document, and then that document in force while the vendor changes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { runCli, startGateway, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { integer, object, responseOf, string, taking } from '../support/schemas.js';
import { batchLines } from '../support/vendor.js';

const ADA = { id: 1, name: 'Ada Lovelace', state: 'open' };
const blocks = (rows) => ({ content: rows.flatMap((row) => textResult(row).content) });
const typed = (v) => ({ outputSchema: taking(v), run: (args) => ({ content: [], structuredContent: args }) });

const flag = (value) => ({ type: 'boolean', default: value });
const deleting = (value) => ({ inputSchema: object({ id: integer, dry_run: flag(value), notify: flag(false) }) });

let customer = ADA;
const tools = {
  get_customer: { ...READ_ONLY, inputSchema: object({ id: integer }), run: () => textResult({ customer }) },
  list_blocks: { ...READ_ONLY, run: ({ rows }) => blocks(rows) },
  list_words: { run: ({ rows }) => blocks(rows) },
  list_tags: { run: ({ tags }) => textResult(tags) },
  delete_customer: deleting(true),
  get_typed: typed(integer),
  get_unrecorded: {},
};

let upstream;
let config;
let saved;
let gateway;

beforeAll(async () => {
  const folder = scratchFolder();
  const recordings = join(folder, 'recordings');
  upstream = await startHttpUpstream({ tools });
  config = {
    routes: {
      'GET /blocks': { tool: 'crm/list_blocks', name: 'listBlocks', result: { rows: true } },
      'DELETE /customers/{id}': { tool: 'crm/delete_customer', arguments: { dry: 'dry_run' } },
      'GET /customers/{id}': { tool: 'crm/get_customer', name: 'getCustomer', result: { pick: '/customer' } },
    },
    mcpServers: { crm: { url: upstream.url, tools: { list_blocks: { cache: { ttl: '5m' } } } } },
  };
  const recorder = await startGateway({ config, args: ['--record', recordings] });
  await recorder.get('/customers/1');
  for (const rows of [[ADA], [ADA, ADA], ['Error: try later']]) await recorder.post('/crm/list_blocks', { rows });
  await recorder.post('/crm/list_words', { rows: ['north', 'south'] });
  await recorder.post('/crm/list_tags', { tags: [{ name: 'a' }, { size: 1 }] });
  await recorder.stop();

  config.contract = join(folder, 'api.json');
  saved = (await runCli(['openapi', '--learn', recordings, '--config', writeConfig(config)])).stdout;
  writeFileSync(config.contract, saved);
  upstream.tools = { ...tools, get_typed: typed(string), delete_customer: deleting(false), delete_all: {} };
  config.routes['POST /wipe'] = { tool: 'crm/delete_all' };
  gateway = await startGateway({ config });
});

test('learning gives marked types to untyped tools and routes, and publishes no recorded value', () => {
  const document = JSON.parse(saved);
  const row = object({ id: { type: 'number' }, name: string, state: string });
  expect(responseOf(document, '/customers/{id}', 'get')).toMatchObject({ ...row, 'x-learnt': true });
  expect(responseOf(document, '/crm/list_blocks')).toMatchObject({ type: 'array', items: row, 'x-learnt': true });
  expect(responseOf(document, '/blocks', 'get')).toMatchObject({ type: 'array', items: row, 'x-learnt': true });
  expect(responseOf(document, '/crm/get_typed')).not.toHaveProperty('x-learnt');
  expect(responseOf(document, '/crm/get_unrecorded')).toEqual({});
  expect(saved).not.toMatch(/Lovelace|"open"|north/);
});

test('the gateway and the command publish the contract, whatever the vendor lists today', async () => {
  // Arguments are described as the tool takes them today.
  const expected = saved.replaceAll('"default": true', '"default": false');
  const { body } = await gateway.get('/openapi.json');
  expect([Object.keys(body.paths).sort(), body.components]).toEqual([
    Object.keys(JSON.parse(saved).paths),
    JSON.parse(expected).components,
  ]);
  expect(JSON.parse((await runCli(['openapi', '--config', gateway.file])).stdout)).toEqual(body);
});

test('a call that leaves an argument out gets the default of the contract, not a new one', async () => {
  expect((await gateway.post('/crm/delete_customer', { id: 1 })).body).toEqual({ id: 1, dry_run: true });
  expect((await gateway.delete('/customers/1')).body).toEqual({ id: 1, dry_run: true });
  expect((await gateway.delete('/customers/1?dry=false')).body).toEqual({ id: 1, dry_run: false });
});

test('the full document gives learnt rows their type', async () => {
  const { body } = await gateway.get('/openapi.json?full=true');
  expect(responseOf(body, '/crm/list_blocks/rows').items.required).toEqual(['id', 'name', 'state']);
});

test('a tool or route that is not in the contract is withheld, by any way in', async () => {
  const calls = upstream.calls.length;
  const batch = await gateway.post('/-/batch', [{ server: 'crm', tool: 'delete_all' }]);
  const job = await gateway.post('/crm/delete_all', {}, { prefer: 'respond-async' });
  const replies = [
    await gateway.post('/crm/delete_all'),
    await gateway.post('/wipe'),
    job,
    ...batchLines(batch.text).rows,
  ];
  expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  expect((await gateway.post('/crm/delete_al')).text).not.toContain('delete_all');
  expect(upstream.calls).toHaveLength(calls);
});

test.each([
  ['list_blocks', []],
  ['list_blocks', [ADA]],
  ['list_blocks', [ADA, ADA]],
  ['list_words', ['east']],
])('%s gives %j as a list, from the cache too', async (tool, rows) => {
  for (let time = 0; time < 2; time++) expect((await gateway.post(`/crm/${tool}`, { rows })).body).toEqual(rows);
});

describe('a result', () => {
  test.each([{ ...ADA, name: null }, { ...ADA, id: 1.5, state: 'archived', added: true }, { id: 1 }])(
    'passes with what the samples merely did not show: %j',
    async (next) => {
      customer = next;
      expect((await gateway.get('/customers/1')).body).toEqual(next);
    },
  );

  test.each([
    [{ id: 1, fullName: 'Ada', state: 'open' }, '/name is missing, and "fullName" is new'],
    [{ ...ADA, id: '1' }, '/id has the type string, not number'],
  ])('fails with a renamed or retyped field: %j', async (next, cause) => {
    customer = next;
    for (const { body } of [await gateway.get('/customers/1'), await gateway.post('/crm/get_customer')])
      expect(body).toMatchObject({
        status: 502,
        code: 'invalid-result',
        outcome: 'ran',
        detail: expect.stringContaining(cause),
      });
  });

  test('is held to the saved type, even where the vendor declares its new one', async () => {
    expect((await gateway.post('/crm/get_typed', { v: 'x' })).body).toMatchObject({
      status: 502,
      errors: [{ pointer: '/v' }],
    });
  });

  test('that is a new envelope around the list is not passed off as a row', async () => {
    expect((await gateway.post('/crm/list_tags', { tags: { items: [{ name: 'a' }] } })).status).toBe(502);
    expect((await gateway.post('/crm/list_tags', { tags: { name: 'a' } })).body).toEqual([{ name: 'a' }]);
  });

  test('that is large is checked to its end', async () => {
    const tags = Array(3000).fill({ name: 'x'.repeat(1000) });
    expect((await gateway.post('/crm/list_tags', { tags })).status).toBe(200);
    expect((await gateway.post('/crm/list_tags', { tags: [...tags, { name: 1 }] })).body).toMatchObject({
      status: 502,
      errors: [{ pointer: '/3000/name' }],
    });
  });

  test('that is prose is not passed off as a row', async () => {
    expect((await gateway.post('/crm/list_blocks', { rows: ['Nothing to see'] })).status).toBe(502);
  });
});

test('drift shows in check, status and metrics', async () => {
  const check = await runCli(['check', '--config', gateway.file]);
  expect(check.code).toBe(1);
  for (const text of [check.stdout + check.stderr, (await gateway.get('/-/status')).text]) {
    expect(text).toContain('result field /v is retyped from integer to string');
    expect(text).toMatch(/delete_all.*withheld/);
    expect(text).not.toContain('GET /blocks');
  }
  expect((await gateway.get('/-/status')).text).toContain('a result broke the contract: /id has the type string');
  expect((await gateway.get('/-/metrics')).text).toMatch(/^mcp_rest_contract_changes\{.*breaking="true".*\} [1-9]/m);
});

test('a contract that is no document stops the start, and names the file', async () => {
  const contract = writeConfig({ a: 1 });
  const run = await runCli(['--port', '0', '--config', writeConfig({ ...config, contract })]);
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining(contract) });
});
