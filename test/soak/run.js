// The main phase sends mixed calls while upstreams, Redis and the config are upset, and checks that nothing is mixed up or
// leaks. disk.js and overload.js describe the other two phases.
//   npm run soak -- [--calls 500000] [--seed 1] [--phase main|disk|overload]
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { cleanUp } from '../support/cleanup.js';
import { isRunning } from '../support/links.js';
import { Audit } from './audit.js';
import { soakDisk } from './disk.js';
import { overloadPhase } from './overload.js';
import { Traffic } from './traffic.js';
import { startWorld } from './world.js';

const MIB = 2 ** 20;
const UPSET_EVERY_MS = 500;
/** Growth from the end of the first round, which warms the gateway up, to the end of the last. */
const FLAT = { held: 6 * MIB, descriptors: 4 };
const PIPES_PER_CHILD = 3;
/** Even a server that is upset all the time must answer this share of its calls. */
const LEAST_SUCCESS = 0.5;

const options = {
  calls: { type: 'string', default: '500000' },
  seed: { type: 'string', default: '1' },
  phase: { type: 'string', multiple: true, default: ['main', 'disk', 'overload'] },
};
const { values } = parseArgs({ options });
const [calls, seed] = [Number(values.calls), Number(values.seed)];
if (![calls, seed].every((value) => Number.isSafeInteger(value) && value > 0)) {
  throw new Error('--calls and --seed take whole numbers above 0.');
}

const isShort = calls < 100_000;

const say = (text) => process.stdout.write(`${text}\n`);
const mib = (bytes) => `${(bytes / MIB).toFixed(1)} MiB`;
const listed = (counts) =>
  Object.entries(counts)
    .map(([name, count]) => `${count} ${name}`)
    .join(', ');

/** The Park-Miller generator. The seed fixes the calls and the order of upsets; the timing is the machine's. */
function randomFrom(start) {
  let state = (start % 2_147_483_646) + 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Every kind comes up once before any comes again. */
function* shuffledForEver(names, random) {
  for (;;) {
    const left = [...names];
    while (left.length > 0) yield left.splice(Math.floor(random() * left.length), 1)[0];
  }
}

async function upsetDuring(work, { upsets, counts }, order) {
  const ended = work.then(() => true);
  while (!(await Promise.race([ended, sleep(UPSET_EVERY_MS)]))) {
    const name = order.next().value;
    await upsets[name]();
    counts[name]++;
  }
}

async function checkEnd(world, audit, samples) {
  for (const [gauge, allowed] of Object.entries(FLAT)) {
    const growth = samples.at(-1)[gauge] - samples[0][gauge];
    if (growth > allowed) audit.fault(`growth in ${gauge === 'held' ? 'memory' : gauge}`, growth);
  }
  for (const [server, endings] of Object.entries(audit.endings)) {
    const total = Object.values(endings).reduce((sum, count) => sum + count);
    if ((endings.ok ?? 0) < LEAST_SUCCESS * total) audit.fault('a server that mostly failed', server);
  }
  const { code } = await world.gateway.stop();
  if (code !== 0) audit.fault('an unclean exit', code);
  for (const line of world.loggedFaults) audit.fault('a fault in the log', line);
  const [processes, writes] = [world.processes(), world.writes()];
  const left = processes.filter(isRunning);
  for (const pid of left) audit.fault('a process left behind', pid);
  audit.checkWrites(writes);
  say(`${writes.length} writes ran. ${processes.length} children were started and ${left.length} are left.`);
}

async function mainPhase(audit) {
  const world = await startWorld();
  const traffic = new Traffic(world, audit, randomFrom(seed));
  const order = shuffledForEver(Object.keys(world.upsets), randomFrom(seed + 1));
  const rounds = isShort ? 2 : 10;
  const samples = [];
  let busyMs = 0;
  for (let round = 1; round <= rounds; round++) {
    const began = Date.now();
    await upsetDuring(traffic.runUntil((calls * round) / rounds), world, order);
    busyMs += Date.now() - began;
    const { held, rss, descriptors } = await world.measureAtRest();
    // Which callers have a child of their own just now is a matter of chance, so their pipes are no growth.
    const children = world.processes().filter(isRunning).length;
    samples.push({ held, descriptors: descriptors - PIPES_PER_CHILD * children });
    say(
      `${audit.calls} calls: ${mib(held)} held, ${mib(rss)} resident, ${descriptors} file descriptors, ${children} children`,
    );
  }
  say(`Seed ${seed}: ${audit.calls} calls in ${Math.round(busyMs / 1000)} s, with ${listed(world.counts)}.`);
  for (const server of [...world.servers, ...world.serversWithState])
    say(`  ${server}: ${listed(audit.endings[server] ?? {})}`);
  await checkEnd(world, audit, samples);
}

const audit = new Audit();
const fault = (kind, detail) => audit.fault(kind, detail);
const phases = {
  main: () => mainPhase(audit),
  disk: async () => say(await soakDisk({ seconds: isShort ? 30 : 120, random: randomFrom(seed), fault })),
  overload: () => overloadPhase({ seconds: isShort ? 10 : 30, fault, say }),
};
if (!values.phase.every((name) => Object.hasOwn(phases, name)))
  throw new Error('--phase takes main, disk or overload.');

async function soak() {
  for (const name of values.phase) {
    await phases[name]();
    await cleanUp();
  }
}

const limitMs = 600_000 + 5 * calls;
const stopped = new Promise((resolve) => {
  setTimeout(resolve, limitMs, `it took more than ${Math.round(limitMs / 1000)} s`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, resolve);
});
const why = await Promise.race([soak().catch((error) => error.stack), stopped]);
if (why) audit.fault('an unfinished run', why);
await cleanUp();
for (const [kind, { count, first }] of audit.faults) say(`FAULT, ${count} times: ${kind}: ${JSON.stringify(first)}`);
say(audit.faults.size === 0 ? 'The soak passed.' : 'The soak failed.');
process.exit(audit.faults.size === 0 ? 0 : 1);
