// Runs the commands of docs/nightly-pull.md as they stand, against a vendor with a real authorization server.
import { exec } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { CLI, inProject } from '../support/gateway.js';
import { logIn } from '../support/login.js';
import { startOAuthVendor } from '../support/oauth-vendor.js';
import { findProgram } from '../support/programs.js';
import { array, integer, object, string } from '../support/schemas.js';

const blocks = [...readFileSync(inProject('docs/nightly-pull.md'), 'utf8').matchAll(/^```sh\n(.*?)^```$/gms)].map(
  ([, text]) => text,
);

test.skipIf(!findProgram('sqlite3'))('the guide leads from a login to rows in SQLite, and stops at drift', async () => {
  const vendor = await startOAuthVendor();
  const customers = [
    { id: '1', name: 'A "B", C', updated_at: '2024-01-03' },
    { id: '2', name: 'Bob', updated_at: '2024-01-01' },
    { id: '9007199254740993', name: 'Cy', updated_at: '2024-01-02' },
  ];
  const resultOf = (row) => object({ customers: array(object(row)), next_cursor: string });
  vendor.tools.list_customers = {
    inputSchema: object({ cursor: string, updated_after: string }),
    outputSchema: resultOf({ id: integer, name: string }),
    run({ cursor = 0, updated_after = '' }) {
      const rows = customers.filter(({ updated_at }) => updated_at > updated_after).slice(cursor);
      const page = { customers: rows.slice(0, 2), next_cursor: rows.length > 2 ? `${Number(cursor) + 2}` : undefined };
      return JSON.stringify({ content: [], structuredContent: page }).replace(/"id":"(\d+)"/g, '"id":$1');
    },
  };
  const cwd = scratchFolder();
  symlinkSync(CLI, join(cwd, 'mcp-rest'));
  const env = {
    PATH: [cwd, dirname(process.execPath), process.env.PATH].join(delimiter),
    VENDOR_URL: vendor.url,
    MCP_REST_STATE_DIR: cwd,
  };
  const run = (script) => promisify(exec)(`set -e\n${script}`, { cwd, env });

  let last;
  for (const block of blocks) {
    const [command, subcommand, ...args] = block.trim().split(' ');
    last = await (command === 'mcp-rest' && subcommand === 'login' ? logIn(args, { cwd, env }) : run(block));
  }
  expect(last.stdout).toBe('1|A "B", C\n2|Bob\n9007199254740993|Cy\n');

  Object.assign(customers[1], { name: 'Rob', updated_at: '2024-01-04' });
  expect((await run('sh pull.sh')).stderr).toContain('1 row, 1 page, 1 vendor call');
  expect((await run(blocks.at(-1))).stdout).toBe(last.stdout.replace('Bob', 'Rob'));

  const calls = vendor.calls.length;
  vendor.tools.list_customers.outputSchema = resultOf({ id: integer });
  await expect(run('sh pull.sh')).rejects.toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/BREAKING.*name is gone/),
  });
  expect(vendor.calls.length).toBe(calls);
});
