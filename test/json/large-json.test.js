import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LargeJson, readLargeJson, sameTokens } from '../../dist/json/large.js';
import { Outline } from '../../dist/json/outline.js';
import { forAll } from '../support/property.js';

const SEEDED = { seed: 1, numRuns: 80 };
const values = fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' }).map((value) => JSON.stringify(value));
const fill = (unit, bytes) => unit.repeat(Math.ceil(bytes / unit.length));

const STRING_UNITS = [
  'a',
  'é',
  '😀',
  '\\\\',
  '\\"',
  '\\n',
  '\\u00e9',
  '\\u0041',
  '\\u20AC',
  '\\/',
  '\\ud83d\\ude00',
  '\\\\u',
];
const longString = fc
  .tuple(fc.array(fc.constantFrom(...STRING_UNITS), { minLength: 1, maxLength: 4 }), fc.nat(12))
  .map(([units, shift]) => `"${'x'.repeat(shift)}${fill(units.join(''), 125_000)}"`);
const longList = fc.oneof(values, fc.constant('-1.5e+10')).map((item) => `[${fill(`${item} ,\n`, 40_000)}0]`);
const messages = fc
  .tuple(values, fc.oneof(longString, longList), values)
  .map(([before, long, after]) => ` {"a":${before}, "b" : [${after},{"__proto__":${long}}], "c":${after}}\n`);

function parsed(text) {
  try {
    return JSON.stringify(JSON.parse(text));
  } catch {
    return undefined;
  }
}

test('a large message has the value that JSON.parse gives, and its parts keep their text', async () => {
  const agrees = async (text) => {
    const json = await readLargeJson(Buffer.from(text));
    const long = json.member('b').items()[1].member('__proto__');
    return long instanceof LargeJson && text.includes(`:${long.text}}]`) && JSON.stringify(json.value) === parsed(text);
  };
  await fc.assert(fc.asyncProperty(messages, agrees), SEEDED);
});

test('a damaged large message is refused just when JSON.parse refuses it', async () => {
  const damage = fc.constantFrom(
    '',
    '"',
    '\\',
    ',',
    ']',
    '}',
    '\n',
    '\\ud800',
    '\\udc00',
    '\\u12g',
    '\\x',
    '1.',
    '['.repeat(70),
  );
  const place = fc.oneof(fc.nat(130_000), fc.integer({ min: -20, max: -1 }));
  const agrees = async (whole, put, at) => {
    const bytes = Buffer.from(whole.slice(0, at) + put + whole.slice(at + 1));
    return JSON.stringify((await readLargeJson(bytes))?.value) === parsed(bytes.toString());
  };
  await fc.assert(fc.asyncProperty(messages, damage, place, agrees), SEEDED);
});

test.each([
  ['a long name', `{"${'n'.repeat(20_000)}":1}`],
  ['a long number', `[${'1'.repeat(20_000)}]`],
  ['an empty list with much space', `[${' '.repeat(20_000)}]`],
  ['deep nesting', `${'['.repeat(100)}"${'a'.repeat(20_000)}"${']'.repeat(100)}`],
  ['half a surrogate pair', `["${'a'.repeat(20_000)}\\ud800"]`],
])('%s is read too', async (_, text) => {
  expect((await readLargeJson(Buffer.from(text))).text).toBe(text);
});

test('bytes that are not UTF-8 are refused', async () => {
  expect(await readLargeJson(Buffer.from(`["${'a'.repeat(20_000)}\xff"]`, 'latin1'))).toBeUndefined();
});

test('sameTokens overlooks white space between tokens, and nothing else', () => {
  const indented = (text) => Buffer.from(JSON.stringify(JSON.parse(text), null, 2));
  forAll(values, values, (one, other) => sameTokens(Buffer.from(one), indented(other)) === (one === other));
  forAll(values, (text) => sameTokens(Buffer.from(text), indented(text)));
  expect(sameTokens(Buffer.from('["\\" a"]'), Buffer.from('["\\"a"]'))).toBe(false);
});

test('an outline gives the very text at each pointer', () => {
  forAll(values, values, (one, other) => {
    const outline = new Outline(` {"a/b": {"c":{"d":{"e":{"f": [ ${one} ,\n${other} ]}}}}, "g" : ${other} } `);
    expect(outline.at('/a~1b/c/d/e/f').itemTexts).toEqual([one, other]);
    expect(outline.with(['h', 'i'], one).at('/h/i').text).toBe(one);
    expect(outline.at('/g').text).toBe(other);
  });
});

test('the outline of bytes has the items that JSON.parse finds, each on one line', async () => {
  const agrees = async (item) => {
    const text = JSON.stringify(
      { a: { rows: Array(3).fill([JSON.parse(item), 'é'.repeat(100_000)]), b: [] } },
      null,
      1,
    );
    const outline = await Outline.ofBytes(Buffer.from(text));
    const { itemTexts } = outline.at('/a/rows');
    const rows = JSON.stringify(JSON.parse(text).a.rows);
    return outline.text === text && parsed(`[${itemTexts}]`) === rows && !itemTexts.join().includes('\n');
  };
  await fc.assert(fc.asyncProperty(values, agrees), { seed: 1, numRuns: 15 });
});
