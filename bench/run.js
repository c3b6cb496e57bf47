// The benchmark. docs/performance.md gives the method and the options.
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { withMarkedPart } from '../scripts/marked.js';
import { cleanUp } from '../test/support/cleanup.js';
import { inProject } from '../test/support/gateway.js';
import { chart } from './chart.js';
import { compare } from './measure.js';
import { upstreamEntry } from './processes.js';
import { report } from './report.js';
import { measureTimings } from './timings.js';

const { values: options } = parseArgs({
  options: {
    peer: { type: 'string' },
    'peer-name': { type: 'string', default: 'The peer' },
    only: { type: 'string', default: '' },
    seconds: { type: 'string', default: '0.5' },
    rounds: { type: 'string', default: '9' },
    without: { type: 'string' },
    write: { type: 'boolean' },
  },
});
/** Each module may export `loads`, which are run under wrk, and `comparisons`, which measure themselves. */
const MODULES = ['loads', 'routes', 'store', 'load-stalls', 'rows', 'console'];
const modules = await Promise.all(MODULES.map((name) => import(`./${name}.js`)));
const loads = modules.flatMap((module) => module.loads ?? []);
const comparisons = modules.flatMap((module) => module.comparisons ?? []);

const wanted = new RegExp(options.only, 'i');
const rounds = Number(options.rounds);
const fewRounds = Math.ceil(rounds / 3);
const labels = {
  gateway: 'mcp-rest',
  floor: 'The floor',
  official: 'Fastify + official client',
  peer: options['peer-name'],
};

async function prepared(planned) {
  const load = { ...planned, ...(await planned.prepare?.()) };
  const config = {
    ...load.settings,
    mcpServers: { bench: { ...(await upstreamEntry(load.transport)), ...load.server } },
  };
  return { load, setup: { config, peer: options.peer, env: load.env, logLevel: load.logLevel } };
}

const began = performance.now();
const say = (line) => console.error(`${((performance.now() - began) / 1000).toFixed(0).padStart(4)} s  ${line}`);

/** Paths with no target that are held against the same path take turns with one copy of it, which halves their time. */
function groupsOf(chosen) {
  const groups = new Map();
  for (const load of chosen) {
    const key = load.like && !load.target ? `like ${load.like}` : load.name;
    groups.set(key, [...(groups.get(key) ?? []), load]);
  }
  return groups.values();
}

async function measureGroup(group) {
  const [first] = group;
  const own = [];
  for (const planned of group) own.push({ name: planned.name, program: 'gateway', ...(await prepared(planned)) });
  const rivals = (first.against ?? []).filter((name) => (name !== 'peer' || options.peer) && name !== options.without);
  const entrants = [...own, ...rivals.map((name) => ({ ...own[0], name, program: name }))];
  const like = loads.find(({ name }) => name === first.like);
  if (like) entrants.push({ name: 'like', program: 'gateway', ...(await prepared(like)) });
  // A path with no target gets fewer rounds, so that a whole run stays short.
  const seconds = Number(options.seconds) * (first.lengthen ?? 1);
  const found = await compare(entrants, { seconds, rounds: first.target ? rounds : fewRounds });
  const base = found.like ?? found.floor;
  return own.map(({ name, load }) => {
    say(`${name}: ${found[name].cpu.toFixed(1)} against ${base?.cpu.toFixed(1)} µs`);
    const figures = { gateway: found[name], ...Object.fromEntries(rivals.map((rival) => [rival, found[rival]])) };
    return { ...load, figures, base };
  });
}

process.on('SIGINT', () => cleanUp().then(() => process.exit(1)));
try {
  const results = [];
  for (const group of groupsOf(loads.filter(({ name }) => wanted.test(name))))
    results.push(...(await measureGroup(group).finally(cleanUp)));
  const compared = [];
  for (const comparison of comparisons.filter(({ name }) => wanted.test(name))) {
    const { value, base } = await comparison.measure().finally(cleanUp);
    say(`${comparison.name}: ${value.toFixed(1)} against ${base.toFixed(1)} ${comparison.unit}`);
    compared.push({ ...comparison, value, base });
  }
  const found = { results, compared, labels, timings: await measureTimings(wanted, fewRounds) };
  const machine = `Node ${process.versions.node} on ${cpus().length} cores (${cpus()[0].model}); median of ${rounds} rounds of ${options.seconds} s (longer for large results), or of ${fewRounds} for a path with no target.`;
  const figures = `${machine}\n\n${report(found)}`;
  say('Done.');
  console.log(figures);
  if (options.write) {
    const page = inProject('docs/performance.md');
    writeFileSync(page, withMarkedPart(readFileSync(page, 'utf8'), 'figures', figures));
    writeFileSync(inProject('docs/performance.svg'), chart(found));
  }
  process.exitCode = results.some((result) => result.figures.gateway.errors > 0) ? 1 : 0;
} finally {
  await cleanUp();
}
