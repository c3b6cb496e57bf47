// A type that is learnt from half of a tool's results must pass the other half, and catch a field that has changed.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { inferSchema, textsIn } from '../../dist/contract/infer.js';
import { findMismatch } from '../../dist/contract/mismatch.js';
import { bundle } from '../../dist/schema/bundle.js';
import { SchemaNode } from '../../dist/schema/node.js';
import { forAll } from '../support/property.js';

function learn(samples, args) {
  const schema = inferSchema(samples, { texts: textsIn([samples, args]), argumentTexts: textsIn(args) });
  const root = SchemaNode.rootOf(bundle(schema));
  return { schema, mismatchOf: (value) => findMismatch(value, root, true) };
}

const secret = fc.nat().map((n) => `secret${n}x`);
const idKey = fc.oneof(
  fc.uuid(),
  fc.nat().map(String),
  secret.map((name) => `${name}@example.com`),
);
const fieldName = fc.constantFrom('name', 'total', 'createdAt', 'owner', 'sha256', 'First Name', 'tags', 'is_open');

/** Each of these is the type of a value, as the arbitrary that makes its values. */
const { record: recordType } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(secret, fc.boolean(), fc.oneof(fc.integer(), fc.float({ noNaN: true, noDefaultInfinity: true }))),
    tie('value').map((type) => fc.option(type)),
    tie('record'),
    tie('value').map((type) => fc.array(type, { maxLength: 3 })),
    tie('value').map((type) => fc.dictionary(idKey, type, { maxKeys: 3 })),
  ),
  // A rare optional field, unseen in the first half, beside one that happened to be in all of it, is what a renamed
  // field looks like. So a record here has one optional field at most.
  record: fc
    .tuple(fc.dictionary(fieldName, tie('value'), { maxKeys: 4 }), tie('value'))
    .map(([fields, note]) =>
      fc.record({ ...fields, id: fc.nat(), note }, { requiredKeys: ['id', ...Object.keys(fields)] }),
    ),
}));

const results = fc.tuple(recordType, fc.nat()).map(([row, seed]) => {
  const page = fc.record({ rows: fc.array(row, { minLength: 1, maxLength: 3 }), next: fc.option(secret) });
  const all = JSON.parse(JSON.stringify(fc.sample(page, { seed, numRuns: 8 })));
  return { ...learn(all.slice(0, 4)), unseen: all.slice(4) };
});

test('a learnt type passes the other half, holds no recorded value, and catches a change', () => {
  forAll(results, ({ schema, mismatchOf, unseen }) => {
    expect(unseen.map(mismatchOf).filter(Boolean)).toEqual([]);
    expect(JSON.stringify(schema)).not.toMatch(/secret|\d{4}|"\d+"/);
    const [{ id, ...rest }] = unseen[0].rows;
    const withRow = (row) => mismatchOf({ ...unseen[0], rows: [row] });
    expect(withRow({ ...rest, key: id })).toMatchObject({ pointer: '/rows/0/id', fault: 'is missing' });
    expect(withRow({ ...rest, id: String(id) })).toMatchObject({
      field: '/rows/*/id',
      fault: 'has the type string, not number',
    });
    const complete = { note: null, ...rest };
    expect([withRow({ ...complete, id: null }), withRow({ ...complete, id, added: 1 })]).toEqual([
      undefined,
      undefined,
    ]);
  });
});

const user = (name) => ({ name, age: 30 });

test.each([
  ['prefixed ids', [{ cus_NffrFeUfNVHibx: 1, U024BE7LH: 2, 'PROJ-12': 3 }]],
  ['dates, paths and hosts', [{ '2026-01-01': 1 }, { 'src/a.ts': 2, 'example.com': 3 }]],
  ['codes', [{ USD: 1, EUR: 0.9 }]],
  ['numbered names', [{ u1: 1, u2: 2 }]],
  ['words that differ from result to result', [{ alice: 1, bob: 2 }, { carol: 3 }]],
  ['words that are values too', [{ alice: user('alice'), bob: user('bob') }]],
  ['words for records that are all alike', [{ alice: user('A'), bob: user('B'), carol: user('C') }]],
])('an object keyed by %s is a map', (_, samples) => {
  const { schema, mismatchOf } = learn(samples);
  expect(Object.keys(schema)).toEqual(['type', 'additionalProperties']);
  expect(mismatchOf({ dave: Object.values(samples[0])[0] })).toBeUndefined();
  expect(mismatchOf({ 42: 'text' })).toMatchObject({ field: '/*' });
});

test('a record keeps its fields, and loses only the ids among them', () => {
  const { schema, mismatchOf } = learn([
    { summary: 'a', billing: user('A'), shipping: user('B'), customfield_10001: 5 },
  ]);
  expect(Object.keys(schema.properties)).toEqual(['billing', 'shipping', 'summary']);
  expect(mismatchOf({ summary: 'b', customfield_10002: 'x' })).toBeUndefined();
});

test('a name with a number among its words is a field, and a short id is not', () => {
  const fields = ['i18n', 'ipv4Address', 'k8s_version', 'oauth2Token', 's3Bucket', 'sha256sum'];
  const sample = Object.fromEntries([...fields, 'ab3def', 'cus_Nf3rFeUf'].map((name) => [name, 'x']));
  expect(Object.keys(learn([sample]).schema.properties)).toEqual(fields);
});

test('a field counts as renamed even if its new name looks like an id', () => {
  expect(learn([{ id: 1, name: 'a' }]).mismatchOf({ id: 1, 'person.name': 'a' })?.pointer).toBe('/name');
});

test("a caller's word that comes back as a key is not published, but a field to sort by is", () => {
  const { schema, mismatchOf } = learn([{ alice: { sum: 3 }, date: 'today' }], { user: 'alice', sort: 'date' });
  expect(Object.keys(schema.properties)).toEqual(['date']);
  expect(mismatchOf({ bob: { sum: 1 }, date: 'today' })).toBeUndefined();
});

test('an optional field counts as renamed when another spelling of it appears', () => {
  const { mismatchOf } = learn([{ id: 1, due_date: 'a' }, { id: 2 }]);
  expect([mismatchOf({ id: 3, dueDate: 'b' })?.pointer, mismatchOf({ id: 3, colour: 'b' })]).toEqual([
    '/due_date',
    undefined,
  ]);
});
