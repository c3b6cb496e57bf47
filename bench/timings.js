// What is measured by the clock, once for each round, rather than under load.
import { cleanUp, cleanupMark } from '../test/support/cleanup.js';
import { runCli, writeConfig } from '../test/support/gateway.js';
import { small } from './loads.js';
import { median, send } from './measure.js';
import { startContender, upstreamEntry } from './processes.js';

const configWith = async (transport, tools) => ({ mcpServers: { bench: await upstreamEntry(transport, tools) } });
const firstAnswer = (name, config) => startContender(name, { config }, (url) => send(url, small));

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function cli(config, args, input) {
  const { code, stderr } = await runCli([...args, '--config', writeConfig(config)], { input });
  if (code !== 0) throw new Error(stderr);
}

/** Each gives a function that makes one measurement, in milliseconds. */
const steps = {
  'Start, empty Fastify app': async () => async () => (await firstAnswer('empty', {})).startMs,
  ...Object.fromEntries(
    [1000, 10_000].flatMap((tools) => {
      const count = tools.toLocaleString('en');
      const step = (measure) => async () => {
        const config = await configWith('http', tools - 8);
        return async () => measure(await firstAnswer('gateway', config));
      };
      return [
        [`Start, ${count} tools`, step(({ startMs }) => startMs)],
        [
          `First document, ${count} tools`,
          step(({ url }) => timed(() => send(url, { method: 'GET', path: '/openapi.json' }))),
        ],
      ];
    }),
  ),
  '`mcp-rest call`, once': async () => {
    const config = await configWith('http');
    return () => timed(() => cli(config, ['call', 'bench', 'small', small.body]));
  },
  '`mcp-rest call --input`, 100,000 rows over stdio': async () => {
    const config = await configWith('stdio');
    return () =>
      timed(() => cli(config, ['call', 'bench', 'small', '--input', '-'], `${small.body}\n`.repeat(100_000)));
  },
};

export async function measureTimings(wanted, rounds) {
  const measures = [];
  for (const [name, prepare] of Object.entries(steps))
    if (wanted.test(name)) measures.push({ name, measure: await prepare(), runs: [] });
  for (let round = 0; round < rounds; round++) {
    for (const { measure, runs } of measures) {
      const mark = cleanupMark();
      runs.push(await measure());
      await cleanUp(mark);
    }
  }
  return measures.map(({ name, runs }) => ({ name, ms: median(runs) }));
}
