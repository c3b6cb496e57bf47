import { Ajv2020 } from 'ajv/dist/2020.js';
import { beforeAll, describe, expect, test } from 'vitest';
import { schemaCases } from '../fixtures/schema-cases.js';
import { echoTools, mapValues, requestOf, serveTools } from '../support/schemas.js';

let gateway;
let document;

beforeAll(async () => {
  gateway = await serveTools(echoTools(mapValues(schemaCases, ({ schema }) => schema)));
  document = (await gateway.get('/openapi.json')).body;
});

const regExp = (pattern, flags) => new RegExp(pattern, pattern.includes('\\p') ? flags : '');
const ajv = new Ajv2020({ strict: false, validateFormats: false, ownProperties: true, code: { regExp } });
const compileFromDocument = (schema) => ajv.compile({ ...schema, components: document.components });

const NOT_JAVASCRIPT = ['pythonPattern', 'posixPattern'];
/** Telling their branches apart takes `format`. */
const NEEDS_FORMATS = ['oneOfFormats'];

describe.each(Object.entries(schemaCases))('%s', (name, { good, bad }) => {
  test('valid arguments arrive unchanged, and others are refused before any call', async () => {
    for (const args of good) expect((await gateway.post(`/${name}`, args)).text).toBe(JSON.stringify(args));
    const calls = gateway.upstream.calls.length;
    for (const args of bad) {
      expect((await gateway.post(`/${name}`, args)).body, JSON.stringify(args)).toMatchObject({
        status: 400,
        code: 'invalid-arguments',
        outcome: 'not-run',
      });
    }
    expect(gateway.upstream.calls).toHaveLength(calls);
  });

  test('the published schema takes its example and refuses what the gateway refuses', async () => {
    const { schema, example } = requestOf(document, name);
    expect((await gateway.post(`/${name}`, example)).body).toEqual(example);
    if ([...NOT_JAVASCRIPT, ...NEEDS_FORMATS].includes(name)) return;
    const accepts = compileFromDocument(schema);
    expect([example, ...bad].filter((args) => accepts(args))).toEqual([example]);
  });
});

test('a discriminator points at the components that its branches became', () => {
  const { oneOf, discriminator } = requestOf(document, 'discriminated').schema.properties.v;
  expect(discriminator.mapping).toEqual({ cat: oneOf[0].$ref, dog: oneOf[1].$ref });
});

test('a list that holds itself is published in a form whose generated type compiles', () => {
  const { items } = document.components.schemas.L.anyOf[1];
  expect(items).toEqual({ not: { not: { $ref: '#/components/schemas/L' } } });
});

test("an example fits a pattern in Python's syntax", () => {
  expect(requestOf(document, 'pythonPattern').example.v).toMatch(/^\d{4}$/);
});

test('each violation has a pointer and a detail', async () => {
  const { body } = await gateway.post('/defsCycle', { v: { children: [{ name: 1 }] } });
  expect(body.errors).toEqual([
    { pointer: '/v/name', detail: 'is required' },
    { pointer: '/v/children/0/name', detail: 'must be string' },
  ]);
  expect((await gateway.post('/enum', { v: 'c' })).body.detail).toContain('/v must be one of ["a","b"]');
  expect((await gateway.post('/money', { v: 0.001 })).body.detail).toContain('/v must be a multiple of 0.01');
});
