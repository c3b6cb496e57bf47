import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync } from 'node:fs';
import { expect, test } from 'vitest';
import { later, scratchFolder } from '../support/cleanup.js';
import { CLI, freePort, until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';

/** A row leaves one line, and this name makes the line long. */
const TOOL = 't'.repeat(8000);

async function startLoggingTo(stderr) {
  const upstream = await startHttpUpstream({ tools: { [TOOL]: { inputSchema: { type: 'object', required: ['a'] } } } });
  const port = await freePort();
  const env = { MCP_REST_STATE_DIR: scratchFolder() };
  const child = spawn(process.execPath, [CLI, '--port', port, upstream.url], {
    env,
    stdio: ['ignore', 'ignore', stderr],
  });
  later(() => child.kill('SIGKILL'));
  const text = async (path, init) => (await fetch(`http://127.0.0.1:${port}${path}`, init)).text();
  await until(async () => (await text('/-/ready').catch(() => '')).includes('ready'));
  return {
    child,
    fillLog: () => text('/-/batch', { method: 'POST', body: Buffer.from(`{"tool":"${TOOL}"}\n`.repeat(1000)) }),
    dropped: async () => Number(/^mcp_rest_log_lines_dropped_total (\d+)/m.exec(await text('/-/metrics'))[1]),
  };
}

async function exitCodeOnStop(child) {
  child.kill();
  return (await once(child, 'exit'))[0];
}

test.skipIf(!existsSync('/dev/full'))(
  'with the log on a full disk it serves, counts the lines, and stops',
  async () => {
    const { child, fillLog, dropped } = await startLoggingTo(openSync('/dev/full', 'w'));
    expect(await fillLog()).toContain('"total":1000');
    await expect.poll(dropped).toBeGreaterThan(1000);
    expect(await exitCodeOnStop(child)).toBe(0);
  },
);

test('with a log that nobody reads it serves and stops, and it says what was lost once someone does', async () => {
  const { child, fillLog, dropped } = await startLoggingTo('pipe');
  expect(await fillLog()).toContain('"total":1000');
  const lost = await dropped();
  expect(lost).toBeGreaterThan(0);

  let log = '';
  child.stderr.on('data', (chunk) => (log += chunk));
  await until(() => log.includes(`"dropped":${lost},`));
  child.stderr.pause();
  await fillLog();
  expect(await exitCodeOnStop(child)).toBe(0);
});
