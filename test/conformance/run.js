// Holds the built gateway to the official suite's client scenarios, and exits with 1 on any miss.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { availableParallelism } from 'node:os';
import { cleanUp } from '../support/cleanup.js';
import { CLI } from '../support/gateway.js';
import { play } from './play.js';
import { installSuite, NODE_ADVICE, requiredScenarios, runSuite, suiteNode } from './suite.js';

/** Each revision, with the scenarios that the gateway must pass beyond those that it requires. */
const REVISIONS = {
  '2026-07-28': ['auth/client-credentials-basic', 'auth/client-credentials-jwt'],
  '2025-11-25': [],
};

const say = (line) => process.stdout.write(`${line}\n`);

let freeTurns = availableParallelism() + 1;
const waiting = [];

async function inTurn(work) {
  if (freeTurns > 0) freeTurns--;
  else await new Promise((resolve) => waiting.push(resolve));
  return work().finally(() => (waiting.length > 0 ? waiting.shift()() : freeTurns++));
}

/** Plays the wanted scenarios as client.js hands them over, and notes each one's faults. */
async function startPlayer(wanted, faults) {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    const chunks = [];
    socket.on('data', (chunk) => chunks.push(chunk));
    socket.on('end', async () => {
      const scenario = JSON.parse(Buffer.concat(chunks));
      if (wanted.includes(scenario.name)) {
        faults.set(scenario.name, []);
        await inTurn(() => play(scenario)).catch((error) => faults.set(scenario.name, [error.message]));
      }
      socket.end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.unref().address().port;
}

async function judge(revision, extras) {
  const required = requiredScenarios(revision);
  const faults = new Map();
  const { code, checks } = await runSuite(revision, await startPlayer([...required, ...extras], faults));
  const passes = (name) => {
    const found = (status) =>
      (checks.get(name) ?? [])
        .filter((check) => check.status === status)
        .map((check) => `${check.id}: ${check.errorMessage ?? check.description}`);
    const misses = [...(faults.get(name) ?? ['It was not played.']), ...found('FAILURE')];
    if (found('SUCCESS').length === 0) misses.push('No check passed.');
    for (const miss of misses) say(`FAILED  ${revision} ${name}: ${miss}`);
    for (const warning of found('WARNING')) say(`warning ${revision} ${name}: ${warning}`);
    return misses.length === 0;
  };
  const total = (label, names) => {
    const passed = names.filter(passes).length;
    if (names.length > 0) say(`${label}: ${passed}/${names.length}`);
    return passed === names.length;
  };
  return [total(`Required for ${revision}`, required), total('Client credentials', extras), code === 0].every(Boolean);
}

const obstacle = (!suiteNode && NODE_ADVICE) || (!existsSync(CLI) && 'Build the gateway first: npm run build');
if (obstacle) {
  process.stderr.write(`${obstacle}\n`);
  process.exit(2);
}
installSuite();
try {
  for (const [revision, extras] of Object.entries(REVISIONS))
    if (!(await judge(revision, extras))) process.exitCode = 1;
} finally {
  await cleanUp();
}
