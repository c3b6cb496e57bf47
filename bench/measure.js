import { execFile } from 'node:child_process';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { inProject } from '../test/support/gateway.js';
import { cpuMicroseconds, megabytes, startContender } from './processes.js';

const WARM_UP_CALLS = 20_000;
const WARM_UP_ROUNDS = 6;
const UNCOUNTED_ROUNDS = 2;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** One request, with node:http: fetch would cost the two cores more than a failed connection should. */
export function send(url, { path, method = 'POST', body = '', headers = [] }) {
  const given = Object.fromEntries(headers.map((line) => line.replace('{n}', 1).split(': ')));
  return new Promise((resolve, reject) => {
    request(
      url + path,
      { method, agent: false, headers: { 'content-type': 'application/json', ...given } },
      async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({
          ok: response.statusCode < 300,
          text,
          toString: () => `${response.statusCode} ${text.slice(0, 300)}`,
        });
      },
    )
      .on('error', reject)
      .end(body);
  });
}

/** wrk takes only whole seconds, but it reports as usual when it is interrupted. */
async function wrk(url, { path, method = 'POST', body = '', headers = [], connections = 32 }, seconds) {
  const script = inProject('bench/load.lua');
  const options = ['-t1', `-c${connections}`, `-d${Math.ceil(seconds)}s`, '--timeout', '30s', '-s', script];
  const running = promisify(execFile)('wrk', [...options, url + path, '--', method, body, ...headers]);
  if (!Number.isInteger(seconds)) setTimeout(() => running.child.kill('SIGINT'), seconds * 1000);
  return JSON.parse((await running).stdout.trim().split('\n').at(-1));
}

/** V8 goes on compiling for the first thousands of calls, which would count as their cost. */
async function warmUp({ drive, load, program }) {
  // A large result spends its time on bytes, and is warm after one round.
  if (load.lengthen) return drive();
  // The two whose ratio has a target must be warm even on a slow machine.
  const mustBeWarm = load.target && !load.drive && ['gateway', 'floor'].includes(program);
  const giveUpAt = performance.now() + (mustBeWarm ? 30_000 : 4000);
  for (let calls = 0; calls < WARM_UP_CALLS && performance.now() < giveUpAt; )
    calls += (await drive({ connections: 32 })).calls;
  // Each round ends with connections that are cut off, and V8 compiles the code again after the first few of those.
  if (mustBeWarm) for (let round = 0; round < WARM_UP_ROUNDS; round++) await drive();
}

/** Runs each entrant's load in turn, round after round, so that a change in the machine's speed hits all alike. */
export async function compare(entrants, { seconds, rounds }) {
  const contenders = [];
  for (const { name, program, setup, load } of entrants) {
    const started = await startContender(program, setup, (url) => send(url, load));
    const drive = (changes) =>
      load.drive
        ? load.drive(started.url, load, Math.ceil(seconds))
        : wrk(started.url, { ...load, ...changes }, seconds);
    contenders.push({ ...started, name, program, load, drive, runs: [] });
  }
  await sleep(500);
  for (const contender of contenders) {
    contender.idleMb = megabytes(contender.pid, 'VmRSS');
    await warmUp(contender);
  }
  // V8 drops compiled code while a process waits for the others to be warmed up, so the first rounds do not count.
  for (let round = -UNCOUNTED_ROUNDS; round < rounds; round++) {
    for (const { drive, pid, runs } of contenders) {
      const before = cpuMicroseconds(pid);
      const run = await drive();
      if (round >= 0)
        runs.push({ ...run, cpu: (cpuMicroseconds(pid) - before) / run.calls, rate: run.calls / run.seconds });
      // Calls that wrk left unanswered must not run on into the next contender's turn.
      await sleep(Math.min(3000, 30 + 2 * (run.p99 ?? 0)));
    }
  }
  return Object.fromEntries(
    contenders.map(({ name, pid, runs, idleMb }) => {
      const middle = Object.fromEntries(
        ['cpu', 'rate', 'p50', 'p99'].map((key) => [key, median(runs.map((run) => run[key]))]),
      );
      return [
        name,
        {
          ...middle,
          idleMb,
          peakMb: megabytes(pid, 'VmHWM'),
          errors: runs.reduce((sum, { errors }) => sum + errors, 0),
        },
      ];
    }),
  );
}
