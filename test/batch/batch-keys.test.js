import { createHash, randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { redisServer } from '../support/redis.js';
import { batchLines, redisClient, startSite } from '../support/vendor.js';

let vendor, gateway, redis;
beforeAll(async () => {
  ({ vendor, gateway, redis } = await startSite(redisServer ? 'redis' : 'disk', { v: {} }, { alone: true }));
});

/** Makes the function that sends rows under one new key, and gives their lines in the order of the rows. */
function keyedBatch(key = randomUUID()) {
  return async (rows) => {
    const body = rows.map((row) => JSON.stringify({ server: 'v', tool: 'write', ...row })).join('\n');
    const lines = batchLines((await gateway.post('/-/batch', body, { 'idempotency-key': key })).text);
    return lines.rows.toSorted((one, other) => one.index - other.index);
  };
}

const statuses = (lines) => lines.map(({ status }) => status);
const topics = (length) => Array.from({ length }, () => vendor.topic());
const runs = (all) => all.map(({ calls }) => calls.length);

test('rows are known by their id, wherever they stand', async () => {
  const [a, b, c] = topics(3);
  const row = (id, { args }) => ({ id, arguments: args });
  const send = keyedBatch();
  await send([row('a', a), row(7, b), row(7, b)]);
  expect(statuses(await send([row('7', c), row(7, b), row(7, b), row('a', a)]))).toEqual([200, 200, 200, 200]);
  expect(runs([a, b, c])).toEqual([1, 2, 1]);
});

test('rows with no id do not run twice when one is inserted, and rows added at the end do run', async () => {
  const all = topics(5);
  const [a, b, c, inserted, added] = all.map(({ args }) => ({ arguments: args }));
  const send = keyedBatch();
  await send([a, b, c]);
  expect(statuses(await send([a, inserted, b, c]))).toEqual([200, 409, 409, 409]);
  expect(statuses(await send([a, inserted, c, added, a]))).toEqual([200, 409, 200, 200, 200]);
  expect(runs(all)).toEqual([2, 1, 1, 0, 1]);
});

test('a row with no id does not run again in the place of one that was refused', async () => {
  const all = topics(2);
  const [a, b] = all.map(({ args }) => ({ arguments: args }));
  const send = keyedBatch();
  await send([{ tool: 'missing' }, a, b]);
  const moved = { code: 'idempotency-conflict', outcome: 'unknown' };
  expect((await send([a, b])).map(({ body }) => body)).toMatchObject([moved, moved]);
  expect(runs(all)).toEqual([1, 1]);
});

test.runIf(redisServer)('a row with an id is replayed from the record that format 1 keeps by its index', async () => {
  const digest = (value) => createHash('sha256').update(JSON.stringify(value)).digest('base64url');
  const answer = { body: '{"old":true}', result: '{"content":[]}' };
  const record = { version: 1, fingerprint: digest(['v', 'write', '', { n: 1 }]), run: 'gone', ending: { answer } };
  await redisClient(redis).set(`mcp-rest:idempotency:${digest([null, 'upgrade\n0'])}`, JSON.stringify(record));
  const [unsent] = topics(1);
  const lines = await keyedBatch('upgrade')([
    { id: 'a', arguments: { n: 1 } },
    { id: 'b', arguments: unsent.args },
  ]);
  expect(lines.map(({ body }) => body)).toEqual([{ old: true }, { run: 1 }]);
});
