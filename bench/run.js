// The benchmark. docs/performance.md gives the method and the options.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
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
    seconds: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '5' },
    without: { type: 'string' },
    write: { type: 'boolean' },
  },
});
/** Each module may export `loads`, which are run under wrk, and `comparisons`, which measure themselves. */
const MODULES = ['loads', 'routes', 'store', 'load-stalls', 'rows', 'console'];
const modules = await Promise.all(
  MODULES.filter((name) => existsSync(inProject(`bench/${name}.js`))).map((name) => import(`./${name}.js`)),
);
const loads = modules.flatMap((module) => module.loads ?? []);
const comparisons = modules.flatMap((module) => module.comparisons ?? []);

const wanted = new RegExp(options.only, 'i');
const rounds = Number(options.rounds);
const fewRounds = Math.ceil(rounds / 2);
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

async function measureLoad(planned) {
  const { load, setup } = await prepared(planned);
  const rivals = (load.against ?? []).filter((name) => (name !== 'peer' || options.peer) && name !== options.without);
  const entrants = ['gateway', ...rivals].map((name) => ({ name, load, setup }));
  const like = loads.find(({ name }) => name === load.like);
  if (like) entrants.push({ name: 'like', program: 'gateway', ...(await prepared(like)) });
  // A path with no target gets fewer rounds, so that a whole run stays short.
  const plan = { seconds: Number(options.seconds) * (load.slow ? 2 : 1), rounds: load.target ? rounds : fewRounds };
  const figures = await compare(entrants, plan);
  console.error(`${load.name}: ${entrants.map(({ name }) => `${name} ${figures[name].cpu.toFixed(1)} µs`).join(', ')}`);
  const { like: base = figures.floor, ...shown } = figures;
  return { ...load, figures: shown, base };
}

process.on('SIGINT', () => cleanUp().then(() => process.exit(1)));
try {
  const results = [];
  for (const load of loads.filter(({ name }) => wanted.test(name)))
    results.push(await measureLoad(load).finally(cleanUp));
  const compared = [];
  for (const comparison of comparisons.filter(({ name }) => wanted.test(name))) {
    const { value, base } = await comparison.measure().finally(cleanUp);
    console.error(`${comparison.name}: ${value.toFixed(1)} against ${base.toFixed(1)} ${comparison.unit}`);
    compared.push({ ...comparison, value, base });
  }
  const found = { results, compared, labels, timings: await measureTimings(wanted, fewRounds) };
  const machine = `Node ${process.versions.node} on ${cpus().length} cores (${cpus()[0].model}); median of ${rounds} rounds of ${options.seconds} s, or of ${fewRounds} for a path with no target.`;
  const figures = `${machine}\n\n${report(found)}`;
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
