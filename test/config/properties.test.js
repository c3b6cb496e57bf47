import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify as toYaml } from 'yaml';
import { libraryConfig } from '../../dist/config/load.js';
import { scratchFolder } from '../support/cleanup.js';
import { fileNamed } from './load.js';

const SEEDED = { seed: 20_270_104, numRuns: 150 };
const url = 'https://crm.example.com/mcp';

test('any fixed value is read the same from JSON, from YAML and from an object', () => {
  const folder = scratchFolder();
  const value = fc.jsonValue({ maxDepth: 3 }).filter((one) => !/\$|__proto__|"<<"/.test(JSON.stringify(one)));
  const property = fc.property(value, (generated) => {
    const one = JSON.parse(JSON.stringify(generated));
    const config = { mcpServers: { a: { url, tools: { t: { fixed: { one } } } } } };
    for (const source of [config, fileNamed('a.json', config, folder), fileNamed('a.yaml', toYaml(config), folder)]) {
      expect(JSON.parse(libraryConfig(source, {}).servers[0].tools.t.fixed.one)).toEqual(one);
    }
  });
  fc.assert(property, SEEDED);
});

test('of the routes that are accepted together, one is the most exact for any request that several match', () => {
  const segments = fc.array(fc.constantFrom('x', 'y', '*'), { minLength: 2, maxLength: 3 });
  const property = fc.property(fc.array(segments, { minLength: 2, maxLength: 3 }), (paths) => {
    const keyOf = (path) => `GET /v/${path.map((one, index) => (one === '*' ? `{p${index}}` : one)).join('/')}`;
    const routes = Object.fromEntries(paths.map((path) => [keyOf(path), { tool: 'a/t' }]));
    try {
      libraryConfig({ routes, mcpServers: { a: { url } } }, {});
    } catch (error) {
      expect(error.message).toContain('one request would match both');
      return;
    }
    const covers = (wide, narrow) =>
      wide.length === narrow.length && wide.every((one, at) => one === '*' || one === narrow[at]);
    const requests = ['x', 'y'].flatMap((a) =>
      ['x', 'y'].flatMap((b) => [
        [a, b],
        [a, b, 'x'],
        [a, b, 'y'],
      ]),
    );
    for (const request of requests) {
      const matching = paths.filter((path) => covers(path, request));
      const best = matching.filter((path) => matching.every((other) => covers(other, path)));
      expect(best.length > 0).toBe(matching.length > 0);
    }
  });
  fc.assert(property, SEEDED);
});
