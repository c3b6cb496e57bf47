// Unguarded, each of these checks would run for years, so any answer at all shows that it was stopped.
import { beforeAll, expect, test } from 'vitest';
import { doubling, echoTools, integer, object, serveTools, string, taking } from '../support/schemas.js';
import { batchLines } from '../support/vendor.js';

const BACKTRACKS = '^(a+)+$';
const NEAR_MISS = `${'a'.repeat(80)}!`;
const both = (next) => object({ a: next, b: next }, { required: ['a', 'b'] });

let gateway;

beforeAll(async () => {
  gateway = await serveTools(
    echoTools({
      plain: taking(integer),
      backtracking: taking({ ...string, pattern: BACKTRACKS }),
      shared: taking({ ...string, pattern: BACKTRACKS }),
      polynomial: taking({ ...string, pattern: 'a*a*a*a*a*a*a*a*a*a*a*a*b' }),
      names: object({}, { patternProperties: { [BACKTRACKS]: integer } }),
      composed: doubling(60, (next) => ({ anyOf: [next, next] }), integer),
      wide: doubling(60, both, integer),
      hardExample: doubling(9, both, { ...string, pattern: '^s?(s+)+(?=x)y$', minLength: 90 }),
      hugeExample: taking({ ...string, pattern: '^((a{999}b){999}c){999}$' }),
    }),
  );
});

test.each([
  ['backtracking', { v: NEAR_MISS }, { v: 'aaa' }],
  ['polynomial', { v: NEAR_MISS.repeat(10) }, { v: 'ab' }],
  ['names', { [NEAR_MISS]: 1 }, { aa: 1 }],
  ['composed', { v: 'x' }, { v: 1 }],
])('a value that is too costly for the %s schema is refused, and others are served', async (tool, hard, easy) => {
  const [refused, other] = await Promise.all([gateway.post(`/${tool}`, hard), gateway.post('/plain', { v: 1 })]);
  expect(refused.body).toMatchObject({ status: 400, outcome: 'not-run', detail: expect.stringContaining('too long') });
  expect(other.body).toEqual({ v: 1 });
  expect((await gateway.post(`/${tool}`, easy)).body).toEqual(easy);
});

test('other calls are answered while costly checks are still under way', async () => {
  const order = [];
  const hard = Array.from({ length: 4 }, () => gateway.post('/backtracking', { v: NEAR_MISS }));
  const allHard = Promise.all(hard).then(() => order.push('hard'));
  await Promise.race(hard);
  await gateway.post('/plain', { v: 1 }).then(() => order.push('plain'));
  await allHard;
  expect(order).toEqual(['plain', 'hard']);
});

test('values that are checked together with a costly one each get their own verdict', async () => {
  const rows = ['aa', 'b', NEAR_MISS, 'aaa', 'ab'].map((v) => ({ tool: 'shared', arguments: { v } }));
  const { text } = await gateway.post('/-/batch', rows);
  const verdicts = batchLines(text).rows.map(({ body }) => body.v ?? /must match|too long/.exec(body.detail)[0]);
  expect(verdicts).toEqual(['aa', 'must match', 'too long', 'aaa', 'must match']);
});

test('a name in a query is not matched against a costly pattern unguarded', async () => {
  expect((await gateway.get(`/names?${NEAR_MISS}=1`)).status).toBe(400);
});

test('the document of such schemas is small', async () => {
  const { body, text } = await gateway.get('/openapi.json');
  expect(Object.keys(body.paths)).toHaveLength(9);
  expect(text.length).toBeLessThan(200_000);
});
