import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { CLI, freePort, runCli, spawnCli, writeConfig } from '../support/gateway.js';
import { findProgram } from '../support/programs.js';
import { as, batchLines, keysFor, startSite, toolError } from '../support/vendor.js';

let vendor, gateway;
beforeAll(async () => {
  const config = { ...keysFor({ ann: {} }), limits: { batchCalls: 8 } };
  ({ vendor, gateway } = await startSite('memory', { v: { cache: { ttl: '1h' } } }, { config }));
});

const rowsFile = (content) => writeConfig(content, join(scratchFolder(), 'rows.ndjson'));
const doors = {
  alone: () => ['--config', gateway.file],
  'through a gateway': () => ['--gateway', gateway.url, '--api-key', as('ann', 'key').key],
};

describe.each(Object.keys(doors))('mcp-rest call, %s', (door) => {
  const call = (args, options) => runCli(['call', ...doors[door](), 'v', 'read', ...args], options);

  test('prints the result on stdout, or the problem on stderr with exit code 1', async () => {
    const failing = JSON.stringify(vendor.topic().next(toolError).args);
    const [good, bad] = await Promise.all([call(['{"a":"é"}']), call([failing])]);
    expect(good).toMatchObject({ code: 0, stdout: '{"a":"é"}\n', stderr: '' });
    expect([bad.code, bad.stdout, JSON.parse(bad.stderr).code]).toEqual([1, '', 'tool-error']);
  });

  test('runs every row of --input, and exits with 1 if any failed', async () => {
    const content = Buffer.concat([
      Buffer.from('\ufeff{"n":1}\r\n\r\n{"n":\r\n5\r\n'),
      Buffer.from('{"n":"é"}\n{"n":4}', 'latin1'),
    ]);
    const { code, stdout, stderr } = await call(['--input', rowsFile(content)]);
    const bodies = batchLines(stdout).rows.map(({ body }) => body.code ?? body.n);
    expect([code, bodies]).toEqual([1, [1, 'invalid-json', 'invalid-arguments', 'invalid-json', 4]]);
    expect(stderr).toMatch(/^5 rows: 2 succeeded, 3 failed, in [\d.]+ s\.\n$/);
  });

  test('takes an array on stdin, and exits with 0', async () => {
    const { code, stdout } = await call(['--input', '-'], { input: JSON.stringify([{ n: 1 }, { n: 2 }], null, 2) });
    expect([code, batchLines(stdout).rows.map(({ body }) => body.n)]).toEqual([0, [1, 2]]);
  });

  test.each([
    ['is cut off', '[{"n":1},{"n":2},{"n"', 2, 'ends before its closing bracket'],
    ['has too many rows', '{}\n'.repeat(20), 8, 'The rest of the input was not run'],
  ])('keeps the answers that it has when the input %s', async (_, input, answered, cause) => {
    const { code, stdout, stderr } = await call(['--input', '-'], { input });
    expect([code, stdout.match(/"status":200/g).length]).toEqual([1, answered]);
    expect(stderr).toContain(cause);
  });
});

test("--gateway shares the gateway's cache", async () => {
  const { args } = vendor.topic();
  await gateway.post('/v/read', args, as('ann'));
  const { stdout } = await runCli(['call', ...doors['through a gateway'](), 'v', 'read', JSON.stringify(args)]);
  expect(stdout).toBe('{"run":1}\n');
});

test('--input prints in the order of its input, although the first row ends last', async () => {
  const [slow, quick] = [vendor.topic(), vendor.topic()];
  const gate = slow.hold();
  quick.next(() => void setTimeout(gate.open, 100));
  const input = [slow, quick].map(({ args }) => JSON.stringify(args)).join('\n');
  const { stdout } = await runCli(['call', ...doors['through a gateway'](), 'v', 'read', '--input', '-'], { input });
  expect(stdout.match(/"index":\d,"status":200/g).join()).toBe('"index":0,"status":200,"index":1,"status":200');
});

test('a gateway that refuses the key, or is not there, is a failure', async () => {
  const through = (url) => runCli(['call', '--gateway', url, 'v', 'read', '--input', '-'], { input: '{}' });
  const [refused, absent] = await Promise.all([through(gateway.url), through(`http://127.0.0.1:${await freePort()}`)]);
  expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('unauthenticated') });
  expect(absent).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('ECONNREFUSED') });
});

test.each([
  [['v'], 'Usage'],
  [['v', 'read', '[1]'], 'must be a JSON object'],
  [['v', 'read', '{}', '--input', '-'], 'not both'],
  [['v', 'read', '--input', 'absent.ndjson'], 'Cannot read absent.ndjson'],
])('%j is wrong usage', async (args, cause) => {
  expect(await runCli(['call', ...doors.alone(), ...args])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(cause),
  });
});

test('an interrupt ends a run that is waiting for its next row', async () => {
  const run = spawnCli(['call', vendor.url, 'read', '--input', '-']);
  run.child.stdin.write('{"n":1}\n');
  await once(run.child.stdout, 'data');
  expect(await run.stop('SIGINT')).toMatchObject({ code: 1, stderr: expect.stringContaining('Interrupted') });
});

const script = process.platform === 'linux' && findProgram('script');

test.skipIf(!script)('on a terminal it draws a bar that fits, and erases it before the summary', async () => {
  const command = 'stty cols 40; "$NODE" "$CLI" call "$URL" read --input "$ROWS" > /dev/null';
  const env = { PATH: process.env.PATH, NODE: process.execPath, CLI, URL: vendor.url, ROWS: rowsFile('{}\n') };
  const terminal = spawn(script, ['-qec', command, '/dev/null'], {
    env: { ...env, MCP_REST_STATE_DIR: scratchFolder() },
  });
  const frames = (await text(terminal.stdout)).split('\r\x1b[K').filter(Boolean);
  expect(frames[0]).toMatch(/^█+ 100% {2}1 done, 0 failed/);
  expect(frames[0].length).toBeLessThan(40);
  expect(frames.at(-1)).toMatch(/^1 row: 1 succeeded/);
});
