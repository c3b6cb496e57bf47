import { expect, test } from 'vitest';
import { setUp, startOAuthVendor } from '../support/oauth-vendor.js';

test('a 401 that only the probe gets does not cost the gateway its token', async () => {
  const vendor = await startOAuthVendor();
  const user = setUp(vendor);
  await user.logIn();
  vendor.watch = ({ headers, response }) =>
    headers['mcp-protocol-version'] === '2026-07-28' && response.writeHead(401, { 'www-authenticate': 'Bearer' }).end();
  const gateway = await user.serve();
  expect((await gateway.post('/vendor/whoami')).body).toBe('ada');
  expect(vendor.issuer.refreshes()).toBe(0);
});
