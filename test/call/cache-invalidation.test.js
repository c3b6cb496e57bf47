import { beforeAll, describe, expect, test } from 'vitest';
import { configFor, gist, refusing, STORES, startSite, toolError } from '../support/vendor.js';

const cache = { ttl: '1h', tools: ['read', 'other'] };
const servers = {
  a: { cache },
  b: { cache },
  keeping: { cache, invalidateOnWrite: false },
  chosen: { cache: { ...cache, tools: ['write'] } },
  hasty: { cache, tools: { write: { timeout: '700ms' } } },
};

describe.each(STORES)('dropping entries on %s', (store) => {
  let vendor, gateway, replica;
  beforeAll(async () => {
    ({ vendor, gateway, replica } = await startSite(store, servers));
  });

  /** The paths whose entries outlive `action`. */
  async function survivors(action, paths = ['/a/read', '/a/other', '/b/read']) {
    const { args } = vendor.topic();
    for (const path of paths) await replica.post(path, args);
    await action();
    const answers = await Promise.all(paths.map((path) => replica.post(path, args)));
    return paths.filter((_, index) => gist(answers[index]).startsWith('hit'));
  }

  test.each([
    ['/a/read', 204, ['/a/other', '/b/read']],
    ['/a', 204, ['/b/read']],
    ['', 204, []],
    ['/a/raed', 404, ['/a/read', '/a/other', '/b/read']],
  ])('DELETE /-/cache%s answers %i and leaves %j', async (scope, status, left) => {
    const purge = async () => expect((await gateway.delete(`/-/cache${scope}`)).status).toBe(status);
    expect(await survivors(purge)).toEqual(left);
  });

  test.each([
    ['succeeds', undefined],
    ['reports an error', toolError],
  ])("a write that %s drops its own server's entries", async (_, step) => {
    expect(await survivors(() => gateway.post('/a/write', vendor.topic().next(step).args))).toEqual(['/b/read']);
  });

  test('a write of unknown outcome drops the entries, and nothing is stored for one timeout', async () => {
    const { args } = vendor.topic();
    const read = async () => gist(await replica.post('/hasty/read', args));
    await read();
    const written = vendor.topic().next(({ response }) => void response.destroy());
    expect(gist(await gateway.post('/hasty/write', written.args))).toBe('502 upstream-error unknown');
    expect([await read(), await read()]).toEqual(['fwd=miss 2', 'fwd=miss 3']);
    await expect.poll(read, { interval: 200 }).toMatch(/^hit/);
  });

  test('a write that is refused at the door, or has invalidateOnWrite off, drops nothing', async () => {
    expect(await survivors(() => gateway.post('/a/write', '[]'), ['/a/read'])).toEqual(['/a/read']);
    expect(await survivors(() => gateway.post('/keeping/write'), ['/keeping/read'])).toEqual(['/keeping/read']);
  });

  test('names choose what is cached, and a cached tool is still not read-only', async () => {
    const paths = ['/chosen/read', '/chosen/write'];
    expect(await survivors(() => gateway.post('/chosen/write'), paths)).toEqual(['/chosen/write']);
    expect((await gateway.get('/chosen/write')).status).toBe(405);
  });

  test.each([
    ['write', () => gateway.post('/a/write')],
    ['purge', () => gateway.delete('/-/cache/a')],
  ])('a read that overlapped a %s is neither joined nor stored', async (_, drop) => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const early = replica.post('/a/read', topic.args);
    await gate.reached;
    await drop();
    expect(gist(await replica.post('/a/read', topic.args))).toBe('fwd=miss 2');
    gate.open();
    expect(await early).toMatchObject({ body: { run: 1 }, headers: { 'cache-control': 'no-store' } });
    expect(gist(await replica.post('/a/read', topic.args))).toBe('hit 2');
  });

  test('what is read while a write runs is not stored', async () => {
    const [written, { args }] = [vendor.topic(), vendor.topic()];
    const gate = written.hold();
    await replica.post('/a/read', args);
    const write = gateway.post('/a/write', written.args);
    await gate.reached;
    for (const run of [2, 3]) expect((await replica.post('/a/read', args)).body).toEqual({ run });
    gate.open();
    await write;
    for (const said of ['fwd=miss 4', 'hit 4']) expect(gist(await replica.post('/a/read', args))).toBe(said);
  });

  test('a slow read does not replace the answer of a later no-cache read', async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const slow = gateway.post('/a/read', topic.args);
    await gate.reached;
    await replica.post('/a/other', topic.args);
    await replica.post('/a/read', topic.args, { 'cache-control': 'no-cache' });
    gate.open();
    await slow;
    expect(gist(await gateway.post('/a/read', topic.args))).toBe('hit 3');
  });
});

describe.each(STORES)('changes on %s', (store) => {
  test('a changed credential, schema or config serves no old entry', async () => {
    const server = (token) => ({ a: { cache: { ...cache, staleIfError: '1h' }, headers: { 'x-token': token } } });
    const { vendor, gateway, redis, start } = await startSite(store, server('one'));
    const topic = vendor.topic();
    const read = async (from = gateway) => gist(await from.post('/a/read', topic.args));
    const configWith = (token) => configFor(vendor, server(token), { redis: redis?.url });
    await read();
    await gateway.reconfigure(configWith('two'));
    topic.next(refusing(500));
    expect([await read(), await read()]).toEqual(['502 upstream-error unknown', 'fwd=miss 3']);
    await gateway.reconfigure(configWith('one'));
    expect(await read()).toBe('fwd=miss 4');
    if (!redis) return;
    await gateway.stop();
    expect(await read(await start())).toBe('hit 4');
    expect(await read(await start(configWith('three')))).toBe('fwd=miss 5');
    vendor.tools.read.inputSchema = { type: 'object', required: ['topic'] };
    expect(await read(await start())).toBe('fwd=miss 6');
  });
});
