import { chmodSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { freePort, runCli, until } from '../support/gateway.js';
import { serverStatus } from '../support/links.js';
import { beginLogin, logIn, signIn } from '../support/login.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';
import { account, setUp, signedIn, startIssuer, startOAuthVendor } from '../support/oauth-vendor.js';

let shared;

beforeAll(async () => {
  shared = await startOAuthVendor();
});

async function configuredClient() {
  const redirectUri = `http://127.0.0.1:${await freePort()}/back`;
  const auth = { type: 'oauth', clientId: 'team', clientSecret: 'a+b%c:d/secret=', redirectUri };
  const client = { client_id: 'team', client_secret: auth.clientSecret, redirect_uris: [redirectUri] };
  const clients = [{ ...client, grant_types: ['authorization_code', 'refresh_token'] }];
  return { auth, issuerOptions: { clients, registration: false } };
}

test('a gateway names the command to run, picks the login up, and never serves one account the cache of another', async () => {
  const vendor = await startOAuthVendor();
  const user = setUp(vendor, { cache: { ttl: '1h', tools: ['whoami'] } });
  const gateway = await user.serve();
  expect(await gateway.post('/vendor/whoami')).toMatchObject({
    status: 503,
    body: { code: 'login-required', outcome: 'not-run', detail: expect.stringContaining('mcp-rest login vendor') },
  });
  expect((await serverStatus(gateway, 'vendor')).state).toBe('login-required');

  await user.logIn();
  await expect.poll(() => account(gateway)).toBe('ada');
  expect((await gateway.post('/vendor/whoami')).headers['cache-status']).toBe('mcp-rest; hit');
  vendor.issuer.person = 'grace';
  await user.logIn();
  await expect.poll(() => account(gateway)).toBe('grace');
});

test.skipIf(process.platform === 'win32')(
  'the browser is opened, its redirect ends the login, and only the owner can read the grant',
  async () => {
    const [browser, opened] = ['browser', 'opened'].map((name) => join(scratchFolder(), name));
    writeFileSync(opened, '');
    writeFileSync(browser, `#!/bin/sh\nprintf %s "$1" > "${opened}"\n`);
    chmodSync(browser, 0o755);
    const user = setUp(shared);
    const login = await beginLogin(user.args, { env: { ...user.options.env, BROWSER: browser } });
    await expect.poll(() => readFileSync(opened, 'utf8')).toBe(login.page);
    expect(Object.fromEntries(new URL(login.page).searchParams)).toMatchObject({
      code_challenge_method: 'S256',
      resource: shared.url,
      scope: 'read offline_access',
    });

    const redirect = await signIn(login.page);
    expect((await fetch(redirect.replace('state=', 'state=x'))).status).toBe(400);
    expect((await fetch(redirect)).status).toBe(200);
    expect((await login.exited).code).toBe(0);
    const modes = [user.grantFile(), dirname(user.grantFile()), user.stateDir].map(
      (path) => statSync(path).mode & 0o777,
    );
    expect(modes).toEqual([0o600, 0o700, 0o700]);
  },
);

test('a bare URL can be logged in to and then called', async () => {
  const { options } = setUp(shared);
  const before = await runCli(['call', shared.url, 'whoami'], options);
  expect(before).toMatchObject({ code: 1 });
  expect(before.stdout + before.stderr).toContain('mcp-rest login');
  expect((await logIn([shared.url], options)).code).toBe(0);
  expect(await runCli(['call', shared.url, 'whoami'], options)).toMatchObject({ code: 0, stdout: '"ada"\n' });
});

test('a redirect that never comes ends at the deadline, and blocks neither refreshes nor calls', async () => {
  const { issuer, user, gateway } = await signedIn();
  const waiting = await beginLogin(['--no-browser', ...user.args], user.options);
  waiting.paste('not an address');
  await until(() => waiting.stderr.includes('Paste the whole address'));
  issuer.expireTokens();
  expect(await account(gateway)).toBe('ada');
  expect(waiting.code).toBeUndefined();

  const late = await runCli(['login', '--no-browser', '--timeout', '300ms', ...user.args], user.options);
  expect(late).toMatchObject({ code: 1, stderr: expect.stringContaining('timed out') });
  expect(await account(gateway)).toBe('ada');
});

test.each([
  ['another state', (url) => url.searchParams.set('state', 'other'), 'state differs'],
  ['another issuer', (url) => url.searchParams.set('iss', 'http://127.0.0.1:1'), 'ssuer'],
  ['a refusal', (url) => (url.search = url.search.replace(/code=[^&]+/, 'error=access_denied')), 'access_denied'],
])('a redirect with %s fails the login before any token request', async (_, spoil, reason) => {
  const user = setUp(shared);
  const before = shared.issuer.tokenRequests;
  const login = await beginLogin(['--no-browser', ...user.args], user.options);
  const redirect = new URL(await signIn(login.page));
  spoil(redirect);
  login.paste(redirect);
  expect(await login.exited).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
  expect(shared.issuer.tokenRequests).toBe(before);
});

test('with no registration endpoint the error names the setting, and a configured client works', async () => {
  const { auth, issuerOptions } = await configuredClient();
  const { vendor, issuer, user, gateway } = await signedIn(issuerOptions, { auth });
  issuer.expireTokens();
  expect(await account(gateway)).toBe('ada');
  expect(JSON.stringify(user.grant())).not.toContain(auth.clientSecret);
  expect(await setUp(vendor).tryLogIn()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('redirect http://127.0.0.1:3030/callback, and set auth.clientId'),
  });
});

test("a configured client's secret does not follow the server to another issuer until auth.issuer says so", async () => {
  const { auth, issuerOptions } = await configuredClient();
  const vendor = await startOAuthVendor(issuerOptions);
  const user = setUp(vendor, { auth });
  await user.logIn();
  vendor.issuer = await startIssuer(issuerOptions);
  expect(await user.tryLogIn()).toMatchObject({ code: 1, stderr: expect.stringContaining('auth.issuer') });
  expect(vendor.issuer.tokenRequests).toBe(0);

  const moved = setUp(vendor, { auth: { ...auth, issuer: vendor.issuer.url } }, {}, user.stateDir);
  vendor.requests.length = 0;
  const gateway = await moved.serve();
  expect((await account(gateway)).code).toBe('login-required');
  expect(vendor.requests).toEqual([]);
  await moved.logIn();
  await expect.poll(() => account(gateway)).toBe('ada');
});

test("the path's metadata wins over the root's, and the grant goes only to its own issuer", async () => {
  const vendor = await startOAuthVendor();
  const [first, other] = [vendor.issuer, await startIssuer()];
  const root = { resource: new URL(vendor.url).origin, authorization_servers: [other.url] };
  vendor.watch = ({ request, response, headers }) =>
    (request.url === '/.well-known/oauth-protected-resource' && sendJson(response, 200, root)) ||
    (request.url === '/mcp' && !headers.authorization && sendJson(response, 401, {}));
  const user = setUp(vendor);
  await user.logIn();
  expect(user.grant().authority).toMatchObject({ issuer: first.url, resource: vendor.url });

  const gateway = await user.serve();
  vendor.issuer = other;
  expect((await account(gateway)).code).toBe('login-required');
  expect(other.tokenRequests).toBe(0);
});

test('a tool that needs another scope asks for a login, which adds it', async () => {
  const { user, gateway } = await signedIn();
  const { status, body } = await gateway.post('/vendor/write');
  expect({ status, ...body }).toMatchObject({ status: 503, code: 'login-required', outcome: 'not-run' });
  expect(body.detail).toContain('(write)');
  expect(await account(gateway)).toBe('ada');
  await user.logIn();
  expect(user.grant().scope.split(' ').sort()).toEqual(['offline_access', 'read', 'write']);
  await expect.poll(async () => (await gateway.post('/vendor/write')).status).toBe(200);
});

test('a server with no OAuth at all is said to have none', async () => {
  const url = `${await serveOnLoopback((_, response) => sendJson(response, 404, {}))}/mcp`;
  expect(await logIn([url])).toMatchObject({ code: 1, stderr: expect.stringContaining('publishes no OAuth metadata') });
});

test('a server that uses no login is a usage error', async () => {
  const run = await setUp(shared, { auth: 'passthrough' }).tryLogIn();
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('"auth": "oauth"') });
});
