// Whatever a config file or a server's schema holds, the result is a plain refusal or something usable.
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { UsageError } from '../../dist/base/errors.js';
import { loadConfig } from '../../dist/config/load.js';
import { scratchFolder } from '../support/cleanup.js';
import { writeConfig } from '../support/gateway.js';
import { damaged, forAll } from '../support/property.js';
import { echoTools, serveTools } from '../support/schemas.js';

const FORMATS = { json: (value) => JSON.stringify(value, null, 1), yaml: stringify };

const full = {
  listen: { port: 1 },
  callers: { keys: { a: { key: 'k', allow: ['a/*'] } } },
  mcpServers: {
    a: { command: 'x', args: ['y'], env: { A: 'b' }, cache: { ttl: '5m' }, tools: { t: { cache: false } } },
    b: { url: 'http://127.0.0.1/', headers: { A: 'b' }, auth: { type: 'passthrough' }, rateLimit: '1/s' },
  },
};

function loader(format) {
  const file = join(scratchFolder(), `config.${format}`);
  return (text) => loadConfig({ file: writeConfig(text, file), overrides: [], environment: {} });
}

/** JSON with the given names and leaves, in any arrangement. */
const jumble = (names, leaves) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(...leaves),
      tie('object'),
      fc.array(tie('value'), { maxLength: 2 }),
    ),
    object: fc.dictionary(fc.constantFrom(...names), tie('value'), { maxKeys: 4, noNullPrototype: true }),
  })).object;

test.each(Object.keys(FORMATS))("a child's arguments come through %s as written", (format) => {
  const load = loader(format);
  const plain = fc.oneof(fc.string(), fc.json({ maxDepth: 1 })).filter((text) => !text.includes('${'));
  forAll(fc.array(plain, { maxLength: 3 }), (args) => {
    const text = FORMATS[format]({ mcpServers: { a: { command: 'x', args } } });
    expect(load(text).servers[0].endpoint.args).toEqual(args);
  });
});

test.each(Object.keys(FORMATS))('a damaged %s config loads, or is refused with its place', (format) => {
  const load = loader(format);
  const settings = jumble(
    'type args env auth oauth client_header_forwarding enabled whitelist cache tools ttl toString __proto__'.split(' '),
    [null, true, 1, '', 'oauth', '5m', '${', 'lines'],
  );
  const texts = fc.oneof(
    damaged(fc.constant(FORMATS[format](full)), [...'{}[]":,\n\t#&*!|-? ', '${A}', 'null', '/*']),
    settings.map((more) => FORMATS[format]({ mcpServers: { a: { command: 'x', ...more } } })),
  );
  forAll(texts, (text) => {
    try {
      expect(Object.isFrozen(load(text))).toBe(true);
    } catch (error) {
      expect(error).toBeInstanceOf(UsageError);
      expect(error.message).toMatch(/config\.\w+:\d+: /);
    }
  });
});

test('tools with jumbled schemas are all documented and callable', async () => {
  const keywords = `type properties items prefixItems required enum const anyOf oneOf allOf not if $defs definitions
    pattern format minimum exclusiveMinimum minLength minItems minProperties multipleOf dependencies nullable
    discriminator mapping patternProperties propertyNames contains toString v`.split(/\s+/);
  const leaves = [null, true, false, 0, 2, 'object', 'array', 'string', 'v', '(', { $ref: '#' }, { $ref: '#/$defs/v' }];
  const schemas = fc
    .sample(jumble(keywords, leaves), { seed: 1, numRuns: 400 })
    .map((v, index) => [`t${index}`, index % 2 ? v : { properties: { v }, required: ['v'] }]);
  const gateway = await serveTools(echoTools(Object.fromEntries(schemas)));
  const { body } = await gateway.get('/openapi.json');
  expect(Object.keys(body.paths)).toHaveLength(schemas.length);
  for (const [name, schema] of schemas) {
    expect([200, 400], JSON.stringify(schema)).toContain((await gateway.get(`/${name}?v=1`)).status);
  }
});
