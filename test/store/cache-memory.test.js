import { expect, test, vi } from 'vitest';
import { textResult } from '../support/http-upstream.js';
import { retainedMiB, WEIGHABLE } from '../support/probes.js';
import { startSite } from '../support/vendor.js';

const CACHE_MIB = 8;

// Filling the cache with tiny results takes 18,000 calls.
vi.setConfig({ testTimeout: 240_000 });

test.each([
  ['memory', 10],
  ['memory', 8000],
  ['disk', 200_000],
])('a full cache on %s, of results of %i bytes, takes the memory that it is allowed', async (store, bytes) => {
  const config = { limits: { cacheSize: `${CACHE_MIB}MiB` }, logLevel: 'warn' };
  const servers = { v: { cache: { ttl: '1h' } } };
  const { vendor, gateway } = await startSite(store, servers, { config, alone: true, ...WEIGHABLE });
  vendor.tools.read.run = ({ row }) => textResult(String(row).padEnd(bytes, 'x'));
  const perCache = Math.ceil((CACHE_MIB * 2 ** 20) / (bytes + 700));
  async function readRows(count, headers) {
    const rows = Array.from({ length: count }, (_, row) => ({ server: 'v', tool: 'read', arguments: { row } }));
    expect((await gateway.post('/-/batch', rows, headers)).text.slice(-100)).toContain('"failed":0');
    return retainedMiB(gateway);
  }
  const empty = await readRows(Math.min(perCache, 3000), { 'cache-control': 'no-store' });
  const rows = Math.ceil(1.3 * perCache);
  const taken = (await readRows(rows)) - empty;
  expect(taken / CACHE_MIB).toBeGreaterThan(0.6);
  expect(taken / CACHE_MIB).toBeLessThan(1.2);
  // Each result is held once, or this one would have been evicted.
  const { headers } = await gateway.post('/v/read', { row: Math.ceil(rows - 0.8 * perCache) });
  expect(headers['cache-status']).toBe('mcp-rest; hit');
});
