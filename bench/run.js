// The benchmark. docs/performance.md gives the method and the options.
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { withMarkedPart } from '../scripts/marked.js';
import { cleanUp } from '../test/support/cleanup.js';
import { inProject } from '../test/support/gateway.js';
import { chart } from './chart.js';
import { loads } from './loads.js';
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
    rounds: { type: 'string', default: '7' },
    without: { type: 'string' },
    write: { type: 'boolean' },
  },
});
const wanted = new RegExp(options.only, 'i');
const rounds = Number(options.rounds);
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
  return { load, setup: { config, peer: options.peer, logLevel: load.logLevel } };
}

async function measureLoad(planned) {
  const { load, setup } = await prepared(planned);
  const rivals = (load.against ?? []).filter((name) => (name !== 'peer' || options.peer) && name !== options.without);
  const entrants = ['gateway', ...rivals].map((name) => ({ name, load, setup }));
  const like = loads.find(({ name }) => name === load.like);
  if (like) entrants.push({ name: 'like', program: 'gateway', ...(await prepared(like)) });
  const figures = await compare(entrants, { seconds: Number(options.seconds) * (load.slow ? 3 : 1), rounds });
  console.error(`${load.name}: ${entrants.map(({ name }) => `${name} ${figures[name].cpu.toFixed(1)} µs`).join(', ')}`);
  const { like: base = figures.floor, ...shown } = figures;
  return { ...load, figures: shown, base };
}

process.on('SIGINT', () => cleanUp().then(() => process.exit(1)));
try {
  const results = [];
  for (const load of loads.filter(({ name }) => wanted.test(name)))
    results.push(await measureLoad(load).finally(cleanUp));
  const found = { results, labels, timings: await measureTimings(wanted, rounds) };
  const machine = `Node ${process.versions.node} on ${cpus().length} cores (${cpus()[0].model}); median of ${rounds} rounds of ${options.seconds} s.`;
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
