// No caller starves another of a server's slots, its queue or its rate limit.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { gate, problem, serve, serverStatus } from '../support/links.js';
import { as, batchLines, keysFor } from '../support/vendor.js';

const [greedy, quiet, thrifty] = ['greedy', 'quiet', 'thrifty'].map((name) => as(name));
const gates = {};
let gateway, vendor;

beforeAll(async () => {
  const run = async (args) => (await gates[args.gate]) ?? textResult(args);
  vendor = await startHttpUpstream({ tools: { read: { ...READ_ONLY, run } } });
  const { url } = vendor;
  const servers = {
    wide: { url, concurrency: 16 },
    narrow: { url, concurrency: 1 },
    limited: { url, rateLimit: '20/1s' },
    cached: { url, cache: { ttl: '1h' } },
  };
  const keys = keysFor({ greedy: { admin: true }, quiet: {}, thrifty: { budget: '2/1d' } });
  gateway = await serve(servers, { ...keys, limits: { queue: 6, batchConcurrency: 3 } });
});

const shows = (server, figures) => expect.poll(() => serverStatus(gateway, server, greedy)).toMatchObject(figures);
const rowsOf = (server, count, args) =>
  Array.from({ length: count }, (_, row) => ({ server, tool: 'read', arguments: { ...args, row } }));

test('a caller whose slow calls fill the slots and the queue leaves room for another', async () => {
  gates.wide = gate();
  const held = Array.from({ length: 25 }, () => gateway.post('/wide/read', { gate: 'wide' }, greedy));
  await shows('wide', { running: 15, queued: 6 });
  expect((await gateway.post('/wide/read', {}, quiet)).status).toBe(200);
  gates.wide.open();
  expect((await Promise.all(held)).filter(({ status }) => status === 200).length).toBeGreaterThanOrEqual(21);
});

test("a full queue drops the newest call of the caller with the most, and takes the callers' calls in turn", async () => {
  gates.narrow = gate();
  const held = Array.from({ length: 7 }, () => gateway.post('/narrow/read', { gate: 'narrow', who: 'greedy' }, greedy));
  await shows('narrow', { queued: 6 });
  vendor.calls.length = 0;
  const late = gateway.post('/narrow/read', { who: 'quiet' }, quiet);
  expect(await Promise.race(held)).toMatchObject(problem(503, 'overloaded', 'not-run'));
  gates.narrow.open();
  await Promise.all([late, ...held]);
  expect(vendor.calls.findIndex(({ params }) => params.arguments.who === 'quiet')).toBeLessThan(3);
});

test("a batch's rows wait behind a single call of the same caller", async () => {
  gates.rows = gate();
  const batch = gateway.post('/-/batch', rowsOf('narrow', 3, { gate: 'rows' }), greedy);
  await shows('narrow', { queued: 2 });
  const single = gateway.post('/narrow/read', { single: true }, greedy);
  await shows('narrow', { queued: 3 });
  gates.rows.open();
  await Promise.all([batch, single]);
  expect(vendor.calls.slice(-3).map(({ params }) => params.arguments.single)).toEqual([true, undefined, undefined]);
});

test('a batch under a rate limit leaves another caller its share', async () => {
  vendor.calls.length = 0;
  const batch = gateway.post('/-/batch', rowsOf('limited', 50), greedy);
  await until(() => vendor.calls.length >= 20);
  for (let calls = 0; calls < 5; calls++) {
    expect((await gateway.post('/limited/read', {}, quiet)).status).toBe(200);
    await sleep(200);
  }
  expect(batchLines((await batch).text).rows.filter(({ status }) => status === 200)).toHaveLength(50);
});

test("a caller's budget counts its upstream calls on every server, and no hits", async () => {
  const read = async (server, n, who = thrifty) => (await gateway.post(`/${server}/read`, { n }, who)).status;
  expect([await read('cached', 1), await read('cached', 1), await read('wide', 1)]).toEqual([200, 200, 200]);
  expect([await read('cached', 2), await read('wide', 2), await read('cached', 1)]).toEqual([429, 429, 200]);
  expect([await read('cached', 2, quiet), await read('cached', 2)]).toEqual([200, 200]);
});
