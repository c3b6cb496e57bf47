import { once } from 'node:events';
import { get, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { later } from '../support/cleanup.js';
import { startGateway, until } from '../support/gateway.js';
import { READ_ONLY, textResult } from '../support/http-upstream.js';
import { ASYNC, batchLines, configFor, jobAt, startVendor } from '../support/vendor.js';

const MIB = 2 ** 20;
/** This leaves 64 MiB for bytes in flight, which is room for one request of 4 MiB. */
const limits = { memory: '512MiB', cacheSize: '256MiB', unsentSize: '6MiB', uploadTimeout: '400ms', timeout: '3s' };
const TEXT = Array.from({ length: MIB }, (_, n) => (n + 1e7).toString()).join('');
const BODY = Buffer.from(JSON.stringify(TEXT));
const pad = 'x'.repeat(4 * MIB);

let vendor, gateway, config;
beforeAll(async () => {
  vendor = await startVendor();
  const result = JSON.stringify(textResult(TEXT));
  vendor.tools.get_big = { ...READ_ONLY, run: () => result };
  const timeout = '60s';
  config = configFor(vendor, { v: { timeout }, cached: { timeout, cache: { ttl: '1h' } } }, { limits });
  gateway = await startGateway({ config });
});

const memory = async (of = gateway) => (await of.get('/-/status')).body.memory;
const unread = async (url) => (await once(get(url, { agent: false }), 'response'))[0];
const isWhole = async (response) => (await buffer(response)).equals(BODY);
const times = (count, make) => Promise.all(Array.from({ length: count }, make));

function upload(path, headers) {
  const open = request(gateway.url + path, { method: 'POST', agent: false, headers }).on('error', () => {});
  later(() => open.destroy());
  return open;
}

afterEach(() => expect.poll(memory).toMatchObject({ inFlight: 0, waiting: 0, spooled: 0 }));

describe('large results', () => {
  test('that nobody reads yet wait on disk, keep no one else waiting, and arrive whole', async () => {
    const responses = await times(6, () => unread(`${gateway.url}/v/get_big`));
    const { inFlight, capacity, spooled } = await memory();
    expect(inFlight).toBeLessThan(capacity);
    expect(spooled).toBeGreaterThanOrEqual(5 * BODY.length);
    expect((await gateway.get('/v/read?a=1')).body).toEqual({ a: '1' });
    expect(await Promise.all(responses.map(isWhole))).toEqual(Array(6).fill(true));
  });

  test('that come from one cache entry are held once', async () => {
    await gateway.get('/cached/get_big');
    const responses = await times(6, () => unread(`${gateway.url}/cached/get_big`));
    const { inFlight, spooled } = await memory();
    expect(inFlight + spooled).toBeLessThan(2 * BODY.length);
    expect(await Promise.all(responses.map(isWhole))).toEqual(Array(6).fill(true));
  });

  test('stay in memory when there is no temporary folder, and new calls then wait before they run', async () => {
    const own = await startGateway({
      config: { ...config, limits: { memory: '192MiB' } },
      env: { TMPDIR: '/no/such/folder' },
    });
    const responses = [await unread(`${own.url}/v/get_big`), await unread(`${own.url}/v/get_big`)];
    const topic = vendor.topic();
    const waiting = own.post('/v/write', topic.args);
    await until(async () => (await memory(own)).waiting === 1);
    expect(topic.calls).toEqual([]);
    expect(await Promise.all(responses.map(isWhole))).toEqual([true, true]);
    expect((await waiting).body).toEqual({ run: 1 });
  });

  test('of a batch that nobody reads do not pile up in memory', async () => {
    const open = upload('/-/batch').end('{"server":"v","tool":"get_big"}\n'.repeat(4));
    const [response] = await once(open, 'response');
    await until(async () => (await memory()).spooled >= 2 * BODY.length);
    const { rows } = batchLines((await buffer(response)).toString());
    expect(rows.map(({ body }) => body === TEXT)).toEqual(Array(4).fill(true));
  });
});

describe('large requests', () => {
  test('wait for the memory that a job holds, while small ones go on', async () => {
    const [first, second] = [vendor.topic(), vendor.topic()];
    const gate = first.hold();
    const { location } = (await gateway.post('/v/write', { ...first.args, pad }, ASYNC)).headers;
    const row = JSON.stringify({ server: 'v', tool: 'write', arguments: { ...second.args, pad } });
    const waiting = [gateway.post('/v/write', { ...second.args, pad }), gateway.post('/-/batch', row)];
    await until(async () => (await memory()).waiting === 2);
    expect((await gateway.post('/v/write', { pad: 'x'.repeat(50_000) })).status).toBe(200);
    expect(second.calls).toEqual([]);
    gate.open();
    await jobAt(gateway, location, 'completed');
    await Promise.all(waiting);
    expect(second.calls.map(({ params }) => params.arguments.pad === pad)).toEqual([true, true]);
  });

  test('are refused before they run if no room is made within the timeout', async () => {
    const [first, second] = [vendor.topic(), vendor.topic()];
    const gate = first.hold();
    const running = gateway.post('/v/write', { ...first.args, pad });
    await gate.reached;
    const { body } = await gateway.post('/v/write', { ...second.args, pad });
    expect(body).toMatchObject({ status: 503, code: 'overloaded', outcome: 'not-run', retryAfter: 1 });
    gate.open();
    expect([(await running).status, second.calls]).toEqual([200, []]);
  });

  test('that are chunked are refused once they pass the limit', async () => {
    const open = upload('/v/write');
    for (let sent = 0; sent < 5; sent++) open.write(pad);
    expect((await once(open, 'response'))[0].statusCode).toBe(413);
  });
});

describe('an upload', () => {
  test('that stalls is closed, whatever its size and route', async () => {
    const stalled = [
      ['/v/write', { 'content-length': 100 }, '{'],
      ['/v/write', { 'content-length': 15 * MIB }, pad],
      ['/v/write', {}, '{'],
      ['/-/batch', { 'content-length': 100 }, '{}\n'],
      ['/-/batch', { 'content-length': MIB }, '{}\n'],
      ['/-/batch', {}, '{"server":'],
    ].map(async ([path, headers, part]) => {
      const open = upload(path, headers).on('response', (response) => response.on('error', () => {}).resume());
      open.write(part);
      await new Promise((resolve) => open.on('close', resolve));
    });
    await Promise.all(stalled);
    await expect.poll(() => gateway.logs().filter(({ status }) => status === 499).length).toBeGreaterThanOrEqual(3);
  });

  test('that is slow but goes on is not, nor is a chunked batch that pauses between rows', async () => {
    const body = '{"a":"12345"}';
    const [call, batch] = [upload('/v/write', { 'content-length': body.length }), upload('/-/batch')];
    const texts = [call, batch].map(async (open) => (await buffer((await once(open, 'response'))[0])).toString());
    batch.write('{"server":"v","tool":"read"}\n');
    for (const character of body) await sleep(70, call.write(character));
    batch.end('{"server":"v","tool":"read"}\n');
    expect(await texts[0]).toBe(body);
    expect(batchLines(await texts[1]).summary).toMatchObject({ succeeded: 2, complete: true });
  });
});
