// The soak's overload phase: far more bytes and calls than fit, all within the stated limits, against a gateway with
// 512 MiB of memory and a heap of 256 MB. It can also be run alone: node test/soak/overload.js [seconds]
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { cleanUp, later } from '../support/cleanup.js';
import { freePort, inProject, startGateway, until } from '../support/gateway.js';
import { keyOf, loadsOn } from './overload-load.js';

const MIB = 2 ** 20;
const LIMIT_MIB = 512;
const UPSTREAM = inProject('test/soak/overload-upstream.js');
const CALLERS = ['bulk', 'slow', 'jobs', 'batches', 'greedy', 'quiet', 'admin'];

/** Resident memory, less the files that are mapped. */
const residentMiB = (pid) => /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))[1] / 1024;

async function startOverloadedGateway() {
  const port = await freePort();
  const upstream = spawn(process.execPath, [UPSTREAM, port], { stdio: 'inherit' });
  later(() => upstream.kill());
  const url = `http://127.0.0.1:${port}/mcp`;
  await until(() => fetch(url).catch(() => {}));
  const config = {
    logLevel: 'warn',
    // The load is more than the machine can carry, so how long it waits depends on the machine.
    limits: { memory: `${LIMIT_MIB}MiB`, jobRetention: '5m', timeout: '5m' },
    callers: { keys: Object.fromEntries(CALLERS.map((name) => [name, { key: keyOf(name), admin: name === 'admin' }])) },
    mcpServers: {
      remote: { url, tools: { get_kept: { cache: { ttl: '1h' } } } },
      child: { command: process.execPath, args: [UPSTREAM] },
    },
  };
  return startGateway({ config, nodeArgs: ['--max-old-space-size=256'] });
}

/** Reports each thing that is wrong to `fault(kind, detail)`, and its figures to `say(line)`. */
export async function overloadPhase({ seconds, fault, say }) {
  const gateway = await startOverloadedGateway();
  let peakMiB = 0;
  const sampler = setInterval(() => {
    if (gateway.child.exitCode === null && !gateway.child.signalCode)
      peakMiB = Math.max(peakMiB, residentMiB(gateway.pid));
  }, 20);
  const endAt = performance.now() + seconds * 1000;

  async function keepSending(name, [callers, sendOne]) {
    const endings = { whole: 0, refused: 0, failed: 0 };
    let slowestMs = 0;
    const caller = async () => {
      while (performance.now() < endAt && gateway.code === undefined) {
        const began = performance.now();
        const ending = await sendOne().catch((error) => void fault(`overload: ${name}`, error.message));
        slowestMs = Math.max(slowestMs, performance.now() - began);
        endings[ending ?? 'failed']++;
        if (ending !== 'whole') await sleep(1000);
      }
    };
    await Promise.all(Array.from({ length: callers }, caller));
    if (endings.whole === 0) fault('overload: a load that never got through', name);
    if (name === 'the quiet caller' && endings.refused > 0) fault('overload: the quiet caller was refused', endings);
    return `  ${name}: ${endings.whole} whole, ${endings.refused} refused; the slowest took ${Math.round(slowestMs)} ms`;
  }

  const lines = await Promise.all(Object.entries(loadsOn(gateway.url)).map((load) => keepSending(...load)));
  clearInterval(sampler);
  say(`Overload for ${seconds} s: at most ${Math.round(peakMiB)} MiB resident, of ${LIMIT_MIB} MiB.`);
  for (const line of lines) say(line);
  if (peakMiB > LIMIT_MIB) fault('overload: resident memory past the limit', `${Math.round(peakMiB)} MiB`);

  const memory = async () => (await gateway.get('/-/status', { 'x-api-key': keyOf('admin') })).body.memory;
  await until(async () => (await memory()).inFlight === 0, 5000).catch(async () =>
    fault('overload: bytes still counted at rest', await memory().then(({ inFlight }) => inFlight / MIB, String)),
  );
  const { code, stderr } = await gateway.stop();
  if (code !== 0) fault('overload: an unclean exit', `${code}: ${stderr.slice(-1000)}`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const fault = (kind, detail) => {
    process.exitCode = 1;
    console.log(`FAULT: ${kind}: ${JSON.stringify(detail)}`);
  };
  await overloadPhase({ seconds: Number(process.argv[2] ?? 20), fault, say: console.log }).finally(cleanUp);
}
