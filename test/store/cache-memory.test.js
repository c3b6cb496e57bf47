import { expect, test } from 'vitest';
import { textResult } from '../support/http-upstream.js';
import { retainedMiB, WEIGHABLE } from '../support/probes.js';
import { startSite } from '../support/vendor.js';

const CACHE_MIB = 8;

test.each([
  ['small', 4000],
  ['large', 200_000],
])("ten times the cache's size in %s results leaves memory flat", async (_, bytes) => {
  const config = { limits: { cacheSize: `${CACHE_MIB}MiB` }, logLevel: 'warn' };
  const { vendor, gateway } = await startSite('memory', { v: { cache: { ttl: '1h' } } }, { config, ...WEIGHABLE });
  vendor.tools.read.run = ({ row }) => textResult(String(row).padEnd(bytes, 'x'));
  // An entry holds a result twice: as the body, and as it came.
  const perCache = Math.ceil((CACHE_MIB * 2 ** 20) / (2 * bytes));
  let row = 0;
  async function fill(times) {
    const rows = Array.from({ length: perCache * times }, () => ({
      server: 'v',
      tool: 'read',
      arguments: { row: ++row },
    }));
    expect((await gateway.post('/-/batch', rows)).text.slice(-100)).toContain('"failed":0');
    return retainedMiB(gateway);
  }
  const full = await fill(1);
  expect((await fill(10)) - full).toBeLessThan(CACHE_MIB / 2);
  const status = async (args) => (await gateway.post('/v/read', args)).headers['cache-status'];
  expect([await status({ row }), await status({ row: 1 })]).toEqual(['mcp-rest; hit', 'mcp-rest; fwd=miss']);
});
