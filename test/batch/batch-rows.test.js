import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rowsOf } from '../../dist/batch/row-splitter.js';

const MAX_BYTES = 120;
const tricky = fc.string({ unit: fc.constantFrom('"', '\\', ',', '[', ']', '{', '}', '\n', 'é', '😀') });
const rowValues = fc.array(fc.dictionary(tricky, fc.oneof(tricky, fc.jsonValue({ maxDepth: 2 })), { maxKeys: 3 }));
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

async function split(text, sizes) {
  const bytes = Buffer.from(text);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  const found = [];
  try {
    for await (const rows of rowsOf(chunks, MAX_BYTES)) found.push(...rows.map((row) => row.code ?? row.toString()));
  } catch ({ code }) {
    return { found, fault: code };
  }
  return { found };
}

const expected = (texts) => texts.map((text) => (Buffer.byteLength(text) > MAX_BYTES ? 'too-large' : text));
const holds = (...parts) => fc.assert(fc.asyncProperty(...parts), { seed: 7, numRuns: 200 });

test('NDJSON gives the same rows wherever its chunks are cut', () =>
  holds(
    rowValues,
    cuts,
    fc.constantFrom('', '\ufeff'),
    fc.constantFrom('', '\n'),
    async (values, sizes, start, end) => {
      const texts = values.map((value) => JSON.stringify(value));
      expect(await split(start + texts.join('\n\n') + end, sizes)).toEqual({ found: expected(texts) });
    },
  ));

test('an array gives the same rows wherever its chunks are cut', () =>
  holds(rowValues, cuts, fc.nat(1), async (values, sizes, indent) => {
    const texts = values.map((value) => JSON.stringify(value, null, indent));
    expect(await split(` [${texts}]\n`, sizes)).toEqual({ found: expected(texts) });
  }));

test('an array that is cut off gives only whole rows, and then a fault', () =>
  holds(rowValues, cuts, fc.nat(), async (values, sizes, length) => {
    const texts = values.map((value) => JSON.stringify(value));
    const whole = Buffer.from(`[${texts}]`);
    const { found, fault } = await split(whole.subarray(0, 1 + (length % (whole.length - 1))), sizes);
    expect([found, fault]).toEqual([expected(texts).slice(0, found.length), 'invalid-json']);
  }));
