import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { Client } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { gate, problem, serve, serverStatus } from '../support/links.js';
import { findProgram } from '../support/programs.js';

const prlimit = findProgram('prlimit');

test.skipIf(!prlimit)('running out of file descriptors is our own 503, and the server stays up', async () => {
  const released = gate();
  const run = () => released.then(() => textResult('done'));
  const upstream = await startHttpUpstream({ tools: { write: { run } }, sessions: true });
  const gateway = await serve({ vendor: { url: upstream.url } });
  const callers = Array.from({ length: 20 }, () => new Client(gateway.url));
  onTestFinished(() => Promise.all(callers.map((caller) => caller.destroy())));
  const send = async (caller, method, path) => {
    const { statusCode, body } = await caller.request({ method, path });
    return { status: statusCode, body: await body.json() };
  };
  // Each caller's own socket is opened first, so that the shortage falls on those to the upstream.
  await Promise.all(callers.map((caller) => send(caller, 'GET', '/-/health')));
  const open = readdirSync(`/proc/${gateway.pid}/fd`).length;
  execFileSync(prlimit, ['--pid', String(gateway.pid), `--nofile=${open + 5}:`]);

  const calls = callers.map((caller) => send(caller, 'POST', '/vendor/write'));
  const refused = await Promise.race(calls);
  released.open();
  expect(refused).toMatchObject(problem(503, 'overloaded', 'not-run'));
  expect(refused.body.detail).toContain('file descriptors');
  const served = (await Promise.all(calls)).filter(({ status }) => status === 200);
  expect(upstream.calls).toHaveLength(served.length);
  execFileSync(prlimit, ['--pid', String(gateway.pid), '--nofile=1024:']);
  expect(await serverStatus(gateway, 'vendor')).toMatchObject({ state: 'up', lastError: null });
});
