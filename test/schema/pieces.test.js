// A large result is checked in pieces, and must get the verdict and the pointer that it would get whole.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findMismatchInPieces } from '../../dist/contract/mismatch.js';
import { Json } from '../../dist/json/json.js';
import { findInPieces } from '../../dist/schema/pieces.js';
import { ToolSchema } from '../../dist/schema/tool-schema.js';
import { array, integer, nothing, object, ref, string } from '../support/schemas.js';

const TEXT = '\\"],[{é'.repeat(300);

test('the pieces together are the whole', async () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(TEXT.repeat(9), 1, null, [], {}),
      fc.array(tie('value'), { minLength: 4, maxLength: 12 }),
      fc.dictionary(fc.constantFrom('a', 'b"\\', 'ü/'), tie('value')),
    ),
  }));
  let cuts = 0;
  for (const [index, whole] of fc.sample(value, { seed: 1, numRuns: 40 }).entries()) {
    const pieces = [];
    await findInPieces(Buffer.from(JSON.stringify(whole, null, index % 2)), (piece) => void pieces.push(piece));
    const rebuilt = pieces.pop().json.value;
    cuts += pieces.length;
    for (const { path, json } of pieces.toSorted((a, b) => a.path.length - b.path.length)) {
      const list = path.slice(0, -1).reduce((outer, step) => outer[step], rebuilt);
      expect(list).toHaveLength(path.at(-1));
      list.push(...json.value);
    }
    expect(JSON.stringify(rebuilt) === JSON.stringify(whole)).toBe(true);
  }
  expect(cuts).toBeGreaterThan(20);
});

const schemaOf = (rules) => {
  const source = object(
    { 'a/b': { anyOf: [array(ref('row'), rules), nothing] } },
    { additionalProperties: false, $defs: { row: { anyOf: [object({ id: integer, text: string }), nothing] } } },
  );
  return new ToolSchema(Json.parse(JSON.stringify(source)), 'output');
};
const bodyWith = (row, more) => {
  const rows = Array.from({ length: 1000 }, (_, id) => (id === 900 ? row : { id, text: TEXT }));
  return Buffer.from(JSON.stringify({ 'a/b': rows, ...more }));
};

test('a fault far down a long list is found, with its pointer', async () => {
  const [schema, body] = [schemaOf(), bodyWith({ id: 'x' })];
  expect(await schema.violationsInText(body)).toContainEqual({ pointer: '/a~1b/900/id', detail: 'must be integer' });
  expect(await findMismatchInPieces(body, schema.root(), true)).toMatchObject({
    pointer: '/a~1b/900/id',
    field: '/a~1b/*/id',
  });
  expect(await schema.violationsInText(bodyWith(null, { extra: 1 }))).toMatchObject([{ pointer: '/extra' }]);
});

test.each([[{}], [{ minItems: 1000 }], [{ contains: nothing }]])('a valid one passes under %j', async (rules) => {
  expect(await schemaOf(rules).violationsInText(bodyWith(null, { _content: [] }), '_content')).toBeUndefined();
});
