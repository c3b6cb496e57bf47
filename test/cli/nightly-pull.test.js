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
import { integer, object, string } from '../support/schemas.js';

const blocks = [...readFileSync(inProject('docs/nightly-pull.md'), 'utf8').matchAll(/^```sh\n(.*?)^```$/gms)].map(
  ([, text]) => text,
);

test.skipIf(!findProgram('sqlite3'))('the guide leads from a login to rows in SQLite, and stops at drift', async () => {
  const vendor = await startOAuthVendor();
  vendor.tools.get_customer = {
    inputSchema: object({ id: integer }),
    outputSchema: object({ id: integer, name: string }),
    run: (_, { raw }) =>
      `{"content":[],"structuredContent":{"id":${/"arguments":\{"id": ?(\d+)/.exec(raw)[1]},"name":"A \\"B\\", C"}}`,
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
  expect(last.stdout).toBe('1|A "B", C\n2|A "B", C\n9007199254740993|A "B", C\n');

  const calls = vendor.calls.length;
  vendor.tools.get_customer.outputSchema = object({ id: integer });
  await expect(run('sh pull.sh')).rejects.toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/BREAKING.*name is gone/),
  });
  expect(vendor.calls.length).toBe(calls);
});
