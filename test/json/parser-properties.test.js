import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LineSplitter } from '../../dist/base/line-splitter.js';
import { matcher } from '../../dist/base/patterns.js';
import { canonicalText, exactValue, withTrueNames } from '../../dist/json/exact.js';
import { Json, pointerToken, repeatedName } from '../../dist/json/json.js';
import { itemTexts, scan, TOO_DEEP, textAt } from '../../dist/json/scan.js';
import { damaged, forAll, textOf } from '../support/property.js';

const PIECES = [...'{}[]":,\\/-+.eE01 \n\t\0\x05\u00a0ux', 'true', 'null', 'fals', '"a"', '\\u00e9', '\\u12'];
const anyText = fc.string({ unit: 'binary' });
const names = fc.oneof(anyText, fc.constantFrom('a', '__proto__', 'toJSON', '"', '\\', '0'));
const values = fc.jsonValue({ maxDepth: 4, stringUnit: 'binary' }).map((value) => JSON.parse(JSON.stringify(value)));
const spelt = fc
  .tuple(values, fc.constantFrom('', '\t', ' \r'))
  .map(([value, gap]) => JSON.stringify(value, null, gap));
const canonical = (text) => canonicalText(exactValue(Json.parse(text)));

test('scan takes just the texts that JSON.parse takes', () => {
  const agrees = (text) => scan(text, 100) >= 0 === (Json.tryParse(text) !== undefined);
  for (const texts of [spelt, damaged(spelt, PIECES), textOf(PIECES, 4), textOf([...'-+.eE019'], 6)])
    forAll(texts, agrees);
});

test('scan agrees with JSON.parse on containers and strings longer than its patterns take at once', () => {
  const shapes = [
    (count) => `[${Array(count).fill('1')}]`,
    (count) => `{${Array(count).fill('"a" : [ ]')}}`,
    (count) => `[{"a":[${Array(count).fill('"b"')}] } ]`,
    (count) => `[${Array(count).fill('{"a":{}}')}]`,
    (count) => `[{"${'\\n'.repeat(count)}":"${'\\u00e9x'.repeat(count)}"}]`,
  ];
  for (const text of shapes.flatMap((shape) => [15, 16, 17, 31, 32, 33, 64, 65].map(shape))) {
    expect(scan(text, 100)).toBe(text.length);
    const cuts = [...text].flatMap((_, at) => ['', ','].map((put) => text.slice(0, at) + put + text.slice(at + 1)));
    expect(cuts.filter((cut) => scan(cut, 100) >= 0 !== (Json.tryParse(cut) !== undefined))).toEqual([]);
  }
});

test('scan measures depth', () => {
  const depthOf = (value) =>
    value && typeof value === 'object' ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;
  forAll(spelt, fc.nat(4), (text, limit) => {
    expect(scan(text, limit) === TOO_DEEP).toBe(depthOf(JSON.parse(text)) > limit);
  });
});

test('textAt gives the very text of the member that JSON.parse would keep', () => {
  forAll(names, spelt, spelt, (name, earlier, wanted) => {
    const key = JSON.stringify(name);
    const escaped = `"${name.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`;
    const text = ` {"in":${earlier}, "in" : { ${key}:${earlier},${escaped} :\n${wanted} }, "out":{${key}:1}}`;
    expect(textAt(text, ['in', name])).toBe(wanted);
  });
});

test('repeatedName finds a name that one object holds twice, and no other', () => {
  forAll(names, names, spelt, fc.constantFrom('', ' ', '\n'), (one, other, value, gap) => {
    const member = (name) => `${JSON.stringify(name)}${gap}:${value}`;
    const text = `[{${member(one)}}, {"in": {${member(one)},${member(other)}}}]`;
    expect(repeatedName(withTrueNames(Json.parse(text)))).toBe(
      one === other ? `/1/in/${pointerToken(one)}` : undefined,
    );
  });
});

test('itemTexts gives the very text of each item', () => {
  forAll(fc.array(spelt, { maxLength: 4 }), (items) => {
    expect(itemTexts(` [ ${items.join(' ,\n')} ] `)).toEqual(items);
  });
});

test('canonical text keeps the value, whatever the order and spacing', () => {
  const members = fc.uniqueArray(fc.tuple(names, spelt), { selector: ([name]) => name, maxLength: 4 });
  forAll(members, (pairs) => {
    const written = pairs.map(([name, text]) => `${JSON.stringify(name)}:${text}`);
    const text = canonical(`{${written}}`);
    expect(canonical(`{ ${written.toReversed().join(' , ')} }`)).toBe(text);
    for (const [name, value] of pairs) expect(JSON.parse(textAt(text, [name]))).toEqual(JSON.parse(value));
  });
});

test('canonical text tells names with escapes apart', () => {
  const texts = ['{"a":1,"x\\\\":1}', '{"a":1,"x\\n":1}', '{"a":1,"x\\t":1}'];
  expect(texts.map(canonical)).toEqual(texts);
});

test('canonical text keeps every digit', () => {
  forAll(fc.bigInt(), fc.constantFrom('', '.00000000000000000001', 'e400'), (whole, tail) => {
    expect(canonical(`{"n": ${whole}${tail}}`)).toBe(`{"n":${whole}${tail}}`);
  });
});

test('a name pattern means what the same regular expression means', () => {
  forAll(textOf([...'ab.**'], 5), textOf([...'ab.'], 5), (pattern, name) => {
    const expression = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '.*')}$`);
    expect(matcher([pattern])(name)).toBe(expression.test(name));
  });
});

test('lines do not depend on where the chunks end, and a long one costs only itself', () => {
  forAll(
    textOf([...'ab\né😀\n'], 30),
    fc.integer({ min: 1, max: 9 }),
    fc.integer({ min: 1, max: 12 }),
    (text, step, limit) => {
      const seen = [];
      const splitter = new LineSplitter(limit, {
        line: (line) => seen.push(String(line)),
        overflow: () => seen.push(null),
      });
      const bytes = Buffer.from(text);
      for (let at = 0; at < bytes.length; at += step) splitter.push(bytes.subarray(at, at + step));
      splitter.end();
      const lines = text.split('\n').filter((line, index, all) => line !== '' || index < all.length - 1);
      expect(seen).toEqual(lines.map((line) => (Buffer.byteLength(line) > limit ? null : line)));
    },
  );
});
