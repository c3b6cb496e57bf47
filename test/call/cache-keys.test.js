import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { textResult } from '../support/http-upstream.js';
import { startSite } from '../support/vendor.js';

let gateway;
let runs = 0;
beforeAll(async () => {
  const site = await startSite('memory', { v: { cache: { ttl: '1h' } } });
  site.vendor.tools.read.run = () => textResult({ run: ++runs });
  gateway = site.gateway;
});

async function shareAnEntry(one, other) {
  await gateway.delete('/-/cache');
  const [first, second] = [await gateway.post('/v/read', one), await gateway.post('/v/read', other)];
  expect([first.status, second.status]).toEqual([200, 200]);
  return first.body.run === second.body.run;
}

const LONG = '9007199254740993';
const PAD = 'x'.repeat(300);

test.each([
  [`{"a":${LONG}}`, '{"a":9007199254740992}'],
  [`{"a":${LONG}}`, `{"a":"${LONG}"}`],
  ['{"a":0.10000000000000000001}', '{"a":0.1}'],
  ['{"a":1e400}', '{"a":null}'],
  ['{"a":null}', '{}'],
  ['{"a":[1,2]}', '{"a":[2,1]}'],
  ['{"a":"é"}', '{"a":"e\u0301"}'],
  ['{"__proto__":{"a":1}}', '{"__proto__":{"a":2}}'],
  [`{"__proto__":{"a":1},"id":${LONG}}`, `{"__proto__":{"a":2},"id":${LONG}}`],
  [`{"__proto__":"a","id":${LONG}}`, `{"__proto__":"b","id":${LONG}}`],
  [`{"a":"\\ud800${PAD}"}`, `{"a":"\\ud801${PAD}"}`],
])('different arguments have different entries (%#)', async (one, other) => {
  expect(await shareAnEntry(one, other)).toBe(false);
});

const text = fc.oneof(
  fc.constantFrom('toJSON', '1', '10', '2', '","', LONG, PAD),
  fc.string({ unit: 'binary', maxLength: 4 }),
);
const { object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    text,
    fc.constantFrom(null, true, 0.5),
    fc.bigInt(),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('object'),
  ),
  object: fc.dictionary(text, tie('value'), { maxKeys: 4 }),
}));

/** JSON text. `odd` spells it with names in reverse, spaces and escapes. */
function spell(value, odd) {
  if (typeof value === 'string' && odd) {
    return `"${value.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`;
  }
  if (typeof value === 'bigint') return String(value);
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map((item) => spell(item, odd))}]`;
  const members = Object.entries(value).map(([name, inner]) => `${spell(name, odd)}:${spell(inner, odd)}`);
  return odd ? `{\n${members.reverse().join(' , ')} }` : `{${members}}`;
}

const holds = (...parts) => fc.assert(fc.asyncProperty(...parts), { seed: 5, numRuns: 60 });

test('any spelling of the same arguments shares an entry', () =>
  holds(object, (args) => shareAnEntry(spell(args), spell(args, true))));

test('a change of one in any integer, however long, makes another entry', () =>
  holds(
    object,
    fc.bigInt(),
    async (rest, id) => !(await shareAnEntry(spell({ rest, id }), spell({ rest, id: id + 1n }))),
  ));
