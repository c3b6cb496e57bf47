import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { redisServer } from '../support/redis.js';
import { ASYNC, gist, jobAt, refusing, STORES, startSite } from '../support/vendor.js';

const servers = { v: { cache: { ttl: '1h' } }, hasty: { cache: { ttl: '1h' }, timeout: '300ms' } };

/** A job is accepted only once it is past the door, so it is a caller that is known to be waiting. */
const waitingJob = async (gateway, path, args) => (await gateway.post(path, args, ASYNC)).headers.location;

async function resultOf(gateway, location) {
  await jobAt(gateway, location, 'completed');
  return (await gateway.get(`${location}/result`)).body;
}

describe.each(STORES)('coalescing on %s', (store) => {
  let vendor, gateway, replica;
  beforeAll(async () => {
    ({ vendor, gateway, replica } = await startSite(store, servers));
  });

  test("the first caller's hang-up fails nobody, and its answer is cached", async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const hangUp = new AbortController();
    const first = gateway.post('/v/read', topic.args, {}, { signal: hangUp.signal }).catch(({ name }) => name);
    await gate.reached;
    const job = await waitingJob(replica, '/v/read', topic.args);
    hangUp.abort();
    expect(await first).toBe('AbortError');
    await gateway.get('/-/health');
    gate.open();
    expect(await resultOf(replica, job)).toEqual({ run: 1 });
    expect(gist(await gateway.post('/v/read', topic.args))).toBe('hit 1');
  });

  test("one caller's timeout does not fail another who may wait longer", async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const job = await waitingJob(gateway, '/hasty/read', topic.args);
    await gate.reached;
    expect(gist(await replica.post('/hasty/read', topic.args))).toBe('504 upstream-timeout unknown');
    gate.open();
    expect(await resultOf(gateway, job)).toEqual({ run: 1 });
  });

  test('an error goes to the caller whose call it was, and the others share a new call', async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const first = gateway.post('/v/read', topic.args);
    await gate.reached;
    const jobs = await Promise.all([gateway, replica, replica].map((one) => waitingJob(one, '/v/read', topic.args)));
    gate.open(refusing(500));
    expect((await first).status).toBe(502);
    for (const job of jobs) expect(await resultOf(replica, job)).toEqual({ run: 2 });
  });
});

describe.skipIf(!redisServer)('1,000 identical calls over three processes', () => {
  let vendor, gateways;
  beforeAll(async () => {
    const site = await startSite('redis', servers);
    vendor = site.vendor;
    gateways = [site.gateway, site.replica, await site.start()];
  });

  async function crowd(over) {
    const topic = vendor.topic();
    const gate = topic.hold();
    const first = gateways[0].post('/v/read', topic.args).catch(() => 'cut off');
    await gate.reached;
    const rest = Array.from({ length: 999 }, (_, index) => over[index % over.length].post('/v/read', topic.args));
    // These queue up behind the crowd, so their answers show that it has arrived.
    await Promise.all(over.map((gateway) => until(async () => (await gateway.get('/-/health')).status === 200)));
    return { topic, gate, first, runs: async () => new Set((await Promise.all(rest)).map(({ body }) => body.run)) };
  }

  test('make one upstream call', async () => {
    const { topic, gate, first, runs } = await crowd(gateways);
    gate.open();
    expect([(await first).body.run, ...(await runs())]).toEqual([1, 1]);
    expect(topic.calls).toHaveLength(1);
  });

  test('make one more if the process that holds it is killed', async () => {
    const { topic, first, runs } = await crowd(gateways.slice(1));
    await gateways[0].stop('SIGKILL');
    expect([await first, ...(await runs())]).toEqual(['cut off', 2]);
    expect(topic.calls).toHaveLength(2);
  });
});
