// The rules that the gateway adds to a tool's schema: unlisted names, defaults, coercion and fixed arguments.
import { beforeAll, describe, expect, test } from 'vitest';
import { runCli, startGateway } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { array, echoTools, integer, nothing, object, ref, string, taking } from '../support/schemas.js';

const boolean = { type: 'boolean' };
const number = { type: 'number' };
const edit = object({ path: string, dryRun: boolean, edits: array(object({ id: string, oldText: string })) });
const page = object({ size: { ...integer, default: 5 }, after: string }, { required: ['size'] });
const kind = (name, more, required = []) => object({ kind: { const: name }, ...more }, { required });

const schemas = {
  edit,
  lenient: edit,
  renamedByVendor: object({ org: string }, { additionalProperties: true }),
  retypedByVendor: object({ owner: integer }),
  closed: { ...edit, additionalProperties: false },
  open: { ...edit, additionalProperties: true },
  listsNothing: object({}),
  branches: { anyOf: [object({ a: string }), ref('B')], required: ['c'], $defs: { B: object({ b: string }) } },
  freeForm: { anyOf: [object({ a: string }), { type: 'object' }] },
  unresolved: { ...object({ a: string }), allOf: [{ $ref: 'https://example.com/more' }] },
  pay: object(
    {
      to: string,
      amount: { ...number, exclusiveMinimum: 0, exclusiveMaximum: 1 },
      ids: array(integer, { uniqueItems: true }),
      step: { ...number, multipleOf: 0.01 },
    },
    { required: ['to'] },
  ),
  rollout: object(
    {
      name: string,
      price: number,
      resourceType: { ...string, default: 'deployment' },
      watch: { ...boolean, default: false },
      page: { anyOf: [ref('Page'), nothing] },
      pages: array(ref('Page')),
      either: { anyOf: [kind('a', { n: { default: 1 } }, ['n']), kind('b')] },
    },
    { required: ['resourceType'], $defs: { Page: page } },
  ),
  model: object(
    {
      n: integer,
      flag: boolean,
      zip: string,
      note: { type: ['string', 'null'] },
      any: { anyOf: [{}, integer] },
      ids: array(integer),
      filter: object({ n: integer }),
      size: { anyOf: [integer, { const: 'all' }] },
    },
    { required: ['flag'] },
  ),
  search: { ...taking(string), properties: { v: string, owner: string, id: integer }, additionalProperties: true },
};

let upstream;
let gateway;

beforeAll(async () => {
  upstream = await startHttpUpstream({ tools: echoTools(schemas) });
  const tools = {
    lenient: { unlistedArguments: true },
    model: { coerce: true },
    renamedByVendor: { fixed: { owner: 'acme' } },
    retypedByVendor: { fixed: { owner: 'acme' } },
    search: { fixed: { owner: 'acme', id: 'LONG' } },
  };
  const config = JSON.stringify({ mcpServers: { s: { url: upstream.url, tools } } });
  gateway = await startGateway({ config: config.replace('"LONG"', '9007199254740993') });
});

async function expectSent(tool, sent, received = sent) {
  expect((await gateway.post(`/s/${tool}`, sent)).text).not.toContain('invalid-arguments');
  expect(upstream.calls.at(-1).raw).toContain(`"arguments":${received}`);
}

async function refusalOf(tool, sent) {
  const calls = upstream.calls.length;
  const { body } = await gateway.post(`/s/${tool}`, sent);
  expect([body.status, body.outcome, upstream.calls.length]).toEqual([400, 'not-run', calls]);
  return body;
}

describe('an unlisted name', () => {
  test.each([
    ['edit', { dry_run: true }, '/dry_run', 'did you mean "dryRun"'],
    ['edit', { pth: 'a' }, '/pth', 'did you mean "path"'],
    ['edit', { colour: 'red' }, '/colour', 'the arguments are "path", "dryRun", "edits"'],
    ['edit', { edits: [{}, { old_text: 'a' }] }, '/edits/1/old_text', 'did you mean "oldText"'],
    ['closed', { dry_run: true }, '/dry_run', 'did you mean "dryRun"'],
    ['branches', { c: 1, d: 1 }, '/d', 'is not an argument'],
  ])('%s refuses %j', async (tool, args, pointer, advice) => {
    expect((await refusalOf(tool, args)).errors).toEqual([{ pointer, detail: expect.stringContaining(advice) }]);
  });

  test.each([
    ['edit', '{"edits":[{"oldTxt":"a","_id":1}]}'],
    ['lenient', '{"dry_run":true,"edits":[{"old_text":"a"}]}'],
    ['open', '{"dry_run":true}'],
    ['listsNothing', '{"a":1}'],
    ['branches', '{"a":"x","b":"y","c":1}'],
    ['freeForm', '{"z":1}'],
    ['unresolved', '{"z":1}'],
  ])('%s takes %s', (tool, args) => expectSent(tool, args));

  test('is refused in a query, with the setting that lets it through', async () => {
    const { body } = await gateway.get('/s/edit?dryrun=true');
    expect(body.detail).toMatch(/did you mean "dryRun".*"unlistedArguments": true/);
  });
});

describe('a long number', () => {
  test.each([
    ['{"amount":-0.30000000000000004}', ['/to', '/amount']],
    ['{"amount":1e-400}', ['/to']],
    ['{"to":"a","amount":0,"ids":[9007199254740993]}', ['/amount']],
    ['{"to":"a","amount":1.0000000000000000000}', ['/amount']],
    ['{"to":"a","ids":[9007199254740993,1,1]}', ['/ids']],
    ['{"to":"a","step":0.1234567890123456789012}', ['/step']],
  ])('does not excuse the faults of %s', async (args, pointers) => {
    expect((await refusalOf('pay', args)).errors.map(({ pointer }) => pointer)).toEqual(pointers);
  });

  test.each([
    '{"to":"a","amount":1e-400}',
    '{"to":"a","amount":0.99999999999999999999}',
    '{"to":"a","ids":[9007199254740992,9007199254740993]}',
  ])('is not refused for having been rounded: %s', (args) => expectSent('pay', args));
});

test.each([
  ['{"name":"web","price":1.10}', '{"name":"web","price":1.10,"resourceType":"deployment"}'],
  ['{"resourceType":"job"}', '{"resourceType":"job"}'],
  ['{"page":{"after":"x"}}', '{"page":{"after":"x","size":5},"resourceType":"deployment"}'],
  ['{"resourceType":"job","pages":[{"size":1},{}]}', '{"resourceType":"job","pages":[{"size":1},{"size":5}]}'],
  ['{"resourceType":"job","either":{"kind":"b"}}', '{"resourceType":"job","either":{"kind":"b"}}'],
])('only required defaults are filled in: %s', (sent, received) => expectSent('rollout', sent, received));

describe('coerce', () => {
  test.each([
    ['{"flag":"false","n":"9007199254740993"}', '{"flag":false,"n":9007199254740993}'],
    ['{"flag":true,"n":null,"note":null}', '{"flag":true,"note":null}'],
    ['{"flag":true,"ids":["1",2],"filter":{"n":"3"}}', '{"flag":true,"ids":[1,2],"filter":{"n":3}}'],
    ['{"flag":true,"ids":"[1,2]","size":"7"}', '{"flag":true,"ids":[1,2],"size":7}'],
    ['{"flag":true,"zip":1.10}', '{"flag":true,"zip":"1.10"}'],
    ['{"flag":true,"zip":"5","any":"5","size":"all"}', '{"flag":true,"zip":"5","any":"5","size":"all"}'],
  ])('turns %s into %s', (sent, received) => expectSent('model', sent, received));

  test.each([
    '{"flag":null}',
    '{"flag":"yes"}',
    '{"flag":true,"n":"007"}',
    '{"flag":true,"filter":"{\\"n\\":1,\\"n\\":2}"}',
  ])('still refuses %s', (args) => refusalOf('model', args));
});

describe('a fixed argument', () => {
  test('is added with every digit', () =>
    expectSent('search', ' {"v":"a"} ', '{"v":"a","owner":"acme","id":9007199254740993}'));

  test.each(['{"v":"a","owner":"acme"}', '{"v":"a","Owner":"x"}', '{"v":"a","\\u006fwner":null}'])(
    'cannot be sent as %s',
    async (args) => expect((await refusalOf('search', args)).detail).toContain('is set by the gateway'),
  );

  test.each(['renamedByVendor', 'retypedByVendor'])(
    'that no longer fits %s is a 502 that runs nothing',
    async (tool) => {
      const calls = upstream.calls.length;
      const { body, text } = await gateway.post(`/s/${tool}`, {});
      expect([body.status, body.outcome, upstream.calls.length]).toEqual([502, 'not-run', calls]);
      expect(text).not.toContain('owner');
    },
  );

  test('that no longer fits is an error in the status', async () => {
    const { text } = await gateway.get('/-/status');
    expect(text).toContain('is fixed, but the tool has no such argument');
    expect(text).toContain('the fixed argument /owner must be integer');
  });

  test('cannot be sent in a query, a batch, a job or the command', async () => {
    const calls = upstream.calls.length;
    const args = { v: 'a', owner: 'x' };
    const replies = await Promise.all([
      gateway.get('/s/search?v=a&owner=x'),
      gateway.post('/-/batch', [{ server: 's', tool: 'search', arguments: args }]),
      gateway.post('/s/search', args, { prefer: 'respond-async' }),
      runCli(['call', 's', 'search', JSON.stringify(args), '--config', gateway.file]),
    ]);
    for (const { text, stderr } of replies) expect(text ?? stderr).toContain('is set by the gateway');
    expect(upstream.calls).toHaveLength(calls);
  });
});
