// What a large piece of work does to everyone else, and to the gateway's memory.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { later } from '../test/support/cleanup.js';
import { inProject } from '../test/support/gateway.js';
import { small } from './loads.js';
import { median, send } from './measure.js';
import { megabytes, startContender, upstreamEntry } from './processes.js';

const ROUNDS = 3;
const result = (size, path = 'rows') => ({ path: `/heavy/${path}`, body: `{"bytes":${size * 1e6}}` });

/** The heavy work has an upstream of its own, so that a wait there is not taken for the gateway's. */
async function startGateway(transport = 'http') {
  const mcpServers = { bench: await upstreamEntry('http'), heavy: await upstreamEntry(transport) };
  return startContender('gateway', { config: { mcpServers } }, (url) => send(url, small));
}

/** Times a request to its last byte. The response is dropped as it comes, so that this process is never busy. */
async function timed(url, { path, body, method = 'POST' }, agent = false) {
  const began = performance.now();
  const [response] = await once(request(url + path, { method, agent }).end(body), 'response');
  await once(response.resume(), 'end');
  if (response.statusCode !== 200) throw new Error(`${path} gave ${response.statusCode}.`);
  return performance.now() - began;
}

function stallBehind(name, makeWork, { copies = 1, target } = {}) {
  async function round(url, work, agent) {
    let ownMs;
    const passing = Promise.all(Array.from({ length: copies }, () => timed(url, work, agent)));
    const ended = passing.then((times) => (ownMs = Math.max(...times))).catch(() => (ownMs = 0));
    let longestMs = 0;
    for (; ownMs === undefined; await sleep(2)) longestMs = Math.max(longestMs, await timed(url, small, agent));
    await Promise.all([passing, ended]);
    return { longestMs, ownMs };
  }
  return {
    name: `A small call's longest wait during ${name}`,
    against: "That work's own time",
    unit: 'ms',
    target,
    async measure() {
      const { url } = await startGateway();
      const [work, agent] = [makeWork(), new Agent({ keepAlive: true })];
      later(() => agent.destroy());
      const runs = [];
      for (let count = 0; count <= ROUNDS; count++) runs.push(await round(url, work, agent));
      const middle = (key) => median(runs.slice(1).map((run) => run[key]));
      return { value: middle('longestMs'), base: middle('ownMs') };
    },
  };
}

function manyNames() {
  const names = Array.from({ length: 1_000_000 }, (_, n) => `"n${n}":123`);
  return { path: '/heavy/open', body: Buffer.from(`{${names}}`) };
}

const invalidRows = () => ({
  path: '/-/batch',
  body: Buffer.from('{"server":"heavy","tool":"small","arguments":{}}\n'.repeat(100_000)),
});

const peakFor = (transport) => ({
  name: `Memory that a 50 MB result adds at its peak, ${transport === 'http' ? 'HTTP' : transport}`,
  against: "The result's size",
  unit: 'MiB',
  target: 3,
  async measure() {
    const { url, pid } = await startGateway(transport);
    await timed(url, result(0.2));
    const before = megabytes(pid, 'VmRSS');
    await timed(url, result(50));
    return { value: megabytes(pid, 'VmHWM') - before, base: 50e6 / 2 ** 20 };
  },
});

const probeUnderLoad = {
  name: 'Slowest probe on a new connection, while 2,000 connections open and stay busy',
  against: 'One second',
  unit: 'ms',
  target: 1,
  async measure() {
    const { url } = await startGateway();
    const options = ['-t1', '-c2000', '-d4s', '--timeout', '30s', '-s', inProject('bench/load.lua')];
    const load = execFile('wrk', [...options, url + small.path, '--', 'POST', small.body]);
    later(() => load.kill());
    let value = 0;
    while (load.exitCode === null) {
      value = Math.max(value, await timed(url, { method: 'GET', path: '/-/health' }));
      await sleep(100);
    }
    if (load.exitCode !== 0) throw new Error('wrk failed. It needs more than 2,000 file descriptors: see `ulimit -n`.');
    return { value, base: 1000 };
  },
};

export const comparisons = [
  stallBehind('a 50 MB result', () => result(50), { target: 0.2 }),
  stallBehind('two 50 MB results', () => result(50), { copies: 2 }),
  stallBehind('a 20 MB result with a block for each row', () => result(20, 'row_blocks')),
  stallBehind('the rows of a 20 MB CSV table', () => result(20, 'table/rows.ndjson')),
  stallBehind('a 14 MB request of many names', manyNames),
  stallBehind('a batch of 100,000 invalid rows', invalidRows),
  peakFor('http'),
  peakFor('stdio'),
  probeUnderLoad,
];
