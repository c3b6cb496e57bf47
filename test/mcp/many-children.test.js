import { expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { serve } from '../support/links.js';

const CHILDREN = 100;

/** Prints how often the gateway listed /proc. */
const COUNTS_READINGS = `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  const { readdirSync } = fs;
  let readings = 0;
  fs.readdirSync = (path, options) => {
    if (path === '/proc') readings++;
    return readdirSync(path, options);
  };
  syncBuiltinESMExports();
  process.on('exit', () => fs.writeSync(1, String(readings)));`;

const servers = (version) =>
  Object.fromEntries(
    Array.from({ length: CHILDREN }, (_, index) => [
      `child${index}`,
      { type: 'lines', command: 'cat', env: { VERSION: version }, tools: { [version]: {} } },
    ]),
  );

test.skipIf(process.platform !== 'linux')('children that stop together share their readings of /proc', async () => {
  const nodeArgs = ['--import', `data:text/javascript,${encodeURIComponent(COUNTS_READINGS)}`];
  const gateway = await serve(servers('old'), {}, { nodeArgs });
  await gateway.reconfigure({ mcpServers: servers('new') });
  await until(async () => (await gateway.get('/-/status')).body.servers.every(({ state }) => state === 'up'));
  const { code, stdout } = await gateway.stop();
  expect(code).toBe(0);
  // Twice that many children were stopped.
  expect(Number(stdout)).toBeGreaterThan(0);
  expect(Number(stdout)).toBeLessThan(CHILDREN / 2);
});
