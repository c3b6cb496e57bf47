// The official conformance suite. It needs a newer Node than the gateway does, so it is no development dependency.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { parse } from 'yaml';
import { scratchFolder } from '../support/cleanup.js';
import { inProject } from '../support/gateway.js';

const PACKAGE = '@modelcontextprotocol/conformance';
const VERSION = '0.2.0-alpha.12';
const LEAST_NODE = 22;
/** The suite counts a scenario's wait for its turn as well. */
const TIMEOUT_MS = 600_000;

const prefix = inProject(`.tools/conformance-${VERSION}`);
const inSuite = (path) => join(prefix, 'node_modules', PACKAGE, path);

export const suiteNode =
  Number.parseInt(process.versions.node, 10) >= LEAST_NODE ? process.execPath : process.env.NEWER_NODE;

export const NODE_ADVICE = `The conformance suite needs Node ${LEAST_NODE} or later. Run this with one, or set NEWER_NODE to the path of one.`;

export function installSuite() {
  // npm writes the lock file last, so an install that was cut short is made again.
  if (existsSync(join(prefix, 'package-lock.json')) && existsSync(inSuite('dist/index.js'))) return;
  mkdirSync(prefix, { recursive: true });
  const quietly = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  execFileSync('npm', ['install', '--prefix', prefix, ...quietly, `${PACKAGE}@${VERSION}`], { stdio: 'inherit' });
}

export const requiredScenarios = (revision) =>
  parse(readFileSync(inSuite(`requirements/${revision}.yaml`), 'utf8')).client;

/** Runs a revision's scenarios with client.js. Resolves to the suite's exit code, and its checks by scenario. */
export async function runSuite(revision, port) {
  const results = scratchFolder();
  const args = ['--import', './loopback.js', inSuite('dist/index.js'), 'client', '--requirements', revision];
  args.push('--command', `node client.js ${port}`, '--timeout', String(TIMEOUT_MS), '--output-dir', results);
  const options = { cwd: inProject('test/conformance'), maxBuffer: 2 ** 26 };
  const error = await new Promise((resolve) => execFile(suiteNode, args, options, resolve));
  const files = readdirSync(results, { recursive: true }).filter((file) => basename(file) === 'checks.json');
  if (files.length === 0) throw new Error('The suite did not run.', { cause: error });
  const checks = files.map((file) => [
    dirname(file).replace(/-\d{4}-\d\d-\d\dT.*$/, ''),
    JSON.parse(readFileSync(join(results, file), 'utf8')),
  ]);
  return { code: error?.code ?? 0, checks: new Map(checks) };
}
