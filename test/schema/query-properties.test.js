import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Json } from '../../dist/json/json.js';
import { coercedText } from '../../dist/schema/adjust.js';
import { parseQuery, typedArguments } from '../../dist/schema/query.js';
import { ToolSchema } from '../../dist/schema/tool-schema.js';
import { forAll, textOf } from '../support/property.js';
import { array, integer, object, string } from '../support/schemas.js';

const PIECES = [...'{}[]":,\\/-+.eE01 \n\0ux', 'true', 'null', '"a"'];
const source = object({ s: string, n: integer, b: { type: 'boolean' }, l: array(string), o: object({}) });
const schema = new ToolSchema(Json.parse(JSON.stringify(source)), 'input');
const argumentsOf = (query) => JSON.parse(typedArguments(parseQuery(query), schema));

const validArguments = fc.record(
  {
    s: fc.oneof(fc.string({ unit: 'binary' }), textOf(PIECES)),
    n: fc.integer(),
    b: fc.boolean(),
    l: fc.array(textOf(PIECES), { minLength: 1, maxLength: 3 }),
    o: fc.record({ a: fc.jsonValue({ maxDepth: 3 }).map((value) => JSON.parse(JSON.stringify(value))) }),
  },
  { requiredKeys: [] },
);

const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

test('arguments come back from the query that a client makes of them', () => {
  forAll(validArguments, (sent) => {
    const pairs = Object.entries(sent).flatMap(([name, value]) => [value].flat().map((one) => [name, asText(one)]));
    expect(argumentsOf(String(new URLSearchParams(pairs)))).toEqual(sent);
  });
});

test('any query is refused, or gives an object with just the names in it', () => {
  forAll(textOf([...PIECES, '&n=', '&o=', '&l=', '&', '=', '%', '%22', '%FF']), (query) => {
    let args;
    try {
      args = argumentsOf(query);
    } catch (error) {
      return void expect(error.code).toBe('invalid-arguments');
    }
    expect(new Set(Object.keys(args))).toEqual(new Set(new URLSearchParams(query).keys()));
  });
});

test('coercion leaves valid arguments alone, and restores those that a model wrote as strings', () => {
  const coerced = (args) => coercedText(Json.parse(JSON.stringify(args)), schema.root());
  forAll(validArguments, (valid) => {
    expect(coerced(valid)).toBeUndefined();
    const quoted = Object.fromEntries(Object.entries(valid).map(([name, value]) => [name, asText(value)]));
    expect(JSON.parse(coerced(quoted) ?? JSON.stringify(quoted))).toEqual(valid);
  });
});
