import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { Events } from '../../dist/base/events.js';
import { diskStore } from '../../dist/store/disk.js';
import { ageOf } from '../../dist/store/entries.js';
import { mayBeLeased } from '../../dist/store/lease.js';
import { openStore } from '../../dist/store/open.js';
import { later, scratchFolder } from '../support/cleanup.js';
import { inProject, runCli } from '../support/gateway.js';
import { ASYNC, gist, startSite } from '../support/vendor.js';

const HOUR = 3_600_000;
const LIMITS = { cacheSize: 2 ** 20, recordsSize: 2 ** 26, diskCacheSize: 2 ** 23 };
const SCOPE = { server: 's', name: 't' };

function open(folder, limits) {
  const notices = [];
  const events = new Events().on('notice', ({ message }) => notices.push(message));
  const store = diskStore(folder, { ...LIMITS, ...limits }, events);
  later(() => store.close());
  return Object.assign(store, { notices });
}

async function save({ cache }, key, body, keepMs = HOUR) {
  const { stamp } = await cache.lookup(SCOPE, key);
  return cache.save(
    SCOPE,
    key,
    { stamp, askedAt: Date.now(), storedAt: Date.now(), etag: '', body, result: '' },
    keepMs,
  );
}

const bodyOf = async ({ cache }, key) => (await cache.lookup(SCOPE, key)).entry?.body;

const bytesOf = (folder, database) => statSync(join(folder, database, 'data.mdb')).size;

afterEach(() => vi.useRealTimers());

test("the files are their owner's alone", async () => {
  const folder = join(scratchFolder(), 'state');
  await open(folder).close();
  const paths = [folder, ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name))];
  expect(paths.length).toBeGreaterThan(6);
  expect(paths.filter((path) => statSync(path).mode & 0o077)).toEqual([]);
});

test('the cache stays within its size on disk, and evicts the oldest entries', async () => {
  const folder = scratchFolder();
  const store = open(folder);
  const sizes = [100, 1500, 3000, 9000, 70_000];
  for (let round = 0; round < 40; round++) {
    const keys = Array.from({ length: 30 }, (_, index) => round * 30 + index);
    await Promise.all(keys.map((key) => save(store, String(key), 'x'.repeat(sizes[key % 5]))));
  }
  expect(await save(store, 'too large', 'x'.repeat(LIMITS.diskCacheSize / 32))).toBe(false);
  expect(bytesOf(folder, 'cache')).toBeLessThan(LIMITS.diskCacheSize);
  expect(await Promise.all(['0', '1100'].map(async (key) => (await bodyOf(store, key)) !== undefined))).toEqual([
    false,
    true,
  ]);
});

test('expired records are removed, which frees their room', async () => {
  const { records } = open(scratchFolder(), { recordsSize: 100_000 });
  await Promise.all(Array.from({ length: 1200 }, (_, key) => records.set(String(key), 'x', HOUR, 'ann')));
  await expect(records.assertRoom('ann')).rejects.toThrow('limits.recordsSize');
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2 * HOUR, shouldAdvanceTime: true });
  await expect.poll(() => records.assertRoom('ann').then(() => 'room', String), { timeout: 10_000 }).toBe('room');
});

describe('a damaged folder', () => {
  let sound;
  beforeAll(async () => {
    sound = scratchFolder();
    const store = open(sound);
    await store.records.set('order', `paid ${'x'.repeat(100)}`);
    await save(store, 'row', '"cached"');
    await store.close();
  });

  const change = (file, edit) => writeFileSync(file, edit(readFileSync(file)));
  /** The key's first place in the file is in the index. */
  const renameFirst = (bytes, key) => bytes.fill('x', bytes.indexOf(key), bytes.indexOf(key) + 1);
  const damages = {
    'is cut short': [(data) => truncateSync(data, statSync(data).size - 4096), 'is damaged'],
    'is emptied': [(data) => truncateSync(data, 0), 'is damaged'],
    'is missing': [(data) => rmSync(data), 'is damaged'],
    'is overwritten': [(data) => change(data, (bytes) => bytes.fill('junk')), 'is damaged'],
    'has a changed value': [
      (data) => change(data, (bytes) => bytes.fill('f', bytes.indexOf('paid x'), bytes.indexOf('paid x') + 1)),
      'checksum',
    ],
    'has lost a key from its index': [(data) => change(data, (bytes) => renameFirst(bytes, 'order')), 'its index'],
    'has a later format': [
      (data) => writeFileSync(join(data, '../format.json'), '{"version":2}'),
      'Upgrade the gateway',
    ],
  };

  test.each(Object.keys(damages))('whose records file %s is named, refused and left alone', async (kind) => {
    const [damage, remedy] = damages[kind];
    const folder = scratchFolder();
    cpSync(sound, folder, { recursive: true });
    const data = join(folder, 'records', 'data.mdb');
    damage(data);
    const content = () => statSync(data, { throwIfNoEntry: false }) && readFileSync(data, 'hex');
    const before = content();
    const store = open(folder);
    await expect(store.records.get('order')).rejects.toThrow(remedy);
    await expect(store.records.set('order', 'again')).rejects.toThrow(join(folder, 'records'));
    expect(store.notices).toEqual([expect.stringContaining(remedy)]);
    expect(await bodyOf(store, 'row')).toBe('"cached"');
    await store.close();
    expect(content() === before).toBe(true);
  });

  test('that crashes a process is named at the next start, and plain calls go on', async () => {
    const folder = scratchFolder();
    cpSync(sound, folder, { recursive: true });
    // The page that holds the record now says that its rows lie far past the end of the file.
    change(join(folder, 'records', 'data.mdb'), (bytes) => {
      const page = bytes.indexOf('paid x') & ~4095;
      return bytes.fill(0xfe, page + 24, page + 4096);
    });
    writeFileSync(join(folder, 'records', `in-use.${spawnSync(process.execPath, ['-v']).pid}`), '');
    const { gateway } = await startSite('disk', { v: {} }, { env: { MCP_REST_STATE_DIR: folder }, alone: true });
    expect(gateway.stderr).toMatch(/records is damaged \((reading|a part of) data.mdb/);
    expect((await gateway.post('/v/write')).status).toBe(200);
  });

  test('of the cache costs no record', async () => {
    const folder = scratchFolder();
    cpSync(sound, folder, { recursive: true });
    truncateSync(join(folder, 'cache', 'data.mdb'), 10_000);
    const store = open(folder);
    expect([await store.cache.lookup(SCOPE, 'row'), await store.records.get('order')]).toEqual([
      undefined,
      expect.stringMatching(/^paid/),
    ]);
  });

  test('that is removed under a running process is noticed', async () => {
    const folder = scratchFolder();
    const store = open(folder);
    rmSync(join(folder, 'records'), { recursive: true });
    await expect.poll(() => store.problem, { timeout: 10_000 }).toContain('Restart the gateway');
  });
});

test('with a folder that cannot be written, plain calls go on and durable work is refused before it runs', async () => {
  const env = { MCP_REST_STATE_DIR: join(inProject('package.json'), 'state') };
  const servers = { v: { cache: { ttl: '1h' }, rateLimit: '100/1s' }, metered: { rateLimit: '2/1d' } };
  const { vendor, gateway } = await startSite('disk', servers, { env, alone: true });
  const [read, order] = [vendor.topic(), vendor.topic()];
  expect(gist(await gateway.post('/v/read', read.args))).toBe('fwd=bypass 1');
  for (const [path, headers] of [['/v/write', { 'idempotency-key': 'k' }], ['/v/write', ASYNC], ['/metered/write']]) {
    const refused = await gateway.post(path, order.args, headers);
    expect([gist(refused), refused.body.detail]).toEqual([
      '503 overloaded not-run',
      expect.stringContaining('stateDir'),
    ]);
  }
  expect(order.calls).toEqual([]);
  expect(gateway.logs().filter(({ level }) => level === 'error')).toHaveLength(2);
  const check = await runCli(['check', '--config', gateway.file], { env });
  expect([check.code, check.stdout]).toEqual([1, expect.stringContaining('cannot be written')]);
});

const mayMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'none', '/tmp']).status === 0;

test.skipIf(!mayMount)('a full disk refuses new work, keeps serving, and recovers when it has room', () => {
  const folder = scratchFolder();
  const script = `mount -t tmpfs -o size=8m none "$1" && exec "$0" "$2" "$1"`;
  const run = spawnSync('unshare', [
    '-rm',
    'sh',
    '-c',
    script,
    process.execPath,
    folder,
    inProject('test/store/full-disk.js'),
  ]);
  expect([run.status, String(run.stdout)]).toEqual([0, 'recovered\n']);
});

const mayUnshare = spawnSync('unshare', ['-rpf', 'true']).status === 0;

test.skipIf(!mayUnshare)('a second container with the same process id is told so, and does not crash', async () => {
  const script = `
    import { diskStore } from '${new URL('../../dist/store/disk.js', import.meta.url)}';
    console.log(diskStore(process.argv[1], ${JSON.stringify(LIMITS)}, { emit() {} }).problem);
    process.stdin.resume();`;
  const command = ['-rpf', process.execPath, '--input-type=module', '-e', script, scratchFolder()];
  const first = spawn('unshare', command);
  later(() => first.stdin.end());
  expect(String(await once(first.stdout, 'data'))).toBe('undefined\n');
  const { stdout } = await promisify(execFile)('sh', ['-c', 'unshare "$@" </dev/null', 'sh', ...command]);
  expect(stdout).toContain('in use by another container');
});

describe.each(['disk', 'memory'])('when the clock is set back an hour, the store on %s', (kind) => {
  test('keeps no entry fresh, no short window closed and no dead lease alive', async () => {
    const store = await openStore({ store: kind, stateDir: scratchFolder(), limits: LIMITS }, new Events());
    later(() => store.close());
    const spend = (windowMs) => store.spend('budget', { calls: 1, windowMs });
    await Promise.all([
      save(store, 'row', '1'),
      spend(200),
      spend(24 * HOUR),
      store.records.set('lease:dead', '1', 200),
    ]);
    const { entry } = await store.cache.lookup(SCOPE, 'row');
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - HOUR, shouldAdvanceTime: true });

    expect(ageOf(entry)).toBe(Number.POSITIVE_INFINITY);
    await expect.poll(() => bodyOf(store, 'row'), { timeout: 10_000 }).toBeUndefined();
    await expect.poll(() => mayBeLeased(store.records, 'dead')).toBe(false);
    expect([(await spend(200)).granted, (await spend(24 * HOUR)).granted]).toEqual([true, false]);
  });
});
