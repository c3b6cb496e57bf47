import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { inProject } from '../support/gateway.js';
import { redisServer, startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-cluster.js';
import { ASYNC, as, gist, jobAt, keysFor, redisClient, startSite } from '../support/vendor.js';

const servers = { v: { cache: { ttl: '1h' }, auth: 'passthrough' }, metered: { rateLimit: '1/1h' } };

describe.skipIf(!redisServer)('replicas', () => {
  test('share entries, purges, budgets, keys and jobs on a three-node cluster', async () => {
    const cluster = await startCluster();
    const { vendor, gateway, replica } = await startSite('redis', servers, { redis: cluster });
    const topics = Array.from({ length: 40 }, () => vendor.topic());
    const readAll = async (from) =>
      new Set(await Promise.all(topics.map(({ args }) => from.post('/v/read', args).then(gist))));
    expect([...(await readAll(gateway)), ...(await readAll(replica))]).toEqual(['fwd=miss 1', 'hit 1']);
    for (const { client } of cluster.nodes) expect(await client.dbsize()).toBeGreaterThan(0);
    await replica.delete('/-/cache');
    expect([...(await readAll(gateway))]).toEqual(['fwd=miss 2']);

    const { args } = vendor.topic();
    const keyed = { 'idempotency-key': 'k' };
    const { location } = (await gateway.post('/metered/write', args, { ...ASYNC, ...keyed })).headers;
    await jobAt(replica, location, 'completed');
    expect((await replica.post('/metered/write', args, keyed)).body).toEqual({ run: 1 });
    expect((await replica.post('/metered/write', args)).status).toBe(429);
  });

  test('drop the cache while a replica of release 0.1 runs, whose writes they do not see', async () => {
    const redis = await startRedis();
    const client = redisClient(redis);
    await client.zadd('mcp-rest:replicas', Date.now() + 60_000, 'old');
    const { gateway } = await startSite('redis', servers, { redis, alone: true });
    await expect.poll(() => client.hget('mcp-rest:drops', '[]')).not.toBeNull();
    expect(gateway.stderr).toContain('release 0.1 uses this Redis');
  });

  test('read the records of format 1, keep release 0.1 from running a key again, and refuse a later format', async () => {
    const { gateway, vendor, redis } = await startSite('redis', servers, { config: keysFor({ ann: {} }), alone: true });
    const stored = JSON.parse(readFileSync(inProject('test/fixtures/redis-records-v1.json'), 'utf8'));
    const client = redisClient(redis);
    for (const [key, record] of Object.entries(stored)) await client.set(key, JSON.stringify(record));
    const ann = { ...as('ann'), authorization: 'Bearer vendor-token' };
    const send = (key, args, more) => gateway.post('/v/write', args, { ...ann, 'idempotency-key': key, ...more });

    expect((await send('done', '{"id":9007199254740993}')).text).toBe('{"id":9007199254740993}');
    expect((await send('refused', { id: 2 })).body).toMatchObject({
      code: 'tool-error',
      content: [{ text: 'No such row.' }],
    });
    expect(gist(await send('cut-off', { id: 3 }))).toBe('502 upstream-error unknown');
    const job = await send('job', { id: 4 }, ASYNC);
    expect(job.body).toMatchObject({ status: 'completed', server: 'v', tool: 'write' });
    expect((await gateway.get(`${job.headers.location}/result`, ann)).body).toEqual({ id: 4 });

    for (const [key, record] of Object.entries(stored))
      await client.set(key, JSON.stringify({ ...record, version: 3 }));
    for (const answer of [await send('refused', { id: 2 }), await gateway.get(job.headers.location, ann)]) {
      expect(answer.body).toMatchObject({ code: 'internal', detail: expect.stringContaining('Upgrade the gateway') });
    }
    expect(vendor.calls).toEqual([]);

    // Release 0.1 looks under these keys, and refuses a request whose record has a later format.
    const { id } = (await send('new', { id: 5 }, ASYNC)).body;
    await jobAt(gateway, `/-/jobs/${id}`, 'completed', ann);
    const name = createHash('sha256').update('["key:ann","new"]').digest('base64url');
    const seenByOldReplicas = await client.mget(`mcp-rest:idempotency:${name}`, `mcp-rest:job:${id}`);
    expect(seenByOldReplicas).toEqual(['{"version":2}', '{"version":2}']);
    expect([(await send('new', { id: 5 })).body, vendor.calls.length]).toEqual([{ id: 5 }, 1]);
  });
});
