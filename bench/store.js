// The disk store: a keyed write, a hit after a restart, and how start-up and hits change as the cache grows.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { Pool } from 'undici';
import { Events } from '../dist/base/events.js';
import { diskStore } from '../dist/store/disk.js';
import { scratchFolder } from '../test/support/cleanup.js';
import { inProject } from '../test/support/gateway.js';
import { small } from './loads.js';
import { median, send } from './measure.js';
import { cpuMicroseconds, startContender, upstreamEntry } from './processes.js';

/** The entries that are asked for. The first half warms each new process up, and the second is measured. */
const ASKED = 30_000;
const DAY = 86_400_000;

async function driveWithKeys(url, { path, body }, seconds) {
  const options = ['-t1', '-c32', `-d${seconds}s`, '-s', inProject('bench/store.lua')];
  const { stdout } = await promisify(execFile)('wrk', [...options, url + path, '--', body, randomUUID()]);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

export const loads = [
  {
    name: 'Keyed write, on disk',
    transport: 'http',
    like: 'Small call, HTTP',
    target: 3,
    ...small,
    drive: driveWithKeys,
  },
];

const argumentsOf = (row) => `{"query":"row ${row}","limit":10}`;

/** Adds the entries of another server, straight to the store, which is several times quicker than through a gateway. */
async function addFiller(stateDir, from, to) {
  const store = diskStore(stateDir, { cacheSize: 1, recordsSize: 2 ** 30, diskCacheSize: 2 ** 31 }, new Events());
  const scope = { server: 'filler', name: 'tool' };
  const { stamp } = await store.cache.lookup(scope, '');
  const entry = { stamp, askedAt: 0, storedAt: Date.now(), etag: 'e', body: small.body, result: small.body };
  for (let start = from; start < to; start += 50_000) {
    const rows = Array.from({ length: Math.min(50_000, to - start) }, (_, index) => String(start + index));
    if ((await Promise.all(rows.map((key) => store.cache.save(scope, key, entry, DAY)))).includes(false)) {
      throw new Error('The store refused an entry.');
    }
  }
  await store.close();
}

/** Asks for each row once, and resolves to the gateway's CPU time for a hit. */
async function hitEach({ url, pid }, from, to) {
  const pool = new Pool(url, { connections: 32 });
  const before = cpuMicroseconds(pid);
  let next = from;
  const ask = async () => {
    while (next < to) {
      const { headers, body } = await pool.request({ method: 'POST', path: small.path, body: argumentsOf(next++) });
      await body.dump();
      if (headers['cache-status'] !== 'mcp-rest; hit') throw new Error(`Not a hit: ${headers['cache-status']}`);
    }
  };
  await Promise.all(Array.from({ length: 32 }, ask));
  await pool.close();
  return (cpuMicroseconds(pid) - before) / (to - from);
}

async function measureRestarts(start) {
  const startMs = [];
  for (let restart = 0; restart < 4; restart++) {
    const gateway = await start();
    startMs.push(gateway.startMs);
    process.kill(gateway.pid);
  }
  const gateway = await start();
  for (let pass = 0; pass < 2; pass++) await hitEach(gateway, 0, ASKED / 2);
  const [cold, hot] = [await hitEach(gateway, ASKED / 2, ASKED), await hitEach(gateway, ASKED / 2, ASKED)];
  process.kill(gateway.pid);
  return { startMs: median([...startMs, gateway.startMs]), cold, hot };
}

async function measureSizes() {
  const stateDir = scratchFolder();
  const bench = { ...(await upstreamEntry('http')), cache: { ttl: '1d', tools: ['small'] } };
  const start = () =>
    startContender('gateway', { config: { mcpServers: { bench } }, env: { MCP_REST_STATE_DIR: stateDir } }, (url) =>
      send(url, small),
    );
  const first = await start();
  const rows = Array.from(
    { length: ASKED },
    (_, row) => `{"server":"bench","tool":"small","arguments":${argumentsOf(row)}}`,
  );
  await send(first.url, { path: '/-/batch', body: rows.join('\n') });
  process.kill(first.pid);
  await addFiller(stateDir, ASKED, 100_000);
  const few = await measureRestarts(start);
  await addFiller(stateDir, 100_000, 1_000_000);
  return { few, many: await measureRestarts(start) };
}

/** The three comparisons share one measurement, because filling the cache takes most of its time. */
let measuring;
const comparison = (name, against, unit, target, pick) => ({
  name,
  against,
  unit,
  target,
  async measure() {
    measuring ??= measureSizes();
    const [value, base] = pick(await measuring);
    return { value, base };
  },
});

const SMALLER = 'with 100,000 entries';

export const comparisons = [
  comparison('Hit from disk, after a restart', 'a hit from memory', 'µs', 2, ({ few }) => [few.cold, few.hot]),
  comparison('Hit from disk, 1,000,000 entries', SMALLER, 'µs', 1.3, ({ few, many }) => [many.cold, few.cold]),
  comparison('Start-up, 1,000,000 entries on disk', SMALLER, 'ms', 1.3, ({ few, many }) => [many.startMs, few.startMs]),
];
