// Arguments with a great many values are read on another thread, and must get just what small ones get.
import { beforeAll, expect, test } from 'vitest';
import { Cancellation } from '../../dist/async/cancellation.js';
import { argumentsOf } from '../../dist/call/large-arguments.js';
import { startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { integer, object, string } from '../support/schemas.js';

const namesOf = (count) => Array.from({ length: count }, (_, index) => `"name_number_${index}":1`);
const NAMES = namesOf(60_000).join();
const inputSchema = object(
  { id: integer, owner: string, mode: { ...string, default: 'all' }, labels: { additionalProperties: integer } },
  { required: ['mode'] },
);

let upstream;
let gateway;

beforeAll(async () => {
  upstream = await startHttpUpstream({
    tools: { get_count: { ...READ_ONLY, inputSchema, run: () => textResult({}) } },
  });
  const config = {
    routes: { 'POST /counts/{key}': { tool: 's/get_count', arguments: { key: 'id' } } },
    mcpServers: { s: { url: upstream.url, cache: { ttl: '5m' }, tools: { get_count: { fixed: { owner: 'acme' } } } } },
  };
  gateway = await startGateway({ config, nodeArgs: ['--max-old-space-size=128'] });
});

test('they arrive with every digit, their fixed arguments and their defaults, and are cached by value', async () => {
  await gateway.post('/s/get_count', `{"id":9007199254740993,"labels":{${NAMES}}}`);
  const expected = `"arguments":{"id":9007199254740993,"labels":{${NAMES}},"owner":"acme","mode":"all"}`;
  expect(upstream.calls.at(-1).raw.includes(expected)).toBe(true);
  const again = await gateway.post('/counts/9007199254740993', `{"labels": {${NAMES}}}`);
  expect([again.status, upstream.calls.length]).toEqual([200, 1]);
});

test('their parsed values count against the memory budget while they are read, and a member can be had alone', async () => {
  const counted = [];
  const services = { limits: { nesting: 9, memory: 2 ** 30 }, memory: { countParsed: (bytes) => counted.push(bytes) } };
  const input = { body: `{"labels":{${NAMES}},"to":{"id":9007199254740993}}` };
  const args = await argumentsOf({ input, address: {}, cancellation: new Cancellation() }, {}, services);
  expect(counted).toEqual([counted[0], -counted[0]]);
  expect(counted[0]).toBeGreaterThan(input.body.length);
  expect([args.member('to').member('id').text, args.member('none')]).toEqual(['9007199254740993', undefined]);
});

test('values that would not fit in the heap are refused, though the same characters in a string pass', async () => {
  const empties = `[${'{},'.repeat(1_500_000)}{}]`;
  expect((await gateway.post('/s/get_count', `{"labels":${empties}}`)).body).toMatchObject({
    status: 413,
    outcome: 'not-run',
  });
  expect((await gateway.post('/s/get_count/rows', `{"labels":${empties}}`)).status).toBe(413);
  expect((await gateway.post('/s/get_count', { mode: empties })).status).toBe(200);
});

test.each([
  ['a wrong type', `{"labels":{${NAMES},"last":"x"}}`, '/labels/last must be integer'],
  ['a repeated name', `{"labels":{${NAMES},"name_number_0":2}}`, 'appears twice'],
  ['unlisted names', `{${NAMES}}`, '/name_number_0 is not an argument'],
  ['a fixed argument', `{"labels":{${NAMES}},"owner":"x"}`, 'is set by the gateway'],
])('%s is refused', async (_, text, cause) => {
  const { body } = await gateway.post('/s/get_count', text);
  expect(body).toMatchObject({ status: 400, outcome: 'not-run', detail: expect.stringContaining(cause) });
});
