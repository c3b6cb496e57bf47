import { expect, test } from 'vitest';
import { libraryConfig } from '../../dist/config/load.js';
import { loadFile } from './load.js';

const tools = { search: { fixed: { owner: 'acme' } }, wipe: { readOnly: false } };
const mcpServers = { crm: { url: 'https://crm.example.com/mcp', tools }, old: { command: 'x', disabled: true } };
const tool = 'crm/get';
const routesOf = (routes) => libraryConfig({ routes, mcpServers }).routes;

test('a route is resolved, and gets a name and the data by default', () => {
  expect(routesOf({ 'get /customers/{id}': { tool, arguments: { id: 'customer_id' }, fixed: { n: 1 } } })).toEqual([
    {
      method: 'GET',
      path: '/customers/{id}',
      parameters: ['id'],
      name: 'getCustomersById',
      server: 'crm',
      tool: 'get',
      arguments: { id: 'customer_id' },
      fixed: { n: '1' },
      result: 'data',
    },
  ]);
});

test('a more exact path, and another method, may stand beside a route', () => {
  const keys = ['GET /a/{id}', 'GET /a/search', 'DELETE /a/{id}', 'GET /a/{id}/b', 'GET /a'];
  expect(routesOf(Object.fromEntries(keys.map((key) => [key, { tool }])))).toHaveLength(5);
});

test.each([
  [{ '/a': { tool } }, 'must be a method and a path'],
  [{ 'FETCH /a': { tool } }, 'Use one of GET, POST'],
  [{ 'GET /a/': { tool } }, 'empty segment'],
  [{ 'GET /a/:id': { tool } }, 'Write a parameter as {id}'],
  [{ 'GET /a?b=1': { tool } }, 'has the segment "a?b=1"'],
  [{ 'GET /a/..': { tool } }, 'has the segment ".."'],
  [{ 'GET /a/{id}/{id}': { tool } }, '{id} twice'],
  [{ 'GET /{id}': { tool } }, 'starts with a parameter'],
  [{ 'GET /docs': { tool } }, "the gateway's own /docs"],
  [{ 'GET /-/a': { tool } }, "the gateway's own /-"],
  [{ 'GET /crm/a': { tool } }, 'clashes with the server "crm"'],
  [{ 'GET /a/{id}': { tool }, 'GET /a/{key}': { tool } }, 'one request would match both'],
  [{ 'GET /a/{x}/c': { tool }, 'GET /a/b/{y}': { tool } }, 'one request would match both'],
  [{ 'GET /a/{id}': { tool }, 'PUT /a/{key}': { tool } }, 'the same names for the parameters'],
  [{ 'GET /a': { tool, name: 'n' }, 'GET /b': { tool, name: 'n' } }, 'both are named "n"'],
  [{ 'GET /a': { tool: 'get' } }, 'must be server/tool'],
  [{ 'GET /a': { tool: 'cmr/get' } }, 'Did you mean "crm"'],
  [{ 'GET /a': { tool: 'old/get' } }, 'missing or disabled'],
  [{ 'GET /a': { tool: 'crm/wipe' } }, 'is not read-only'],
  [{ 'GET /a/{id}': { tool, fixed: { id: 1 } } }, 'that argument is fixed'],
  [{ 'GET /a': { tool: 'crm/search', arguments: { who: 'owner' } } }, 'that argument is fixed'],
  [{ 'GET /a': { tool: 'crm/search', fixed: { owner: 'other' } } }, 'is fixed to another value'],
  [{ 'GET /a/{id}': { tool, arguments: { key: 'id' } } }, 'from two names'],
])('%j is refused', (routes, message) => expect(() => routesOf(routes)).toThrow(message));

test('an error in a route has its line', () => {
  const yaml = 'mcpServers:\n  crm: { command: x }\nroutes:\n  GET /a/{id}:\n    tool: crm/get\n    fixd: {}\n';
  expect(() => loadFile('a.yaml', yaml)).toThrow(/:6: routes.GET \/a\/\{id\}.fixd .*"fixed"/);
});
