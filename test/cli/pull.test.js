import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { blocks, customers, PAGED, toolsFor } from '../rows/shapes.js';
import { scratchFolder } from '../support/cleanup.js';
import { CLI, runCli, spawnCli, startGateway, writeConfig } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { array, integer, object, string } from '../support/schemas.js';

const tables = {};
let gateway;

const changedSince = ({ all }, { since }) =>
  blocks(all.filter(({ at }) => !since || Date.parse(at) >= Date.parse(since)));
const typed = {
  id: integer,
  zip: string,
  open: { type: 'boolean' },
  price: { type: 'number' },
  tags: array(string),
  at: object({ city: string }),
};

beforeAll(async () => {
  const own = {
    changes: [{ since: string, limit: integer }, changedSince],
    paged_changes: [{ since: string, page: { ...integer, minimum: 1 } }],
    typed: [typed, (_, { table, ...args }) => blocks([args])],
  };
  const { url } = await startHttpUpstream({ tools: toolsFor({ ...PAGED, ...own }, tables) });
  tables.any = {};
  gateway = await startGateway({ config: { mcpServers: { s: { url } } } });
});

function argsFor(table) {
  const name = `t${Object.keys(tables).length}`;
  tables[name] = table;
  return JSON.stringify({ table: name });
}

const doors = { alone: () => ['--config', gateway.file], 'through a gateway': () => ['--gateway', gateway.url] };
const ndjson = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
const pull = (tool, args, options, door = 'through a gateway') =>
  runCli(['pull', ...doors[door](), 's', `list_${tool}`, ...args], options);

describe.each(Object.keys(doors))('mcp-rest pull, %s', (door) => {
  test('prints every row, and a summary', async () => {
    const table = { all: customers(5), size: 2 };
    const { code, stdout, stderr } = await pull('cursor_and_flag', [argsFor(table)], {}, door);
    expect([code, stdout]).toEqual([0, ndjson(table.all)]);
    expect(stderr).toMatch(/^5 rows, 3 pages, 3 vendor calls, in [\d.]+ s\.\n$/);
  });

  test('leaves no output after a failure, and resumes without paying twice', async () => {
    const cwd = scratchFolder();
    const failures = [blocks({ error: 'Try later.' })];
    const table = {
      all: customers(5),
      size: 2,
      intercept: ({ start_cursor }) => (start_cursor === '4' ? failures.pop() : undefined),
    };
    const args = [argsFor(table), '--output', 'out.json', '--resume'];
    const failed = await pull('cursor_and_flag', args, { cwd }, door);
    expect(failed).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/422 tool-error: Try later.*4 rows.*--resume/s),
    });
    expect(existsSync(join(cwd, 'out.json'))).toBe(false);
    expect((await pull('cursor_and_flag', args, { cwd }, door)).stderr).toContain('5 rows, 3 pages, 1 vendor call,');
    expect([JSON.parse(readFileSync(join(cwd, 'out.json'))), readdirSync(cwd)]).toEqual([table.all, ['out.json']]);
  });

  test('types the cells of CSV input by the schema', async () => {
    const input =
      '\ufeffCustomers\r\n;\r\nID;Zip;open;price;tags;at.city;\r\n1;007;TRUE;1,5;"[""a"",""b""]";Malmö;\r\n;;;;;;\r\n2;;false;;c;;\r\n';
    const { stdout } = await pull('typed', ['{"table":"any"}', '--input', '-'], { input }, door);
    expect(stdout).toBe(
      ndjson([
        { id: 1, zip: '007', open: true, price: 1.5, tags: ['a', 'b'], at: { city: 'Malmö' } },
        { id: 2, open: false, tags: ['c'] },
      ]),
    );
  });
});

test('for any split into pages and any kills, --resume gives the rows once each and in order', async () => {
  const runs = fc.record({
    tool: fc.constantFrom('cursor_and_flag', 'pages_from_one_unstated', 'skip_between_nonces'),
    counts: fc.array(fc.integer({ min: 2, max: 9 }), { minLength: 1, maxLength: 2 }),
    size: fc.integer({ min: 1, max: 3 }),
    parallel: fc.constantFrom('1', '3'),
    door: fc.constantFrom(...Object.keys(doors)),
    killAtCalls: fc.array(fc.integer({ min: 2, max: 5 }), { minLength: 1, maxLength: 2 }),
  });
  const isExact = async ({ tool, counts, size, parallel, door, killAtCalls }) => {
    const cwd = scratchFolder();
    let onCall = () => {};
    const pulled = counts.map((count) => ({ all: customers(count), size, intercept: () => void onCall() }));
    writeFileSync(join(cwd, 'in.ndjson'), pulled.map(argsFor).join('\n'));
    const what = counts.length > 1 ? ['--input', 'in.ndjson'] : [argsFor(pulled[0])];
    const args = [...what, '--output', 'out.ndjson', '--resume', '--parallel', parallel];
    for (let calls of killAtCalls) {
      const run = spawnCli(['pull', ...doors[door](), 's', `list_${tool}`, ...args], { cwd });
      onCall = () => --calls === 0 && run.stop('SIGKILL');
      await run.exited;
      // A kill can also come in the middle of a write.
      for (const name of readdirSync(cwd).filter((one) => /partial|resume/.test(one)))
        writeFileSync(join(cwd, name), '{"torn', { flag: 'a' });
    }
    onCall = () => {};
    expect((await pull(tool, args, { cwd }, door)).code).toBe(0);
    const lines = readFileSync(join(cwd, 'out.ndjson'), 'utf8').trim().split('\n');
    expect(lines.map(JSON.parse)).toEqual(pulled.flatMap(({ all }) => all));
  };
  await fc.assert(fc.asyncProperty(runs, isExact), {
    seed: 1,
    numRuns: Number(process.env.PULL_RUNS ?? 4),
    endOnFailure: true,
  });
}, 600_000);

test('--parallel asks for numbered pages before their turn, and keeps their order', async () => {
  const all = customers(9);
  const waiting = [];
  // Pages 2 to 5 are answered only once all four have been asked for, and then last to first.
  const intercept = ({ page }) =>
    page >= 2 && page <= 5
      ? new Promise((resolve) => {
          if (waiting.unshift(() => resolve(blocks(all.slice(page * 2 - 2, page * 2)))) === 4)
            for (const answer of waiting) answer();
        })
      : undefined;
  const { stdout } = await pull('pages_with_no_end_mark', [argsFor({ all, size: 2, intercept }), '--parallel', '4']);
  expect(stdout.trim().split('\n').map(JSON.parse)).toEqual(all);
});

test('--since appends what is new, compares instants, and keeps its mark through an empty pull', async () => {
  const cwd = scratchFolder();
  const asked = [];
  const first = [
    { id: 1, at: '2024-01-01T12:00:00Z' },
    { id: 2, at: '2024-01-01T13:00:00+05:00' },
  ];
  const later = [
    { id: 3, at: '2024-01-01T12:00:00.000Z' },
    { id: 4, at: '2024-01-02T00:00:00Z' },
  ];
  const table = { intercept: ({ since }) => void asked.push(since) };
  const args = [argsFor(table), '--output', 'out.ndjson', '--since', 'since=/at'];
  for (const all of [first, [], [...first, ...later]]) {
    table.all = all;
    expect((await pull('changes', args, { cwd })).code).toBe(0);
  }
  await pull('changes', [argsFor(table), ...args.slice(1).with(1, 'other.ndjson'), '--state', 'out.ndjson.state'], {
    cwd,
  });
  expect(asked).toEqual([undefined, first[0].at, first[0].at, undefined]);
  expect(readFileSync(join(cwd, 'out.ndjson'), 'utf8')).toBe(ndjson([...first, ...later]));
});

test('--since does not move its mark past a change that was made during the pull', async () => {
  const cwd = scratchFolder();
  const old = '2024-01-01T00:00:00Z';
  const all = [1, 2].map((id) => ({ id, at: old }));
  const intercept = async ({ page, since = '' }) => {
    if (since) return blocks(page ? [] : all.filter(({ at }) => at > since));
    // Both rows change once the first has been read.
    for (const row of page === 2 ? all : []) {
      await sleep(5);
      row.at = new Date().toISOString();
    }
    return blocks(all.slice((page ?? 1) - 1, page ?? 1));
  };
  const args = [argsFor({ intercept }), '--output', 'out.ndjson', '--since', 'since=/at'];
  for (const _ of ['first', 'second']) expect((await pull('paged_changes', args, { cwd })).code).toBe(0);
  expect(readFileSync(join(cwd, 'out.ndjson'), 'utf8')).toBe(ndjson([{ id: 1, at: old }, all[1], ...all]));
});

test("--since keeps a server's mark through a rotated key, and from another server of its name", async () => {
  const cwd = scratchFolder();
  const asked = [];
  const run = ({ since }) => {
    asked.push(since);
    return blocks([{ at: 5 }]);
  };
  const tools = { list_changes: { inputSchema: object({ since: integer }), run } };
  const [staging, production] = await Promise.all([startHttpUpstream({ tools }), startHttpUpstream({ tools })]);
  const headers = (key, tenant) => ({ authorization: `Bearer ${key}`, 'x-tenant': tenant });
  for (const s of [
    { url: `${staging.url}?apiKey=old`, headers: headers('old', 'a') },
    { url: `${staging.url}?apiKey=new`, headers: headers('new', 'a') },
    { url: staging.url, headers: headers('new', 'b') },
    { url: production.url, headers: headers('new', 'a') },
  ]) {
    const config = writeConfig({ mcpServers: { s } });
    await runCli(['pull', '--config', config, 's', 'list_changes', '--since', 'since=/at', '--state', 'marks'], {
      cwd,
    });
  }
  expect(asked).toEqual([undefined, 5, undefined, undefined]);
});

test('--since does not move its mark past rows that a limit cut off', async () => {
  const cwd = scratchFolder();
  const json = argsFor({ all: [{ at: 2 }] }).replace('}', ',"limit":1}');
  const { code, stderr } = await pull('changes', [json, '--output', 'out.ndjson', '--since', 'since=/at'], { cwd });
  expect([code, stderr, readdirSync(cwd)]).toEqual([1, expect.stringContaining('fill the limit'), []]);
});

test("--map feeds one pull's rows to the next", async () => {
  const input = '{"id":9007199254740993,"name":"Ann"}\n{"id":2,"name":"Bob"}\n';
  const { stdout } = await pull('typed', ['{"table":"any"}', '--input', '-', '--map', 'zip=/id', '--format', 'csv'], {
    input,
  });
  expect(stdout).toBe('zip\r\n9007199254740993\r\n2\r\n');
});

test.each([
  ['id\n1.23457E+15\n', 'Line 2 of the CSV: "1.23457E+15" under "id" looks like a long number'],
  ['id,zip\n1,a,b\n', 'Line 2 of the CSV has "b" in a column with no name'],
  ['id;price\n1;1.234\n', 'thousands separator'],
  ['zip,price\nTotal,12.5\n', 'Line 2 of the CSV looks like a row of totals'],
  ['1,007\n', 'names no argument'],
  [Buffer.from('zip\nMalmö\n', 'latin1'), 'CSV UTF-8'],
])('CSV that is ambiguous stops the run with its cause (case %#)', async (input, cause) => {
  const run = await pull('typed', ['{"table":"any"}', '--input', '-'], { input });
  expect(run).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
});

test.each([
  [['--output', 'out.txt'], 'ends in .ndjson'],
  [['--resume'], 'needs --output'],
  [['--output', 'old.csv', '--since', 'since=/at'], 'only to an .ndjson file'],
])('%j is wrong usage', async (args, cause) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'old.csv'), 'id\r\n');
  expect(await pull('changes', args, { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});

test('mcp-rest tools shows how each tool pages', async () => {
  const { stdout } = await runCli(['tools', ...doors.alone()]);
  expect(stdout).toMatch(/list_cursor_and_flag +GET, POST +- +cursor \(start_cursor\)\n/);
  expect(stdout).toMatch(/list_changes +GET, POST +- +-\n/);
});

test('a pull that reads a pipe fails if the pull that writes to it does', async () => {
  const cwd = scratchFolder();
  const intercept = ({ start_cursor }) => start_cursor && blocks({ error: 'Try later.' });
  const command = `"${process.execPath}" "${CLI}" pull --gateway ${gateway.url} s`;
  const first = `${command} list_cursor_and_flag '${argsFor({ all: customers(4), size: 2, intercept })}'`;
  const second = `${command} list_typed '{"table": "any"}' --input - --map id=/id --output out.json`;
  const error = await new Promise((resolve) => execFile('sh', ['-c', `${first} | ${second}`], { cwd }, resolve));
  expect(error).toMatchObject({ code: 1, message: expect.stringContaining('The pull failed here') });
  expect(existsSync(join(cwd, 'out.json'))).toBe(false);
});
