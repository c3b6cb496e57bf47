import { readFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { runCli, startGateway, writeConfig } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { as, keysFor } from '../support/vendor.js';

const linesOf = (file) => readFileSync(file, 'utf8').trim().split('\n');

async function configWith(audit) {
  const { url } = await startHttpUpstream({ tools: { pay: {} } });
  return {
    audit,
    mcpServers: { bank: { url } },
    ...keysFor({ ops: { admin: true }, guest: { allow: ['bank/get_*'] } }),
  };
}

test('each call, refusal, purge and reload has a line, and arguments appear only when asked for', async () => {
  const file = join(scratchFolder(), 'audit.ndjson');
  const config = await configWith({ file });
  const gateway = await startGateway({ config });
  await gateway.post('/bank/pay', { to: 'private' }, as('ops'));
  await gateway.post('/bank/pay', { to: 'private' }, as('guest'));
  await gateway.get('/bank/pay?to=private', as('stranger'));
  await gateway.delete('/-/cache/bank', as('ops'));
  await gateway.reconfigure('{');
  renameSync(file, `${file}.1`);
  await gateway.reconfigure({ ...config, audit: { file, arguments: true } });
  await gateway.post('/bank/pay', '{"id":\n9007199254740993}', as('ops'));
  await gateway.stop();

  const from = '127.0.0.1';
  expect(linesOf(`${file}.1`).map(JSON.parse)).toMatchObject([
    { event: 'call', caller: 'key:ops', from, server: 'bank', tool: 'pay', status: 200 },
    { event: 'call', caller: 'key:guest', from, server: 'bank', tool: 'pay', status: 403, outcome: 'not-run' },
    { event: 'refusal', from, method: 'GET', path: '/bank/pay', status: 401, code: 'unauthenticated' },
    { event: 'purge', caller: 'key:ops', from, server: 'bank' },
    { event: 'reload', accepted: false },
  ]);
  expect(readFileSync(`${file}.1`, 'utf8')).not.toMatch(/private|secret-key/);
  expect(linesOf(file)).toEqual([
    expect.stringContaining('"event":"reload","accepted":true'),
    expect.stringContaining('"arguments":{"id": 9007199254740993}}'),
  ]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

test('a file that cannot be opened stops the start, and a full disk is logged while calls go on', async () => {
  const missing = writeConfig(await configWith({ file: join(scratchFolder(), 'missing', 'audit') }));
  const { code, stderr } = await runCli(['--port', '0', '--config', missing]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('Cannot open the audit file')]);

  const gateway = await startGateway({ config: await configWith({ file: '/dev/full' }) });
  for (const _ of [1, 2]) expect((await gateway.post('/bank/pay', {}, as('ops'))).status).toBe(200);
  await expect.poll(() => gateway.stderr).toContain('The audit file cannot be written');
});
