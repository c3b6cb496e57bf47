import { renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { refuse, tokenOf } from '../support/credentials.js';
import { until, writeConfig } from '../support/gateway.js';
import { gate } from '../support/links.js';
import { sendJson } from '../support/loopback-server.js';
import { account, callAcrossExpiries, setUp, signedIn, startOAuthVendor } from '../support/oauth-vendor.js';

const many = (count, gateway) => Promise.all(Array.from({ length: count }, () => account(gateway)));

/** A gateway that is renewing a token that has not expired, at an issuer that answers when `slow` opens. */
async function whileRenewing() {
  const vendor = await startOAuthVendor();
  const { issuer } = vendor;
  const user = setUp(vendor);
  await user.logIn();
  const gateway = await user.serve();
  const slow = gate();
  issuer.beforeToken = () => slow;
  const grant = user.grant();
  renameSync(writeConfig({ ...grant, token: { ...grant.token, renewAt: 0 } }), user.grantFile());
  await until(async () => (await account(gateway)) === 'ada' && issuer.tokenRequests === 2);
  return { issuer, user, gateway, slow };
}

test('after a restart, fifty callers on two processes cross several expiries with no failure and no revoked grant', async () => {
  const { issuer, user, gateway } = await signedIn({ seconds: 2 });
  expect(await account(gateway)).toBe('ada');
  expect((await gateway.stop()).code).toBe(0);
  const gateways = await Promise.all([user.serve(), user.serve()]);
  expect(await callAcrossExpiries(gateways, issuer)).toEqual(['"ada"']);
  expect(issuer.refused).toEqual([]);
});

test('calls on two processes that meet an expired token cause one refresh, which is saved before it is used', async () => {
  const { vendor, issuer, user, gateway } = await signedIn();
  const second = await user.serve();
  const old = user.grant().token.access;
  const unsaved = [];
  vendor.watch = (call) =>
    void (![old, user.grant().token.access].includes(tokenOf(call)) && unsaved.push(call.method));
  issuer.expireTokens();
  expect((await Promise.all([many(10, gateway), many(10, second)])).flat()).toEqual(Array(20).fill('ada'));
  expect(issuer.refreshes()).toBe(1);
  expect(user.grant().refreshToken).toBe(issuer.refreshTokens[1]);
  expect(unsaved).toEqual([]);
});

test('a token is refreshed before it expires, and a slow issuer holds up no call meanwhile', async () => {
  const { issuer, user, gateway, slow } = await whileRenewing();
  expect(await many(5, gateway)).toEqual(Array(5).fill('ada'));
  slow.open();
  await expect.poll(() => user.grant().refreshToken).not.toBe(issuer.refreshTokens[0]);
  expect(issuer.granted).toEqual(['authorization_code', 'refresh_token']);
});

test('a stop during a refresh waits to save it', async () => {
  const { issuer, user, gateway, slow } = await whileRenewing();
  const stopped = gateway.stop();
  await until(() => gateway.stderr.includes('Stopping'));
  // Time for a gateway that does not wait to be gone.
  await sleep(300);
  slow.open();
  expect((await stopped).code).toBe(0);
  expect(issuer.refreshTokens).toEqual([expect.any(String), user.grant().refreshToken]);
});

test('an issuer that is down is a passing 503, and the grant survives it', async () => {
  const { issuer, gateway } = await signedIn();
  issuer.beforeToken = (_, response) => sendJson(response, 503, 'down for maintenance');
  issuer.expireTokens();
  expect(await gateway.post('/vendor/whoami')).toMatchObject({
    status: 503,
    headers: { 'retry-after': '1' },
    body: { code: 'upstream-unavailable', outcome: 'not-run' },
  });
  issuer.beforeToken = undefined;
  await expect.poll(() => account(gateway)).toBe('ada');
});

test('a 401 is met with one refresh, and a second with login-required', async () => {
  const { vendor, issuer, gateway } = await signedIn();
  vendor.watch = (call) => call.method === 'tools/call' && refuse(call);
  expect(await account(gateway)).toMatchObject({ code: 'login-required', outcome: 'not-run' });
  expect(vendor.requests.filter(({ method }) => method === 'tools/call')).toHaveLength(2);
  expect(issuer.refreshes()).toBe(1);
});

test('a revoked grant is login-required and is not sent again, even after a restart, until a new login', async () => {
  const { issuer, user, gateway } = await signedIn();
  await issuer.revokeGrant();
  issuer.expireTokens();
  const required = { code: 'login-required', detail: expect.stringMatching(/invalid_grant.*mcp-rest login vendor/) };
  expect(await account(gateway)).toMatchObject(required);
  const second = await user.serve();
  expect((await account(second)).code).toBe('login-required');
  expect(issuer.refused).toEqual(['invalid_grant']);
  await user.logIn();
  await expect.poll(() => Promise.all([gateway, second].map(account))).toEqual(['ada', 'ada']);
});

test('a grant that is deleted is no longer used', async () => {
  const { user, gateway } = await signedIn();
  rmSync(user.grantFile());
  await expect.poll(async () => (await account(gateway)).code).toBe('login-required');
});

test('a refresh that cannot be saved is not used, and is saved when that can be done', async () => {
  const [folder, state] = [scratchFolder(), join(scratchFolder(), 'state')];
  const pointStateAt = (target) => {
    symlinkSync(target, `${state}-next`);
    renameSync(`${state}-next`, state);
  };
  pointStateAt(folder);
  const vendor = await startOAuthVendor();
  const { issuer } = vendor;
  const user = setUp(vendor, {}, {}, state);
  await user.logIn();
  const gateway = await user.serve();

  issuer.beforeToken = () => pointStateAt(gateway.file);
  issuer.expireTokens();
  expect((await gateway.post('/vendor/whoami')).status).toBe(503);
  expect(vendor.calls).toEqual([]);
  pointStateAt(folder);
  await expect.poll(() => account(gateway)).toBe('ada');
  expect(issuer.refreshTokens).toEqual([expect.any(String), user.grant().refreshToken]);
});
