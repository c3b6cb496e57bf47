import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { beforeAll, describe, expect, test } from 'vitest';
import { later, scratchFolder } from '../support/cleanup.js';
import { retainedMiB, WEIGHABLE } from '../support/probes.js';
import { findProgram } from '../support/programs.js';
import { startSite } from '../support/vendor.js';

const ROWS = 100_000;
const DISTINCT = 100;
/** Each way about 30 MB: far more than socket buffers hold, or than the gateway may keep. */
const PAD = 'x'.repeat(200);

// urllib sends its whole body before it reads anything.
const URLLIB = `
import shutil, sys, urllib.request
request = urllib.request.Request(sys.argv[1], open(sys.argv[2], 'rb').read(), {'Content-Type': 'application/json'})
shutil.copyfileobj(urllib.request.urlopen(request), sys.stdout.buffer)`;

const clients = [
  {
    name: 'curl, as NDJSON',
    program: findProgram('curl'),
    form: (rows) => rows.join('\n'),
    args: (url, file) => ['-sS', '-H', 'Content-Type: application/x-ndjson', '--data-binary', `@${file}`, url],
  },
  {
    name: "Python's urllib, as an array",
    program: findProgram('python3'),
    form: (rows) => `[${rows}]`,
    args: (url, file) => ['-c', URLLIB, url, file],
  },
];

describe('100,000 rows', () => {
  let gateway;
  beforeAll(async () => {
    const config = { logLevel: 'warn' };
    ({ gateway } = await startSite('memory', { v: { cache: { ttl: '1h' } } }, { config, ...WEIGHABLE }));
    await gateway.post('/v/read');
  });

  for (const { name, program, form, args } of clients) {
    test.skipIf(!program)(`sent by ${name}, are all answered with flat memory`, { timeout: 180_000 }, async () => {
      const file = join(scratchFolder(), 'rows');
      const row = (_, id) =>
        `{"id":${id},"server":"v","tool":"read","arguments":{"n":${id % DISTINCT},"pad":"${PAD}"}}`;
      writeFileSync(file, form(Array.from({ length: ROWS }, row)));
      const before = await retainedMiB(gateway);
      const client = spawn(program, args(`${gateway.url}/-/batch`, file), {
        env: { ...process.env, no_proxy: '*' },
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      later(() => client.kill());

      const answered = new Set();
      const growth = [];
      let last;
      for await (const line of createInterface(client.stdout)) {
        last = JSON.parse(line);
        if (last.summary || last.id !== last.index || last.body.n !== last.id % DISTINCT) continue;
        if (answered.add(last.id).size % 30_000 === 1) growth.push((await retainedMiB(gateway)) - before);
      }
      expect([answered.size, last.summary.succeeded]).toEqual([ROWS, ROWS]);
      expect(Math.max(...growth)).toBeLessThan(12);
    });
  }
});
