// Done naively, each of these checks would run for hours or years, so any verdict at all shows that its cost is bounded.
import { beforeAll, expect, test } from 'vitest';
import { array, doubling, echoTools, integer, object, ref, serveTools, string, taking } from '../support/schemas.js';

const BACKTRACKS = '^(a+)+$';
const NEAR_MISS = `${'a'.repeat(80)}!`;
const both = (next) => object({ a: next, b: next }, { required: ['a', 'b'] });

let gateway;

beforeAll(async () => {
  gateway = await serveTools(
    echoTools({
      unique: taking(array({ type: 'object' }, { uniqueItems: true })),
      recursive: taking(ref('F'), {
        $defs: { F: { anyOf: [integer, array(ref('F')), array(ref('F'), { minItems: 1 })] } },
      }),
      backtracking: taking({ ...string, pattern: BACKTRACKS }),
      lookahead: taking({ ...string, pattern: '^(?=(a+)+$)' }),
      polynomial: taking({ ...string, pattern: 'a*a*a*a*a*a*a*a*a*a*a*a*b' }),
      names: object({}, { patternProperties: { [BACKTRACKS]: integer }, additionalProperties: false }),
      composed: doubling(60, (next) => ({ anyOf: [next, next] }), integer),
      wide: doubling(60, both, integer),
      hardExample: doubling(9, both, { ...string, pattern: '^s?(s+)+(?=x)y$', minLength: 90 }),
      hugeExample: taking({ ...string, pattern: '^((a{999}b){999}c){999}$' }),
    }),
  );
});

const nested = (value) => Array.from({ length: 60 }).reduce((inner) => [inner], value);
const rows = Array.from({ length: 50_000 }, (_, id) => ({ id }));

test.each([
  ['backtracking', { v: NEAR_MISS }, 'must match', { v: 'aaa' }],
  ['polynomial', { v: NEAR_MISS.repeat(10) }, 'must match', { v: 'ab' }],
  ['names', { [NEAR_MISS]: 1 }, 'is not allowed', { aa: 1 }],
  ['composed', { v: 'x' }, '/v must be integer', { v: 1 }],
  ['recursive', { v: nested('x') }, '/v must be integer', { v: nested(1) }],
  ['unique', { v: [{ id: 0 }, ...rows] }, 'duplicate items', { v: rows }],
])('the %s schema gives its true verdict on a hard value', async (tool, invalid, cause, valid) => {
  const { body } = await gateway.post(`/${tool}`, invalid);
  expect(body).toMatchObject({ status: 400, outcome: 'not-run', detail: expect.stringContaining(cause) });
  expect((await gateway.post(`/${tool}`, valid)).text).toBe(JSON.stringify(valid));
});

test('a pattern that RE2 cannot compile is left to the tool', async () => {
  expect((await gateway.post('/lookahead', { v: NEAR_MISS })).body).toEqual({ v: NEAR_MISS });
});

test('a name in a query is matched against a pattern without backtracking', async () => {
  expect((await gateway.get(`/names?${NEAR_MISS}=1`)).status).toBe(400);
  expect((await gateway.get(`/names?${'a'.repeat(80)}=1`)).body).toEqual({ ['a'.repeat(80)]: 1 });
});

test('the document of such schemas is small', async () => {
  const { body, text } = await gateway.get('/openapi.json');
  expect(Object.keys(body.paths)).toHaveLength(10);
  expect(text.length).toBeLessThan(200_000);
});
