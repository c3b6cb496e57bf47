// Pulls: their CPU time beside a loop on the official client, their memory as the rows grow, and what --parallel gains.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { later, scratchFolder } from '../test/support/cleanup.js';
import { CLI, inProject } from '../test/support/gateway.js';

async function startVendor() {
  const child = spawn(process.execPath, [inProject('bench/rows-vendor.js')]);
  later(() => child.kill());
  return String(await once(child.stdout, 'data')).trim();
}

/** Runs a whole process, start-up included, and checks that it wrote `count` lines. */
async function measured(argsFor, count) {
  const folder = scratchFolder();
  const output = join(folder, 'rows.ndjson');
  const args = ['--require', inProject('bench/rows-usage.cjs'), ...argsFor(output)];
  const began = performance.now();
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, MCP_REST_STATE_DIR: folder },
  });
  const ms = performance.now() - began;
  let lines = 0;
  for await (const chunk of createReadStream(output, 'latin1')) lines += chunk.split('\n').length - 1;
  if (lines !== count) throw new Error(`${lines} lines were written, not ${count}.`);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(stdout);
  return { ms, cpuMs: (userCPUTime + systemCPUTime) / 1000, megabytes: maxRSS / 1024 };
}

const pull = (url, tool, args, ...flags) =>
  measured((output) => [CLI, 'pull', url, tool, JSON.stringify(args), '--output', output, ...flags], args.count);

const script = (name, url, args, lines) =>
  measured((output) => [inProject(`bench/${name}.js`), url, JSON.stringify(args), output], lines);

function cpuBesideOfficial(name, size, run, target) {
  const args = { count: 1e6, size };
  async function measure() {
    const url = await startVendor();
    return { value: (await run(url, args)).cpuMs, base: (await script('rows-official', url, args, args.count)).cpuMs };
  }
  const fullName = `${name}, ${size.toLocaleString('en')} on a page`;
  return { name: fullName, against: 'the same loop on the official client', target, unit: 'ms of CPU', measure };
}

const cpuOfPulls = [100, 1000].flatMap((size) => [
  cpuBesideOfficial('Pull 1,000,000 rows', size, (url, args) => pull(url, 'list_by_cursor', args), 0.33),
  cpuBesideOfficial('Only fetch and write the pages of that pull', size, (url, args) =>
    script('rows-least', url, args, args.count / size),
  ),
]);

export const comparisons = [
  ...cpuOfPulls,
  {
    name: 'Peak memory of a pull of 1,000,000 rows',
    against: '250,000 rows',
    target: 1.2,
    unit: 'MB',
    async measure() {
      const url = await startVendor();
      const peakFor = async (count) => (await pull(url, 'list_by_cursor', { count, size: 1000 })).megabytes;
      return { value: await peakFor(1e6), base: await peakFor(250_000) };
    },
  },
  {
    name: 'Pull 200 pages that take 100 ms each, with --parallel 8',
    against: 'one at a time',
    target: 0.167,
    unit: 'ms',
    async measure() {
      const url = await startVendor();
      const timeFor = async (parallel) =>
        (await pull(url, 'list_by_page', { count: 20_000, size: 100, latency: 100 }, '--parallel', parallel)).ms;
      return { value: await timeFor('8'), base: await timeFor('1') };
    },
  },
];
