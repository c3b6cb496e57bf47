import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { runCli, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { array, doubling, integer, mapValues, nothing, object, ref, string, taking } from '../support/schemas.js';

const input = (inputSchema) => ({ inputSchema });
const argument = (was, now, more) => [input(taking(was, more)), input(taking(now, more))];
const option = (was, now) => [was, now].map((v) => input(object({ v })));
const result = (was, now) => [was, now].map((v) => ({ outputSchema: taking(v) }));
const inPart = (was, now, v = ref('P')) => [was, now].map((P) => input(taking(v, { $defs: { P } })));
const tree = (name) => object({ name, children: array(ref('P')) });
const diamond = (last) => input(doubling(40, (next) => object({ a: next, b: next }), last));
const twiceLinked = (name) => ({ allOf: [object({ next: ref('P'), name }), object({ next: ref('P') })] });
const tagged = (...kinds) => ({ oneOf: kinds.map((kind) => object({ kind: { const: kind } })) });
const usedTwice = (more) => input(object({ a: ref('P'), b: { ...ref('P'), ...more } }, { $defs: { P: string } }));

/** By name: the tool as it was, as it is, and what is said of it. */
const breaking = {
  gone: [{}, undefined, 'the tool is gone'],
  required: [input(object({ v: string })), input(taking(string)), 'argument /v is newly required'],
  lostDefault: [...argument({ ...string, default: 'a' }, string), 'argument /v is newly required'],
  argumentGone: [input(object({ v: string })), input(object({})), 'argument /v is gone'],
  lostOthers: [input(taking(string, { additionalProperties: true })), input(taking(string)), 'are no longer taken'],
  lostValue: [...argument({ enum: ['a', 'b'] }, { enum: ['a'] }), 'no longer takes ["b"]'],
  lostNull: [...argument({ anyOf: [string, nothing] }, string), 'narrowed from string or null to string'],
  lostFractions: [...argument({ type: 'number' }, integer), 'narrowed from number to integer'],
  lostBranch: [...argument(tagged('a', 'b'), tagged('a')), 'no longer takes ["b"]'],
  bound: [...argument(integer, { ...integer, maximum: 9007199254740991 }), 'by maximum: 9007199254740991'],
  openBound: [...argument({ type: 'number', minimum: 0 }, { type: 'number', exclusiveMinimum: 0 }), 'exclusiveMinimum'],
  boundInAllOf: [
    ...argument(...[1, 5].map((minimum) => ({ ...integer, minimum: 0, allOf: [{ minimum }] }))),
    'minimum: 5',
  ],
  pattern: [...argument(array(string), array({ ...string, pattern: '^a' })), '/v/* is narrowed by pattern'],
  besideRef: [usedTwice(), usedTwice({ maxLength: 3 }), '/b is narrowed by maxLength'],
  underNot: [...inPart({ const: 1 }, integer, { not: ref('P') }), 'narrowed by not'],
  inCycle: [...inPart(tree(string), tree(integer)), '/v/name is narrowed'],
  inMergedCycle: [...inPart(twiceLinked(string), twiceLinked(integer)), 'name is narrowed'],
  inSharedPart: [diamond(string), diamond(integer), 'narrowed from string to integer'],
  fieldGone: [...result(array(object({ id: string })), array(object({}))), 'result field /v/*/id is gone'],
  retyped: [...result(integer, string), 'result field /v is retyped from integer to string'],
  nowNullable: [...result(string, { type: ['string', 'null'] }), 'retyped from string to string or null'],
  lostOutputSchema: [{ outputSchema: taking(string) }, {}, 'result field / is retyped'],
  gainedOutputSchema: [{}, { outputSchema: taking(string) }, 'an outputSchema has appeared'],
  flippedDefault: [
    ...option({ default: true }, { default: false }),
    'default of argument /v has changed from true to false',
  ],
  defaultInPart: [...inPart({ default: 1 }, { default: 2 }, object({ n: ref('P') })), '/v/n has changed from 1 to 2'],
  nowOptional: [...result(taking(string), object({ v: string })), 'result field /v/v has become optional'],
  newResultValue: [...result({ enum: ['a'] }, { enum: ['a', 'b'] }), 'from ["a"] to ["a","b"]'],
  lostResultValue: [...result({ enum: ['a', 'b'] }, { enum: ['a'] }), 'from ["a","b"] to ["a"]'],
  openedResultValues: [...result({ enum: ['a'] }, string), 'from ["a"] to any'],
  lostGet: [READ_ONLY, {}, 'no longer read-only'],
};

const harmless = {
  added: [undefined, {}, 'the tool is new'],
  reworded: [{ description: 'a' }, { description: 'b' }, 'the description changed'],
  newOption: [input(object({})), input(object({ v: string })), 'argument /v is new'],
  newWithDefault: [input(object({})), input(taking({ ...string, default: 'a' })), 'argument /v is new'],
  newField: [...result(object({}), object({ id: string })), 'result field /v/id is new'],
  optional: [input(taking(string)), input(object({ v: string }))],
  moreValues: argument({ enum: ['a'] }, { enum: ['b', 'a'] }),
  moreBranches: argument(tagged('a'), tagged('b', 'a')),
  widened: argument({ ...integer, maximum: 5 }, { type: 'number', maximum: 9 }),
  closedBound: argument({ ...integer, exclusiveMinimum: 0 }, { ...integer, minimum: 1 }),
  finerStep: argument({ type: 'number', multipleOf: 0.3 }, { type: 'number', multipleOf: 0.1 }),
  respelt: argument({ anyOf: [{ ...string, maxLength: 5 }, nothing] }, { type: ['string', 'null'], maxLength: 5 }),
  extracted: argument(object({ a: string }), ref('P'), { $defs: { P: object({ a: string }) } }),
  preciseResult: result({ type: ['number', 'null'] }, integer),
  namedValues: result(string, { enum: ['a'] }),
  reorderedValues: result({ enum: ['a', 'b'] }, { enum: ['b', 'a'] }),
  nullDefault: option(string, { anyOf: [string, nothing], default: null }),
};

const toolsOf = (cases, side) =>
  Object.fromEntries(Object.entries(mapValues(cases, (pair) => pair[side])).filter(([, tool]) => tool));

async function drift(cases) {
  const upstream = await startHttpUpstream({ tools: toolsOf(cases, 0) });
  const saved = writeConfig((await runCli(['openapi', upstream.url])).stdout);
  upstream.tools = toolsOf(cases, 1);
  const run = await runCli(['openapi', upstream.url, '--check', saved]);
  return { ...run, about: (name) => run.stdout.split('\n').filter((line) => line.includes(` /${name}: `)) };
}

let broken;
let intact;

beforeAll(async () => {
  [broken, intact] = await Promise.all([drift(breaking), drift(harmless)]);
});

test('the exit code is 1 only where a caller breaks', () => {
  expect([broken.code, intact.code]).toEqual([1, 0]);
});

test('it says how many tools have no result type to check', () => {
  const untyped = Object.values(harmless).filter(([was, now]) => was && now && !was.outputSchema);
  expect(intact.stderr).toContain(`${untyped.length} tools have no result type to check`);
});

test.each(Object.keys(breaking))('%s is breaking', (name) => {
  const lines = broken.about(name).filter((line) => line.startsWith('BREAKING'));
  expect(lines).toContainEqual(expect.stringContaining(breaking[name][2]));
});

test.each(Object.keys(harmless))('%s is listed as safe', (name) => {
  expect(intact.about(name)).toEqual([expect.stringMatching(`^safe .*${harmless[name][2] ?? 'breaks no caller'}`)]);
});

test('the bytes do not depend on the order in which a server writes tools and keywords', async () => {
  const reversed = (value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(mapValues(value, reversed)).reverse()) : value;
  const itemsOf = (name) => ({ $ref: `#/properties/${name}/items` });
  const lists = object({ a: array(string), b: array(integer), c: itemsOf('a'), d: itemsOf('b') }, { minProperties: 1 });
  const tools = { ...toolsOf(breaking, 1), 'a-b': input(lists), a_b: input(taking({ ...string, pattern: '^\\d+x$' })) };
  const upstream = await startHttpUpstream({ tools });
  const first = await runCli(['openapi', upstream.url]);
  upstream.tools = reversed(tools);
  expect((await runCli(['openapi', upstream.url])).stdout).toBe(first.stdout);
  const fromWindows = writeConfig(`\ufeff${first.stdout.replaceAll('\n', '\r\n')}`);
  expect(await runCli(['openapi', upstream.url, '--check', fromWindows])).toMatchObject({ code: 0, stdout: '' });
});

test('a saved file that is missing or is no document is wrong usage', async () => {
  for (const file of [join(scratchFolder(), 'missing.json'), writeConfig({ a: 1 })]) {
    const run = await runCli(['openapi', '--check', file, '--', 'unused']);
    expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining(file) });
  }
});
