import { expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { eventually, gate, isRunning, perform, problem, puppet, serve } from '../support/links.js';

const stubborn = () => puppet({ stubborn: true });
const inShell = ({ command, args }) => ({ command: 'sh', args: ['-c', '"$@"; exit', 'sh', command, ...args] });

function inOwnSession({ command, args }) {
  const options = "{ stdio: 'inherit', detached: true, env: {} }";
  const wrapper = `child_process.spawn(process.argv[1], process.argv.slice(2), ${options})`;
  return { command, args: ['-e', wrapper, command, ...args] };
}

const pidOf = async (gateway, name) => (await eventually(() => perform(gateway, `/${name}/write`))).value;

async function withCallRunning(settings, others) {
  const done = gate();
  const upstream = await startHttpUpstream({ tools: { slow: { run: () => done } }, sessions: true });
  const gateway = await serve({ vendor: { url: upstream.url }, ...others }, settings);
  const reply = gateway.post('/vendor/slow').catch((error) => error);
  await until(() => upstream.calls[0]);
  return { gateway, upstream, reply, done };
}

test('SIGTERM refuses new calls, lets running ones finish, and ends the session', async () => {
  const { gateway, upstream, reply, done } = await withCallRunning();
  gateway.stop();
  await expect.poll(async () => (await gateway.get('/-/ready')).status).toBe(503);
  expect((await gateway.get('/-/health')).status).toBe(200);
  expect(await gateway.post('/vendor/slow')).toMatchObject(problem(503, 'overloaded', 'not-run'));
  const long = 'x'.repeat(5_000_000);
  done.open(textResult(long));
  expect((await reply).body === long).toBe(true);
  expect((await gateway.exited).code).toBe(0);
  expect(upstream.sessions.size).toBe(0);
});

test('a call that outlasts drainTimeout is told that it may have run', async () => {
  const { gateway, reply } = await withCallRunning({ limits: { drainTimeout: '100ms' } });
  expect((await gateway.stop()).code).toBe(0);
  expect(await reply).toMatchObject(problem(502, 'upstream-error', 'unknown'));
});

test('a second Ctrl-C ends the gateway and its children without waiting', async () => {
  const { gateway } = await withCallRunning({ limits: { drainTimeout: '1h' } }, { child: inShell(stubborn()) });
  const pid = await pidOf(gateway, 'child');
  await until(() => !gateway.child.kill('SIGINT') || gateway.code !== undefined);
  expect((await gateway.exited).code).toBe(1);
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test('Ctrl-C ends every process that the gateway started, however it was wrapped', async () => {
  const starting = puppet({ stubborn: true, startMs: 100_000 });
  const servers = {
    plain: stubborn(),
    shell: inShell(inShell(stubborn())),
    lines: puppet({ lines: true, stubborn: true }),
    ...(process.platform === 'linux' && { session: inOwnSession(stubborn()) }),
  };
  const gateway = await serve({ ...servers, starting }, {}, { ready: false });
  const pids = [(await until(() => starting.seen('started')[0])).pid];
  for (const name in servers) {
    const { value, body } = await eventually(() => perform(gateway, `/${name}/write`));
    pids.push(value ?? body);
  }
  expect(pids.filter(isRunning)).toEqual(pids);
  expect((await gateway.stop('SIGINT')).code).toBe(0);
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});

test.runIf(process.platform === 'linux')(
  "a daemon ends with the server that started it, and not another's",
  async () => {
    const servers = { first: puppet(), second: puppet() };
    const gateway = await serve(servers);
    const daemon = `const { execSync } = await import('node:child_process');
    return Number(execSync('setsid sleep 120 </dev/null >/dev/null 2>&1 & echo $!'))`;
    const [first, second] = await Promise.all(
      Object.keys(servers).map(async (name) => (await perform(gateway, `/${name}/write`, daemon)).value),
    );
    expect([first, second].map(isRunning)).toEqual([true, true]);
    await gateway.reconfigure({ mcpServers: { second: servers.second } });
    await expect.poll(() => [first, second].map(isRunning)).toEqual([false, true]);
    await gateway.stop();
    expect(isRunning(second)).toBe(false);
  },
);

test('a server is ended when the wrapper around it is killed', async () => {
  const gateway = await serve({
    shell: inShell(stubborn()),
    ...(process.platform === 'linux' && { session: inOwnSession(stubborn()) }),
  });
  const orphans = (await gateway.get('/-/status')).body.servers.map(async ({ name }) => {
    const pid = await pidOf(gateway, name);
    await perform(gateway, `/${name}/write`, "process.kill(process.ppid, 'SIGKILL'); await never");
    return pid;
  });
  const pids = await Promise.all(orphans);
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});
