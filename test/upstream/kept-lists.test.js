// A hit needs no session, and so no vendor: not after a restart, and not for a credential whose session has gone.
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { bearer, refuse, tokenOf } from '../support/credentials.js';
import { runCli, startGateway, writeConfig } from '../support/gateway.js';
import { problem, puppet } from '../support/links.js';
import { configFor, gist, startVendor } from '../support/vendor.js';

const cache = { ttl: '1h' };

test('hits and documents are served with no session, also after a start while the vendor hangs', async () => {
  const vendor = await startVendor({ sessions: true });
  const config = configFor(
    vendor,
    { own: { cache }, each: { cache, auth: 'passthrough' } },
    { limits: { sessions: 2 } },
  );
  const env = { MCP_REST_STATE_DIR: scratchFolder() };
  const tokens = Array.from({ length: 12 }, (_, index) => `token-${index}`);
  const { args } = vendor.topic();
  async function readAll(gateway) {
    const said = [gist(await gateway.post('/own/read', args))];
    for (const token of tokens) said.push(gist(await gateway.post('/each/read', args, bearer(token))));
    return said;
  }
  const askedWithToken = () => vendor.requests.filter((call) => call.method && tokenOf(call)).length;

  const first = await startGateway({ config, env });
  const hits = (await readAll(first)).map((said) => said.replace('fwd=miss', 'hit'));
  const asked = askedWithToken();
  expect(await readAll(first)).toEqual(hits);
  await first.stop();

  vendor.intercept = () => true;
  const second = await startGateway({ config, env });
  expect(await readAll(second)).toEqual(hits);
  expect(askedWithToken()).toBe(asked);
  expect(Object.keys((await second.get('/openapi.json')).body.paths)).toContain('/own/read');
  expect((await second.get('/each/openapi.json', bearer(tokens[0]))).status).toBe(200);
  // A command that checks for drift must not take the kept list for the server's.
  await vendor.close();
  expect((await runCli(['openapi', 'own', '--config', second.file], { env })).code).not.toBe(0);
});

test("a 401 drops that credential's entries and no others, and a reload or a new description drops none", async () => {
  const vendor = await startVendor();
  const servers = { own: { cache }, each: { cache, auth: 'passthrough' } };
  const env = { MCP_REST_STATE_DIR: scratchFolder(), TOKEN: 'a-token-of-another-server' };
  const gateway = await startGateway({ config: configFor(vendor, servers), env });
  const { args } = vendor.topic();
  const read = async (server, token, from = gateway) => gist(await from.post(`/${server}/read`, args, bearer(token)));
  for (const [server, token] of [
    ['each', 'ann'],
    ['each', 'bob'],
    ['own', 'any'],
    ['each', 'cy'],
  ])
    await read(server, token);

  vendor.intercept = (call) => ['ann', 'cy'].includes(tokenOf(call)) && (refuse(call) ?? true);
  expect((await gateway.post('/each/-/sessions', {}, bearer('cy'))).status).toBe(401);
  expect(await read('each', 'cy')).toBe('401 upstream-denied not-run');
  expect(await gateway.post('/each/read', {}, bearer('ann'))).toMatchObject(problem(401, 'upstream-denied'));
  expect([await read('each', 'ann'), await read('each', 'bob')]).toEqual(['401 upstream-denied not-run', 'hit 2']);

  const edited = configFor(vendor, {
    ...servers,
    own: { cache, timeout: '9s' },
    added: { headers: { 'x-token': `\${TOKEN}` } },
  });
  await gateway.reconfigure(edited);
  expect([await read('own', 'any'), await read('each', 'bob')]).toEqual(['hit 3', 'hit 2']);

  vendor.tools.read.description = 'Reads better.';
  vendor.tools.read.inputSchema = { type: 'object', description: 'Anything.' };
  const restarted = await startGateway({ config: edited, env });
  expect((await restarted.get('/own/openapi.json')).text).toContain('Reads better.');
  expect(await read('own', 'any', restarted)).toBe('hit 3');
});

test('a command that the cache serves starts no child, and one with no TTL still drops entries by its write', async () => {
  const child = puppet();
  const env = { MCP_REST_STATE_DIR: scratchFolder() };
  const call = async (tool, settings) => {
    const config = writeConfig({ mcpServers: { child: { ...child, ...settings } } });
    return (await runCli(['call', 'child', tool, '{}', '--config', config], { env })).stdout;
  };
  const first = await call('read', { cache });
  expect(await call('read', { cache })).toBe(first);
  expect(child.seen('initialize')).toHaveLength(1);
  await call('write');
  expect(await call('read', { cache })).not.toBe(first);
});
