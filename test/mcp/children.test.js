import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { LivenessProbe } from '../../dist/mcp/liveness-probe.js';
import { scratchFolder } from '../support/cleanup.js';
import { childPerToken } from '../support/credentials.js';
import { runCli, until, writeConfig } from '../support/gateway.js';
import { eventually, isRunning, perform, problem, puppet, serve, serverStatus } from '../support/links.js';

let gateway;
let child;
let lateProgram;
let stuckPid;
const run = (script, tool = 'write') => perform(gateway, `/child/${tool}`, script);
const timesSent = (script) =>
  child.seen('tools/call').filter(({ params }) => params.arguments.script === script).length;

beforeAll(async () => {
  const node = process.execPath;
  const hasty = { tools: { task: { timeout: '200ms' } } };
  child = puppet({}, hasty);
  lateProgram = join(scratchFolder(), 'late.mjs');
  gateway = await serve({
    child,
    bystander: puppet(),
    stuck: puppet({}, hasty),
    patient: puppet({}, hasty),
    missing: { command: 'no-such-program-anywhere' },
    homeless: { command: node, cwd: 'no-such-folder' },
    misplaced: { command: node, cwd: node },
    quitter: { command: node, args: ['-e', 'console.error("no licence file"); process.exit(7)'] },
    late: { command: node, args: [lateProgram, '{}'] },
  });
  // The last test sees how these two end, so that its wait passes while the others run.
  stuckPid = (await eventually(() => perform(gateway, '/stuck/write'))).value;
  await eventually(() => perform(gateway, '/patient/write'));
  await perform(gateway, '/patient/task', 'await never');
  await perform(gateway, '/stuck/task', 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120000)');
});

test.each([
  ['missing', /not found \(ENOENT\)/],
  ['homeless', /no-such-folder.* does not exist/],
  ['misplaced', /could not start \(ENOTDIR\)/],
  ['quitter', /exited with code 7/],
])('a command that cannot run (%s) is a 503 that says why', async (name, why) => {
  const reply = await gateway.post(`/${name}/anything`);
  expect(reply).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
  expect(reply.body.detail).toMatch(why);
  expect(reply.headers['retry-after']).toMatch(/^\d+$/);
  expect(await serverStatus(gateway, name)).toMatchObject({
    state: 'down',
    lastError: { detail: expect.stringMatching(why) },
  });
});

test("a child's stderr is shown to operators and never to callers", async () => {
  expect((await gateway.post('/quitter/anything')).text).not.toContain('no licence file');
  expect((await serverStatus(gateway, 'quitter')).lastError.detail).toContain('no licence file');
});

test('check tells a passthrough child that needs a credential from one that cannot run', async () => {
  const running = (...args) => ({ ...childPerToken, args });
  const mcpServers = {
    sound: childPerToken,
    validating: running('-e', "console.error(process.env.TOKEN ? 'Invalid key' : 'No key'); process.exit(1)"),
    missing: running('no-such-script.js'),
    mute: running('-e', 'process.exit(1)'),
  };
  const check = (...name) => runCli(['check', ...name, '--config', writeConfig({ mcpServers })]);
  const withKey = ['--header', 'Authorization: Bearer some-key'];
  const [all, sound, invalid] = await Promise.all([
    check(),
    check('sound', ...withKey),
    check('validating', ...withKey),
  ]);
  expect(all.stdout).toMatch(
    /sound: reachable.*\nvalidating: reachable.*\nmissing: down.*Cannot find module.*mute: down/s,
  );
  expect([all.code, sound.code, invalid.code]).toEqual([1, 0, 1]);
  expect(invalid.stdout).toContain('Invalid key');
});

test('a log line in JSON is not taken for a response', async () => {
  const logs = (line) => `write(JSON.stringify(${line}) + '\\n');`;
  expect((await run(`${logs('{ id }')} ${logs("{ id, result: 'saved' }")} return 'real'`)).value).toBe('real');
  await until(() => gateway.stderr.includes('lacks \\"jsonrpc'));
});

test('large requests wait for a child that is busy, and all arrive whole', async () => {
  const blocking = run('Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500); return 1');
  const args = { script: 'return args.padding.length', padding: 'x'.repeat(3e6) };
  const replies = await Promise.all(Array.from({ length: 6 }, () => gateway.post('/child/write', args)));
  expect(replies.map(({ body }) => body.value)).toEqual(Array(6).fill(3e6));
  await blocking;
});

test('a large result that a child sends just before it exits is not lost', async () => {
  const script = `write(JSON.stringify({ jsonrpc: '2.0', id, result: { structuredContent: { value: 'é'.repeat(3e6) } } }) + '\\n');
    process.stdout.write('', () => process.exit())`;
  expect((await perform(gateway, '/bystander/write', script)).value).toHaveLength(3e6);
  await eventually(() => perform(gateway, '/bystander/write'));
});

test.skipIf(process.platform !== 'linux')(
  'children that a killed gateway left are ended at the next start',
  async () => {
    const servers = { stubborn: puppet({ stubborn: true }) };
    const childOf = async (one) => (await eventually(() => perform(one, '/stubborn/write'))).value;
    const [killed, living] = await Promise.all([serve(servers), serve(servers)]);
    const [orphan, owned] = await Promise.all([childOf(killed), childOf(living)]);
    killed.child.kill('SIGKILL');
    await until(() => !isRunning(killed.pid));
    expect(isRunning(orphan)).toBe(true);
    await childOf(await serve(servers));
    expect([isRunning(orphan), isRunning(owned)]).toEqual([false, true]);
  },
);

test('a command that failed at start is tried again, and mounts itself', async () => {
  writeFileSync(lateProgram, `import ${JSON.stringify(child.args[0])};`);
  expect((await eventually(() => perform(gateway, '/late/write', 'return 1'))).value).toBe(1);
});

test('a killed child fails its running write, which is not sent again, and no other server notices', async () => {
  const before = [(await run()).value, (await perform(gateway, '/bystander/write')).value];
  const script = 'process.kill(process.pid, "SIGKILL"); await never';
  expect(await run(script)).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect((await run()).value).not.toBe(before[0]);
  expect(timesSent(script)).toBe(1);
  expect((await perform(gateway, '/bystander/write')).value).toBe(before[1]);
});

test('a read that a crash cut off is sent once more', async () => {
  const script = `if (process.pid === ${(await run()).value}) process.exit(1); return 'second'`;
  expect((await run(script, 'read')).value).toBe('second');
  expect(timesSent(script)).toBe(2);
});

test('a child that closes its output is replaced', async () => {
  const { value: pid } = await run();
  const script = "(await import('node:fs')).closeSync(1); setInterval(() => {}, 1000)";
  expect(await run(script)).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  expect((await run()).value).not.toBe(pid);
});

test('log lines and invalid UTF-8 on stdout are logged and skipped', async () => {
  const script = String.raw`write('Starting...\n[1]\n{"level":30}\n'); write(Buffer.from([255, 254, 10])); return 'é'`;
  expect((await run(script)).value).toBe('é');
  await expect.poll(() => gateway.stderr).toContain('Skipped a line on stdout');
});

test('a reply may start with a byte order mark and end in CRLF', async () => {
  const script = String.raw`write('\ufeff{"jsonrpc":"2.0","id":' + id + ',"result":{"structuredContent":{"value":5}}}\r\n')`;
  expect((await run(script)).value).toBe(5);
});

test('a timeout and a hang-up each cancel the call upstream', async () => {
  const cancelled = () => child.seen('notifications/cancelled').map(({ params }) => params.requestId);
  const sent = (script) =>
    until(() => child.seen('tools/call').find((call) => call.params.arguments.script === script));
  expect(await run('await never // timeout', 'task')).toMatchObject(problem(504, 'upstream-timeout', 'unknown'));
  await expect.poll(cancelled).toContain((await sent('await never // timeout')).id);

  const caller = new AbortController();
  perform(gateway, '/child/write', 'await never', {}, { signal: caller.signal }).catch(() => {});
  const { id } = await sent('await never');
  caller.abort();
  await expect.poll(cancelled).toContain(id);
});

test('routes and documents follow list_changed', async () => {
  await run(
    "tools.pop(); tools.push({ name: 'fresh' }); send({ method: 'notifications/tools/list_changed' }); return 1",
  );
  expect((await run('return 2', 'fresh')).value).toBe(2);
  expect(await run('return 2', 'task')).toMatchObject(problem(404, 'unknown-tool'));
  expect(Object.keys((await gateway.get('/child/openapi.json')).body.paths).join()).toContain('fresh');
});

test('hang-ups alone have a child replaced only after a minute with no response', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const stopped = vi.fn();
  const probe = new LivenessProbe(async () => {}, stopped);
  const hangUpAndWait = () => {
    probe.abandoned({ code: 'cancelled' });
    vi.advanceTimersByTime(61_000);
  };
  hangUpAndWait();
  probe.responded();
  hangUpAndWait();
  expect(stopped).not.toHaveBeenCalled();
  hangUpAndWait();
  expect(stopped).toHaveBeenCalledOnce();
});

test('a child that answers nothing after a timeout is replaced, and one with a slow tool is kept', async () => {
  await expect.poll(() => isRunning(stuckPid)).toBe(false);
  expect((await perform(gateway, '/stuck/write', 'return 1')).value).toBe(1);
  expect((await serverStatus(gateway, 'stuck')).lastError.detail).toContain('answered nothing');
  expect((await serverStatus(gateway, 'patient')).lastError).toBeNull();
});
