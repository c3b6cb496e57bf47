// LMDB's thread waits for the main one during a transaction, and Node waits for LMDB's thread when it exits.
import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';

/** Once the process has had SIGUSR2, this runs `statement` as soon as a transaction has been asked for. */
const duringTransaction = (statement) => `
  import { createRequire } from 'node:module';
  const lmdb = createRequire(process.argv[1])('lmdb');
  const { open } = lmdb;
  let isArmed = false;
  process.on('SIGUSR2', () => { isArmed = true; });
  lmdb.open = (options) => {
    const root = open(options);
    const begin = root.childTransaction.bind(root);
    root.childTransaction = (work) => {
      if (isArmed) setImmediate(() => { ${statement} });
      isArmed = false;
      return begin(work);
    };
    return root;
  };`;

test.each([
  ['an uncaught exception', "throw new Error('the cause')", 1, 'the cause'],
  ["a host's process.exit", 'process.exit(3)', 'SIGKILL', 'ends by SIGKILL'],
  [
    'an exception that a host does not catch',
    "process.removeAllListeners('uncaughtException'); throw new Error('the cause')",
    'SIGKILL',
    'the cause',
  ],
])('%s during a transaction ends the process', async (_, statement, code, said) => {
  const { url } = await startHttpUpstream({ tools: { write: {} } });
  const gateway = await startGateway({
    config: { mcpServers: { vendor: { url } } },
    nodeArgs: ['--import', `data:text/javascript,${encodeURIComponent(duringTransaction(statement))}`],
  });
  gateway.child.kill('SIGUSR2');
  for (let key = 0; gateway.code === undefined; key++)
    await gateway.post('/vendor/write', {}, { 'idempotency-key': `key-${key}` }).catch(() => {});
  expect(gateway.code).toBe(code);
  expect(gateway.stderr).toContain(said);
});
