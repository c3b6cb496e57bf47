import { expect, test } from 'vitest';
import { chromiumPath, startBrowser } from '../support/browser.js';
import { startSite } from '../support/vendor.js';

test.skipIf(!chromiumPath)('Chromium shows no copy of its own after a write or a purge', async () => {
  const { gateway, vendor } = await startSite('memory', { s: { cache: { ttl: '1h' } } });
  const page = await (await startBrowser())(`${gateway.url}/-/health`);
  const path = `/s/read?topic=${vendor.topic().args.topic}`;
  const read = () => page.evaluate(async (url) => (await (await fetch(url)).json()).run, path);
  const seen = [await read(), await read()];
  await gateway.post('/s/write');
  seen.push(await read());
  await gateway.delete('/-/cache');
  seen.push(await read());
  expect(seen).toEqual([1, 1, 2, 3]);
});
