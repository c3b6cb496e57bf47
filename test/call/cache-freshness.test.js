import { beforeAll, describe, expect, test } from 'vitest';
import { MINUTE, movableClock } from '../support/probes.js';
import { gist, refusing, STORES, startSite, toolError } from '../support/vendor.js';

const servers = {
  plain: { cache: { ttl: '10m' } },
  eager: { cache: { ttl: '10m', staleWhileRevalidate: '10m' } },
  sturdy: { cache: { ttl: '10m', staleIfError: '10m' }, auth: 'passthrough' },
  uncached: {},
};

describe.each(STORES)('freshness on %s', (store) => {
  let clock, vendor, gateway, replica;
  beforeAll(async () => {
    clock = movableClock();
    ({ vendor, gateway, replica } = await startSite(store, servers, clock.options));
  });

  /** Caches one answer through the gateway, and returns a way to ask the replica for it again. */
  async function cached(server) {
    const topic = vendor.topic();
    const path = `/${server}/read`;
    expect(gist(await gateway.post(path, topic.args))).toBe('fwd=miss 1');
    const read = async (directive) =>
      gist(await replica.post(path, topic.args, directive && { 'cache-control': directive }));
    return { topic, read, get: (headers) => replica.get(`${path}?topic=${topic.args.topic}`, headers) };
  }

  test('an entry is served until its TTL, to GET and POST alike, with its age', async () => {
    const { read, get } = await cached('plain');
    clock.advance(5 * MINUTE);
    const { headers, body } = await get();
    expect(body).toEqual({ run: 1 });
    expect(headers).toMatchObject({
      'cache-status': 'mcp-rest; hit',
      'cache-control': 'private, no-cache',
      vary: 'Accept',
    });
    expect(Math.floor(headers.age / 60)).toBe(5);
    clock.advance(5 * MINUTE);
    expect([await read(), await read()]).toEqual(['fwd=miss 2', 'hit 2']);
  });

  test('a server with no cache is called each time and says no-store', async () => {
    const { args } = vendor.topic();
    await gateway.post('/uncached/read', args);
    const { body, headers } = await gateway.post('/uncached/read', args);
    expect([body.run, headers['cache-control'], headers.etag]).toEqual([2, 'no-store', undefined]);
    expect(gist(await gateway.post('/uncached/read', args, { 'cache-control': 'only-if-cached' }))).toBe(
      '504 not-cached not-run',
    );
  });

  test('no-cache replaces the entry, and no-store leaves it alone', async () => {
    const { read } = await cached('plain');
    expect([await read('No-Cache'), await read()]).toEqual(['fwd=request 2', 'hit 2']);
    expect([await read('no-store'), await read()]).toEqual(['fwd=bypass 3', 'hit 2']);
  });

  test('max-age narrows the TTL and never widens it', async () => {
    const { read } = await cached('eager');
    clock.advance(5 * MINUTE);
    expect([await read('max-age=500'), await read('max-age=200')]).toEqual(['hit 1', 'fwd=request 2']);
    expect(await read('max-age=0')).toBe('fwd=request 3');
    clock.advance(11 * MINUTE);
    expect(await read('max-age=9999')).toMatch(/^fwd=\w+ 4$/);
  });

  test('only-if-cached never reaches the upstream', async () => {
    const { topic, read } = await cached('eager');
    expect(await read('only-if-cached')).toBe('hit 1');
    clock.advance(11 * MINUTE);
    expect(await read('only-if-cached')).toBe('hit; stale-while-revalidate 1');
    clock.advance(10 * MINUTE);
    expect(await read('only-if-cached')).toBe('504 not-cached not-run');
    expect(topic.calls).toHaveLength(1);
  });

  test('If-None-Match gives 304 for the same representation of the same answer only', async () => {
    const { read, get } = await cached('plain');
    const { etag } = (await get()).headers;
    // Without a directive of ours, fetch adds no-cache to a conditional request.
    const unless = (tags, more) => get({ 'if-none-match': tags, 'cache-control': 'max-age=600', ...more });
    expect(await unless(`"other", W/${etag}`)).toMatchObject({ status: 304, text: '', headers: { etag } });
    expect((await unless(etag, { accept: 'application/vnd.mcp.result+json' })).status).toBe(200);
    await read('no-cache');
    expect((await unless(etag)).body).toEqual({ run: 2 });
  });

  test('a stale entry is served at once while one call refreshes it', async () => {
    const { topic, read } = await cached('eager');
    const gate = topic.hold();
    clock.advance(11 * MINUTE);
    for (let reads = 0; reads < 3; reads++) expect(await read()).toBe('hit; stale-while-revalidate 1');
    await gate.reached;
    gate.open();
    await expect.poll(() => read('only-if-cached')).toBe('hit 2');
    expect(topic.calls).toHaveLength(2);
  });

  test.each([500, 503, 429])('a stale entry stands in for a %i, within staleIfError', async (status) => {
    const { topic, read } = await cached('sturdy');
    topic.next(refusing(status)).next(refusing(status)).next(refusing(status));
    clock.advance(11 * MINUTE);
    expect(await read()).toBe('fwd=stale; stale-if-error 1');
    expect(await read('no-cache')).toMatch(/^(50[23]|429) /);
    clock.advance(10 * MINUTE);
    expect(await read()).toMatch(/^(50[23]|429) /);
  });

  test.each([401, 403])('no stale entry is served over a %i, nor in an outage after it', async (status) => {
    const { topic, read } = await cached('sturdy');
    topic.next(refusing(status)).next(refusing(500));
    clock.advance(11 * MINUTE);
    expect([await read(), await read()]).toEqual([`${status} upstream-denied not-run`, '502 upstream-error unknown']);
  });

  test("a tool's error is neither hidden by a stale entry nor stored", async () => {
    const { topic, read } = await cached('sturdy');
    topic.next(toolError);
    clock.advance(11 * MINUTE);
    expect([await read(), await read()]).toEqual(['422 tool-error ran', 'fwd=stale 3']);
  });

  test('each forwarded credential has its own entry', async () => {
    const { args } = vendor.topic();
    const read = (who) => replica.post('/sturdy/read', args, { authorization: `Bearer ${who}` });
    expect([await read('ann'), await read('bob'), await read('ann')].map(gist)).toEqual([
      'fwd=miss 1',
      'fwd=miss 2',
      'hit 1',
    ]);
    expect((await read('bob')).headers.vary).toBe('Accept, Authorization');
  });
});
