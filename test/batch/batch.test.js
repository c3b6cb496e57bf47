import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { later } from '../support/cleanup.js';
import { textResult } from '../support/http-upstream.js';
import { as, batchLines, keysFor, refusing, startSite, toolError } from '../support/vendor.js';

const servers = {
  v: {},
  cached: { cache: { ttl: '1h' } },
  paced: { rateLimit: '2/1s' },
  daily: { rateLimit: '1/1d' },
  one: { auth: 'passthrough' },
  two: { auth: 'passthrough' },
};
const rights = { ann: {}, reader: { allow: ['v/read'] }, thrifty: { rateLimit: '4/1d' } };
const limits = { requestSize: '4KiB', batchSize: '64KiB', batchCalls: 20, batchConcurrency: 3 };
const NDJSON = { 'content-type': 'application/x-ndjson' };

let vendor, gateway, config;
beforeAll(async () => {
  ({ vendor, gateway, config } = await startSite('memory', servers, {
    config: { ...keysFor({ ...rights, leaver: {} }), limits },
  }));
});

const row = (args, server = 'v', tool = 'read') => JSON.stringify({ server, tool, arguments: args });
const times = (count, text) => Array(count).fill(text);

async function batch(rows, headers) {
  const body = Array.isArray(rows) ? rows.join('\n') : rows;
  const { text } = await gateway.post('/-/batch', body, { ...as('ann'), ...NDJSON, ...headers });
  const lines = batchLines(text);
  return { ...lines, text, codes: lines.rows.map(({ status, body }) => (status === 200 ? 'ok' : body.code)) };
}

/** A batch whose rows the test writes one by one. */
async function openBatch(headers) {
  const upload = request(`${gateway.url}/-/batch`, {
    method: 'POST',
    headers: { ...as('ann'), ...NDJSON, ...headers },
  });
  later(() => upload.destroy());
  upload.on('error', () => {}).flushHeaders();
  const [response] = await once(upload, 'response');
  const open = { upload, response, text: '' };
  response.on('error', () => {}).on('data', (chunk) => (open.text += chunk));
  return open;
}

test.each([
  ['NDJSON', (rows) => `\ufeff${rows.join('\r\n\r\n')}\r\n`],
  ['an array', (rows) => ` [\n${rows.join(',\n')}\n]\n`],
])('%s gives a line for each row with its id and digits, and then a summary', async (_, form) => {
  vendor.tools.other.run = (_args, { raw }) => textResult(`{\n${/"n":\d+/.exec(raw)}}`);
  const { text } = await batch(
    form(['{"id":9007199254740993,"server":"v","tool":"other","arguments":{"n":9007199254740995}}']),
  );
  expect(text.replaceAll(' ', '').split('\n')).toEqual([
    '{"index":0,"id":9007199254740993,"status":200,"body":{"n":9007199254740995}}',
    '{"summary":{"total":1,"succeeded":1,"failed":0,"complete":true}}',
    '',
  ]);
});

test('each bad row fails alone, as its direct call would', async () => {
  const cases = [
    ['{"server":"v","tool":"read"}', 'ok'],
    ['{"server":', 'invalid-json'],
    ['7', 'invalid-arguments'],
    ['{"server":"v","tool":"read","args":{}}', 'invalid-arguments'],
    ['{"tool":"read"}', 'invalid-arguments'],
    [row([]), 'invalid-arguments'],
    [row({}, 'nowhere'), 'unknown-server'],
    [row({}, 'v', 'write'), 'forbidden'],
    [row({ pad: 'x'.repeat(5000) }), 'too-large'],
    [row(vendor.topic().next(toolError).args), 'tool-error'],
    [row({}), 'ok'],
  ];
  const { codes, summary } = await batch(
    cases.map(([text]) => text),
    as('reader'),
  );
  expect(codes).toEqual(cases.map(([, code]) => code));
  expect(summary).toEqual({ total: 11, succeeded: 2, failed: 9, complete: true });
});

test.each([
  ['a cut-off array', `[${row({})},${row({})}`, ['ok', 'invalid-json']],
  ['text after the array', `[${row({})}]\n${row({})}`, ['ok', 'invalid-json']],
  ['too many rows', times(30, row({})), [...times(20, 'ok'), 'too-large']],
])('%s ends the batch as incomplete', async (_, rows, expected) => {
  const { codes, summary } = await batch(rows);
  expect([codes, summary.complete]).toEqual([expected, false]);
});

test('an empty batch is complete, and one that is too large or not JSON is refused', async () => {
  for (const body of ['', '[]']) expect((await batch(body)).summary).toMatchObject({ total: 0, complete: true });
  expect((await gateway.post('/-/batch', ' '.repeat(70_000), as('ann'))).status).toBe(413);
  expect((await gateway.post('/-/batch', 'a,b', { ...as('ann'), 'content-type': 'text/csv' })).status).toBe(415);
});

test('rows share the cache, and an Idempotency-Key covers each row', async () => {
  const [read, write] = [vendor.topic(), vendor.topic()];
  const rows = [...times(5, row(read.args, 'cached')), ...times(2, row(write.args, 'v', 'write'))];
  const keyed = { 'idempotency-key': 'night-1' };
  expect((await batch(rows, keyed)).rows).toEqual((await batch(rows, keyed)).rows);
  expect([read.calls.length, write.calls.length]).toEqual([1, 2]);
});

test("rows wait for a short limit or a vendor's pause, and fail on a long one", async () => {
  const paused = vendor.topic().next(refusing(429, { 'retry-after': '0.2' }));
  expect((await batch([...times(3, row({}, 'paced')), row(paused.args)])).codes).toEqual(times(4, 'ok'));
  expect((await batch(times(2, row({}, 'daily')))).codes.sort()).toEqual(['ok', 'rate-limited']);
});

test('charges a caller once for a row that waits', async () => {
  expect((await batch(times(4, row({}, 'paced')), as('thrifty'))).codes).toEqual(times(4, 'ok'));
});

test("a caller's header goes to one server of a batch only", async () => {
  const [first, second, neutral] = [vendor.topic(), vendor.topic(), vendor.topic()];
  const rows = [row(first.args, 'one'), row(second.args, 'two'), row(neutral.args)];
  expect((await batch(rows, { authorization: 'Bearer mine' })).codes).toEqual(['ok', 'invalid-arguments', 'ok']);
  const seen = [first, second, neutral].map(({ calls }) => calls.map(({ headers }) => headers.authorization));
  expect(seen).toEqual([['Bearer mine'], [], [undefined]]);
});

test('answers stream back while rows still come, a few at a time', async () => {
  const topic = vendor.topic();
  const gates = [topic.hold(), topic.hold(), topic.hold()];
  const open = await openBatch();
  open.upload.write(`${times(4, row(topic.args)).join('\n')}\n`);
  await gates[2].reached;
  await batch([row({})]);
  expect(topic.calls).toHaveLength(3);
  gates[1].open();
  await expect.poll(() => open.text.match(/"run":\d/g)).toEqual(['"run":2', '"run":4']);
});

function uploadOfLength(lines) {
  const headers = { ...as('ann'), ...NDJSON, 'content-length': lines.join('').length };
  const upload = request(`${gateway.url}/-/batch`, { method: 'POST', headers });
  later(() => upload.destroy());
  const text = once(upload, 'response').then(async ([response]) => (await response.toArray()).join(''));
  return { upload, summary: text.then((all) => batchLines(all).summary) };
}

test('a sender that stops once the answer begins, as nginx does, has all its rows run', async () => {
  const lines = times(5, `${row({})}\n`);
  const { upload, summary } = uploadOfLength(lines);
  for (const line of lines) {
    expect(upload.res).toBeNull();
    upload.write(line);
    await sleep(50);
  }
  expect(await summary).toMatchObject({ succeeded: 5, complete: true });
});

test('a sender that gave the length, and waits for the answer before it goes on, gets it', async () => {
  const lines = times(2, `${row({})}\n`);
  const { upload, summary } = uploadOfLength(lines);
  upload.write(lines[0]);
  await once(upload, 'response');
  upload.end(lines[1]);
  expect(await summary).toMatchObject({ succeeded: 2, complete: true });
});

test('a hang-up cancels the running rows, unless they have an Idempotency-Key', async () => {
  const keyed = { 'idempotency-key': 'night-2' };
  async function hangUp(headers) {
    const topic = vendor.topic();
    const gate = topic.hold();
    const { upload } = await openBatch(headers);
    upload.write(`${row(topic.args, 'v', 'write')}\n`);
    const { id } = await gate.reached;
    upload.destroy();
    return { topic, gate, id };
  }
  const [kept, dropped] = [await hangUp(keyed), await hangUp()];
  await expect.poll(() => vendor.requests.map(({ params }) => params?.requestId)).toContain(dropped.id);
  kept.gate.open();
  expect((await batch([row(kept.topic.args, 'v', 'write')], keyed)).rows[0].body).toEqual({ run: 1 });
});

test('a key that is revoked midway stops its batch', async () => {
  const open = await openBatch(as('leaver'));
  open.upload.write(`${row({})}\n`);
  await expect.poll(() => open.text).toContain('"status":200');
  await gateway.reconfigure({ ...config, ...keysFor(rights) });
  open.upload.end(times(2, row({})).join('\n'));
  await once(open.response, 'end');
  expect(batchLines(open.text)).toMatchObject({
    rows: [{ index: 0 }, { index: 1, status: 401 }],
    summary: { total: 2, failed: 1, complete: false },
  });
});
