import { once } from 'node:events';
import { Readable } from 'node:stream';
import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { eventually, gate, openEvents, perform, problem, puppet, serve, serverStatus } from '../support/links.js';

const MIB = 2 ** 20;
const SMALL_HEAP = { nodeArgs: ['--max-old-space-size=128'] };
let gateway;
let behave;
let pages = 0;
const run = (script, name = 'child') => perform(gateway, `/${name}/write`, script);

function* forEver(first, piece) {
  yield first;
  for (;;) yield piece;
}

beforeAll(async () => {
  const { url } = await startHttpUpstream({ tools: { write: { run: (_, call) => behave(call) } } });
  const page = () => ({ tools: [{ name: `tool${++pages}` }], nextCursor: `${pages}` });
  const paged = await startHttpUpstream({
    intercept: (call) => call.method === 'tools/list' && (call.reply('result', page()) ?? true),
  });
  const servers = {
    vendor: { url },
    narrow: { url, concurrency: 1 },
    paged: { url: paged.url },
    child: puppet(),
    flooder: puppet(),
    deaf: puppet({}, { tools: { write: { timeout: '100ms' } } }),
  };
  const limits = { resultSize: '1MiB', requestSize: '1MiB', tools: 20, queue: 1 };
  gateway = await serve(servers, { limits }, SMALL_HEAP);
  await eventually(() => run());
});

function expectTooLarge(reply) {
  expect(reply).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect(reply.body.detail).toContain('limits.resultSize');
}

test.each([
  ['first', `return 'x'.repeat(${2 * MIB})`],
  ['last', `send({ result: 'x'.repeat(${2 * MIB}), id })`],
])("a child's oversized result with its id %s fails that call alone", async (_, script) => {
  const { value: pid } = await run();
  expectTooLarge(await run(script));
  expect((await run()).value).toBe(pid);
});

test('a child that writes a line with no end is replaced', async () => {
  const { value: pid } = await run();
  expectTooLarge(await run(`for (;;) await new Promise((more) => process.stdout.write('x'.repeat(65536), more))`));
  expect((await run()).value).not.toBe(pid);
});

test.each([
  ['JSON', (response) => response, '{"result":"', 'x'],
  ['one line of an event', openEvents, 'data: ', 'x'],
  ['an event of many lines', openEvents, ':\n', 'data: xxxxxxxxx\n'],
])('an endless reply of %s is refused and cut off', async (_, open, first, piece) => {
  let closed;
  behave = ({ response }) => {
    closed = once(response, 'close');
    Readable.from(forEver(first, piece.repeat(8192))).pipe(open(response));
    return closed;
  };
  expectTooLarge(await gateway.post('/vendor/write'));
  await closed;
});

test('a list of tools with no end is refused, with the limit to raise', async () => {
  const reply = await gateway.post('/paged/tool1');
  expect(reply).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
  expect(reply.body.detail).toContain('limits.tools');
});

test('a full queue is refused, and the calls in it go on', async () => {
  const done = gate();
  behave = () => done;
  const admitted = [gateway.post('/narrow/write'), gateway.post('/narrow/write')];
  await until(async () => (await serverStatus(gateway, 'narrow')).queued === 1);
  expect(await gateway.post('/narrow/write')).toMatchObject(problem(503, 'overloaded', 'not-run'));
  done.open(textResult('done'));
  expect((await Promise.all(admitted)).map(({ body }) => body)).toEqual(['done', 'done']);
});

test('calls to a child that stops reading wait until they time out, and the child is replaced', async () => {
  const { value: pid } = await eventually(() =>
    perform(gateway, '/deaf/read', 'process.stdin.pause(); setTimeout(() => {}, 60000); return process.pid'),
  );
  const write = () => gateway.post('/deaf/write', { padding: 'x'.repeat(900_000) });
  expect(await write()).toMatchObject(problem(504, 'upstream-timeout'));
  expect((await eventually(write)).body.value).not.toBe(pid);
});

test('a child that floods both pipes stalls no other server and does not flood the log', async () => {
  const script = String.raw`const flood = (pipe, line) => globalThis.calm || pipe.write(line.repeat(1000), () => setImmediate(flood, pipe, line));
    flood(process.stdout, 'noise\n{"method":"notifications/message"}\n{"id":"p","method":"roots/list"}\n');
    flood(process.stderr, 'noise\n');
    return 1`;
  const { value: pid } = await run(undefined, 'flooder');
  await run(script, 'flooder');
  for (let n = 0; n < 20; n++) expect((await run(`return ${n}`)).value).toBe(n);
  process.kill(pid);
  expect(gateway.stderr.split('Skipped a line').length).toBeLessThan(1500);
});
