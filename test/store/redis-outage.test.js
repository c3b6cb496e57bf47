import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { LEASE_MS } from '../../dist/store/lease.js';
import { until } from '../support/gateway.js';
import { redisServer, startRedis } from '../support/redis.js';
import { ASYNC, gist, jobAt, redisClient, startSite } from '../support/vendor.js';

const servers = {
  v: { cache: { ttl: '1h' } },
  paced: { rateLimit: '2/1m' },
  metered: { rateLimit: '4/1d' },
  plain: {},
};
const KEYED = { 'idempotency-key': 'order-1' };

const cachesAgain = (gateway) => until(async () => gist(await gateway.post('/v/read')).startsWith('hit'));

const outages = {
  'down, and comes back from a snapshot': {
    async begin(redis) {
      await redisClient(redis).save();
      await redis.stop();
    },
    end: (redis) => redis.start(),
  },
  frozen: { begin: (redis) => redis.child.kill('SIGSTOP'), end: (redis) => redis.child.kill('SIGCONT') },
};

describe.skipIf(!redisServer)('trouble with Redis', () => {
  test.each(Object.keys(outages))('while it is %s, plain calls go on and nothing purged returns', async (kind) => {
    const { vendor, gateway, replica, redis } = await startSite('redis', servers);
    const [read, order] = [vendor.topic(), vendor.topic()];
    await replica.post('/v/read', read.args);
    await gateway.post('/paced/read');
    await outages[kind].begin(redis);

    // The key's record cannot be read, so the gateway cannot know that an earlier request has not run the tool.
    expect(gist(await gateway.post('/plain/write', order.args, KEYED))).toBe('503 overloaded unknown');
    expect(gist(await gateway.post('/plain/write', order.args, ASYNC))).toBe('503 overloaded not-run');
    expect(gist(await replica.post('/v/read', read.args))).toBe('fwd=bypass 2');
    expect([(await gateway.post('/paced/read')).status, (await gateway.post('/paced/read')).status]).toEqual([
      200, 429,
    ]);
    expect((await gateway.delete('/-/cache/v/read')).status).toBe(202);

    await outages[kind].end(redis);
    await Promise.all([gateway, replica].map(cachesAgain));
    expect(gist(await replica.post('/v/read', read.args))).toBe('fwd=miss 3');
    expect((await replica.post('/plain/write', order.args, KEYED)).body).toEqual({ run: 1 });
  });

  test('an outage drops the entries that a write could have outdated, and no others', async () => {
    const readOnly = { ...servers.v, disabledTools: ['write'] };
    const { vendor, gateway, replica, redis } = await startSite('redis', { ...servers, readOnly });
    const reads = { v: vendor.topic().args, readOnly: vendor.topic().args };
    const readBoth = () =>
      Promise.all(Object.entries(reads).map(([server, args]) => gateway.post(`/${server}/read`, args).then(gist)));
    await readBoth();
    const outage = outages['down, and comes back from a snapshot'];
    await outage.begin(redis);
    await replica.post('/v/write');
    await replica.stop('SIGKILL');
    await outage.end(redis);
    await cachesAgain(gateway);
    expect(await readBoth()).toEqual(['fwd=miss 2', 'hit 1']);
  });

  test('a quota is not overspent during an outage, or by a Redis that comes back empty', async () => {
    const { vendor, gateway, replica, redis } = await startSite('redis', servers);
    const topic = vendor.topic();
    const spend = async (from) => (await from.post('/metered/read', topic.args)).status;
    expect([await spend(gateway), await spend(replica), await spend(replica)]).toEqual([200, 200, 200]);
    await redis.stop();
    expect([await spend(gateway), await spend(replica)]).toEqual([503, 503]);
    await redis.start();
    await cachesAgain(gateway);
    expect([await spend(gateway), await spend(gateway), await spend(replica)]).toEqual([200, 429, 429]);
    expect(topic.calls).toHaveLength(4);
  });

  test('a gateway that stops with a purge unsent says so', async () => {
    const { gateway, replica, redis } = await startSite('redis', servers);
    await redis.stop();
    await gateway.delete('/-/cache');
    const stopped = await Promise.all([gateway.stop(), replica.stop()]);
    expect(stopped.map(({ stderr }) => stderr.includes('Purge the cache'))).toEqual([true, false]);
  });

  test('a full Redis still serves what it holds', async () => {
    const { vendor, gateway, redis } = await startSite('redis', servers, { alone: true });
    const { args } = vendor.topic();
    await gateway.post('/v/read', args);
    await redisClient(redis).config('SET', 'maxmemory', '100kb');
    // This call's usage and entry are writes, which Redis refuses.
    await gateway.post('/v/other', args);
    await gateway.get('/-/usage');
    expect(gist(await gateway.post('/v/read', args))).toBe('hit 1');
  });

  test('a gateway starts without it, and takes it up when it appears', async () => {
    const redis = await startRedis();
    await redis.stop();
    const { vendor, gateway } = await startSite('redis', servers, { redis, alone: true });
    expect(gist(await gateway.post('/v/read', vendor.topic().args))).toBe('fwd=bypass 1');
    await redis.start();
    expect(await cachesAgain(gateway)).toBe(true);
  });

  test('work that outlasts a long outage is not taken for dead, and records its end', async () => {
    const { vendor, gateway, replica, redis } = await startSite('redis', servers);
    const topic = vendor.topic();
    const gate = topic.hold();
    const { location } = (await gateway.post('/plain/write', topic.args, { ...ASYNC, ...KEYED })).headers;
    await gate.reached;
    outages.frozen.begin(redis);
    await replica.get(location);
    await sleep(LEASE_MS);
    outages.frozen.end(redis);
    const { body } = await until(async () => {
      const answer = await replica.get(location);
      return answer.status === 200 && answer;
    });
    expect(body.status).toBe('working');
    const repeat = replica.post('/plain/write', topic.args, KEYED);
    gate.open();
    await jobAt(replica, location, 'completed');
    expect((await repeat).body).toEqual({ run: 1 });
  });

  test('a call during which it restarts empty is still run once', async () => {
    const { vendor, gateway, replica, redis } = await startSite('redis', servers);
    const topic = vendor.topic();
    const gate = topic.hold();
    const first = gateway.post('/plain/write', topic.args, KEYED);
    await gate.reached;
    await redisClient(redis).flushall();
    gate.open();
    await first;
    expect((await replica.post('/plain/write', topic.args, KEYED)).body).toEqual({ run: 1 });
  });

  test('a Redis that evicts keys with a TTL keeps records and quotas, and one that evicts any key is refused', async () => {
    const redis = await startRedis(['--maxmemory', '6mb', '--maxmemory-policy', 'volatile-lru']);
    const { vendor, gateway } = await startSite('redis', servers, { redis, alone: true });
    const client = redisClient(redis);
    const { args } = vendor.topic();
    await gateway.post('/metered/write', args, KEYED);
    for (let call = 0; call < 3; call++) await gateway.post('/metered/read');
    for (let row = 0; row < 400; row++) await client.set(`another-program:${row}`, 'x'.repeat(50_000), 'EX', 999_999);
    expect(await client.info('stats')).not.toMatch(/^evicted_keys:0\b/m);
    expect((await gateway.post('/metered/write', args, KEYED)).body).toEqual({ run: 1 });
    expect((await gateway.post('/metered/read')).status).toBe(429);

    await client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    const refused = await gateway.post('/plain/write', args, { 'idempotency-key': 'order-2' });
    expect([gist(refused), refused.body.detail]).toEqual([
      '503 overloaded not-run',
      expect.stringContaining('noeviction'),
    ]);
  });
});
