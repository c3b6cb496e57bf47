// Starts the contenders, and reads what they use from /proc.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { later, scratchFolder } from '../test/support/cleanup.js';
import { CLI, freePort, inProject, until, writeConfig } from '../test/support/gateway.js';

const UPSTREAM = inProject('bench/upstream.js');

function start([command, ...args], variables) {
  const log = openSync(join(scratchFolder(), 'log'), 'w');
  const env = { ...process.env, MCP_REST_STATE_DIR: scratchFolder(), ...variables };
  const child = spawn(command, args, { env, detached: true, stdio: ['ignore', log, log] });
  const exited = once(child, 'exit');
  later(async () => {
    if (child.exitCode !== null || child.signalCode) return;
    process.kill(-child.pid, 'SIGKILL');
    await exited;
  });
  return child;
}

const stat = (pid) => readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ').at(-1).split(' ');

/** A contender's own processes: its group, less the upstream that it may have started. */
function members(leader) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return Number(stat(pid)[2]) === leader && !readFileSync(`/proc/${pid}/cmdline`, 'latin1').includes(UPSTREAM);
    } catch {
      return false;
    }
  });
}

const total = (leader, read) => members(leader).reduce((sum, pid) => sum + read(pid), 0);

/** The scheduler counts each thread's nanoseconds. The ticks in /proc/<pid>/stat are too coarse for a short round. */
export const cpuMicroseconds = (leader) =>
  total(leader, (pid) =>
    readdirSync(`/proc/${pid}/task`).reduce(
      (sum, thread) =>
        sum + Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'latin1'), 10) / 1000,
      0,
    ),
  );

export const megabytes = (leader, field) =>
  total(
    leader,
    (pid) => new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'latin1'))[1] / 1024,
  );

/** The server's entry in a config. An HTTP upstream is started here; a stdio one by the contender. */
export async function upstreamEntry(transport, extraTools = 0) {
  const argv = (place) => [process.execPath, UPSTREAM, String(place), String(extraTools)];
  if (transport === 'stdio') return { command: process.execPath, args: argv('stdio').slice(1) };
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/mcp`;
  start(argv(port));
  await until(() => fetch(url).catch(() => {}));
  return { type: 'streamable-http', url };
}

/** Starts a contender, and times how long it takes to give its first right answer to `ask`. */
export async function startContender(name, { config, peer, env, logLevel = 'warn' }, ask) {
  const port = await freePort();
  const file = writeConfig(config);
  const commands = {
    gateway: [process.execPath, CLI, '--config', file, '--port', port, '--log-level', logLevel],
    peer: ['sh', '-c', `exec ${peer?.replaceAll('{port}', port).replaceAll('{config}', file)}`],
  };
  const url = `http://127.0.0.1:${port}`;
  const began = performance.now();
  const child = start(commands[name] ?? [process.execPath, inProject(`bench/contenders/${name}.js`), port, file], env);
  let last;
  for (; performance.now() - began < 60_000 && child.exitCode === null; await sleep(4)) {
    last = await ask(url).catch((error) => error);
    if (last.ok) return { name, url, pid: child.pid, startMs: performance.now() - began };
  }
  throw new Error(`${name} gave no answer: ${last}`);
}
