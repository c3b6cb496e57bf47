// What the stores that outlive a process promise, through real gateways and commands.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { later, scratchFolder } from '../support/cleanup.js';
import { runCli } from '../support/gateway.js';
import {
  ASYNC,
  as,
  configFor,
  gist,
  jobAt,
  keysFor,
  redisClient,
  STORES,
  startSite,
  startVendor,
} from '../support/vendor.js';

const KEYED = { 'idempotency-key': 'order-1' };
const CACHED = { cache: { ttl: '1h' } };

/** Resolves to a function that gives all that the store has been sent, or holds. */
async function watchStore({ redis, stateDir }) {
  const files = () => readdirSync(stateDir, { recursive: true }).map((name) => join(stateDir, name));
  if (!redis) return () => files().reduce((all, file) => all + (statSync(file).isFile() ? readFileSync(file) : ''), '');
  const monitor = await redisClient(redis).monitor();
  later(() => monitor.disconnect());
  let commands = '';
  monitor.on('monitor', (_time, words) => {
    commands += `${words.join(' ')}\n`;
  });
  return () => commands;
}

describe.each(STORES.filter((store) => store !== 'memory'))('the store on %s', (store) => {
  test('outlives kill -9, reports the work that it cut off as unknown, and holds no credential', async () => {
    const servers = {
      v: { ...CACHED, auth: 'passthrough', timeout: '1s' },
      metered: { ...CACHED, rateLimit: '2/1d', headers: { 'x-vendor-key': 'secret-of-the-gateway' } },
    };
    const site = await startSite(store, servers, { config: keysFor({ ann: { rateLimit: '999/1h' } }), alone: true });
    const stored = await watchStore(site);
    const ann = { ...as('ann'), authorization: 'Bearer secret-vendor-token' };
    const [read, order, cutOff] = [site.vendor.topic(), site.vendor.topic(), site.vendor.topic()];
    const { gateway: first } = site;
    const { location } = (await first.post('/metered/write', order.args, { ...ann, ...ASYNC, ...KEYED })).headers;
    await jobAt(first, location, 'completed', ann);
    await first.post('/metered/read', read.args, ann);
    const gate = cutOff.hold();
    const cutOffHeaders = { ...ann, 'idempotency-key': 'order-2' };
    const cutOffJob = (await first.post('/v/write', cutOff.args, { ...cutOffHeaders, ...ASYNC })).headers.location;
    await gate.reached;
    await first.stop('SIGKILL');

    const gateway = await site.start();
    expect(gist(await gateway.post('/metered/read', read.args, ann))).toBe('hit 1');
    expect((await gateway.post('/metered/write', order.args, { ...ann, ...KEYED })).body).toEqual({ run: 1 });
    expect((await gateway.get(`${location}/result`, ann)).body).toEqual({ run: 1 });
    expect(gist(await gateway.post('/metered/other', {}, ann))).toBe('429 rate-limited not-run');

    expect((await jobAt(gateway, cutOffJob, 'failed', ann)).error).toMatchObject({ status: 502, outcome: 'unknown' });
    expect(gist(await gateway.post('/v/write', cutOff.args, cutOffHeaders))).toBe('502 upstream-error unknown');
    expect(gist(await gateway.get(`${cutOffJob}/result`, ann))).toBe('502 upstream-error unknown');
    expect((await gateway.post('/v/write', cutOff.args, { ...cutOffHeaders, ...ASYNC })).headers.location).toBe(
      cutOffJob,
    );
    expect([order.calls.length, cutOff.calls.length]).toEqual([1, 1]);
    expect(stored()).toContain('"status":"completed"');
    expect(stored()).not.toContain('secret-');
  });

  test('keeps gateways with the same names and other URLs apart', async () => {
    const servers = { v: CACHED, metered: { rateLimit: '1/1d' } };
    const rest = keysFor({ ann: { admin: true, rateLimit: '6/1d' } });
    const site = await startSite(store, servers, { config: rest, alone: true });
    const stagingVendor = await startVendor();
    const staging = await site.start({ ...site.config, ...configFor(stagingVendor, servers) });
    const ann = as('ann');
    const statuses = [];
    for (const gateway of [site.gateway, staging]) {
      const { location } = (await gateway.post('/metered/write', {}, { ...ann, ...KEYED, ...ASYNC })).headers;
      await jobAt(gateway, location, 'completed', ann);
      statuses.push((await (gateway === staging ? site.gateway : staging).get(location, ann)).status);
      for (let call = 0; call < 3; call++) statuses.push((await gateway.post('/v/read', {}, ann)).status);
    }
    expect(statuses).toEqual([404, 200, 200, 200, 404, 200, 200, 200]);
    await staging.post('/v/write', {}, ann);
    await staging.delete('/-/cache', ann);
    expect((await site.gateway.post('/v/read', {}, ann)).headers['cache-status']).toBe('mcp-rest; hit');
    expect([site.vendor.calls.length, stagingVendor.calls.length]).toEqual([2, 3]);
    expect((await site.gateway.get('/-/usage?by=', ann)).body).toMatchObject([{ calls: 5, upstreamCalls: 2 }]);
  });
});

test('a record outlives a rotated key, and is not replayed under other headers or another tenant', async () => {
  const { vendor, gateway, config } = await startSite('disk', { v: {} }, { alone: true });
  const topic = vendor.topic();
  async function repeatWith(query, headers) {
    await gateway.reconfigure({ ...config, mcpServers: { v: { url: `${vendor.url}?${query}`, headers } } });
    const { status, body } = await gateway.post('/v/write', topic.args, KEYED);
    return status === 200 ? body.run : `${status} ${body.outcome}`;
  }
  expect(await repeatWith('tenant=a&apiKey=old')).toBe(1);
  expect(await repeatWith('tenant=a&apiKey=new')).toBe(1);
  expect(await repeatWith('tenant=b&apiKey=new')).toBe('409 unknown');
  for (const name of ['projectKey', 'token_id', 'code'])
    expect(await repeatWith(`tenant=a&apiKey=new&${name}=b`)).toBe('409 unknown');
  expect(await repeatWith('tenant=a&apiKey=new', { 'x-tenant': 'b' })).toBe('409 unknown');
  expect(topic.calls).toHaveLength(1);
});

test("one caller's jobs fill the room for nobody else, and a deleted job frees it", async () => {
  const config = { ...keysFor({ ann: {}, bob: {} }), limits: { recordsSize: '64KiB' } };
  const { gateway } = await startSite('disk', { v: {} }, { config, alone: true });
  const submit = (name, args) => gateway.post('/v/write', args, { ...as(name), ...ASYNC });
  const { location } = (await submit('ann', { pad: 'x'.repeat(70_000) })).headers;
  await jobAt(gateway, location, 'completed', as('ann'));
  expect(gist(await submit('ann'))).toBe('503 overloaded not-run');
  expect((await submit('bob')).status).toBe(202);
  expect((await gateway.post('/v/write', {}, { ...as('ann'), ...KEYED })).status).toBe(200);
  expect((await gateway.delete(location, as('ann'))).body.status).toBe('completed');
  expect([(await gateway.get(location, as('ann'))).status, (await submit('ann')).status]).toEqual([404, 202]);
});

test("commands and a gateway pay the vendor once between them, and see each other's writes and purges", async () => {
  const { vendor, gateway, env } = await startSite('disk', { v: { ...CACHED, rateLimit: '5/1d' } }, { alone: true });
  const topic = vendor.topic();
  const command = (...words) => runCli([...words, '--config', gateway.file], { env });
  const read = async () => JSON.parse((await command('call', 'v', 'read', JSON.stringify(topic.args))).stdout).run;
  expect(await Promise.all([read(), read(), read()])).toEqual([1, 1, 1]);
  expect(gist(await gateway.post('/v/read', topic.args))).toBe('hit 1');
  await command('call', 'v', 'write');
  expect(gist(await gateway.post('/v/read', topic.args))).toBe('fwd=miss 2');
  expect((await command('purge', 'v', 'raed')).code).toBe(1);
  expect((await command('purge', 'v', 'read')).code).toBe(0);
  expect(gist(await gateway.post('/v/read', topic.args))).toBe('fwd=miss 3');
  expect((await runCli(['purge'], { env })).code).toBe(0);
  expect(gist(await gateway.post('/v/read', topic.args))).toBe('fwd=miss 4');
  expect((await command('call', 'v', 'other')).stderr).toContain('limited to 5 calls');
});

test('a write by a command that caches nothing still outdates the entries of one that does', async () => {
  const [vendor, env] = [await startVendor(), { MCP_REST_STATE_DIR: scratchFolder() }];
  const { args } = vendor.topic();
  const call = (...words) => runCli(['call', ...words, vendor.url], { env });
  const read = async () => JSON.parse((await call('read', JSON.stringify(args), '--cache-ttl', '1h')).stdout).run;
  expect([await read(), await read(), (await call('write')).code, await read()]).toEqual([1, 1, 0, 2]);
});
