import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { beforeAll, describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath, startSharedPage } from '../support/browser.js';
import { later, scratchFolder } from '../support/cleanup.js';
import { freePort, startGateway, until } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';
import { findProgram } from '../support/programs.js';
import { redisServer, startRedis } from '../support/redis.js';
import { startCrm } from './crm.js';

const nginxPath = findProgram('nginx');

const KEYS = {
  ops: { key: 'key-of-the-admin', admin: true },
  billing: { key: 'key-of-billing', allow: ['crm/get_*'] },
  pager: { key: 'key-of-the-monitor', monitor: true },
};

/** Serves `port` under /tools, and passes that prefix on. Under /bare it takes the prefix off. */
async function startNginx(port) {
  const [folder, own] = [scratchFolder(), await freePort()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${temporary.join(' ')}
      server {
        listen 127.0.0.1:${own};
        location /tools/ { proxy_pass http://127.0.0.1:${port}; }
        location /bare/ { proxy_pass http://127.0.0.1:${port}/; }
      }
    }`,
  );
  const nginx = spawn(nginxPath, ['-p', folder, '-c', 'nginx.conf', '-e', 'error.log'], { stdio: 'ignore' });
  const exited = once(nginx, 'exit');
  later(() => nginx.kill() && exited);
  const url = `http://127.0.0.1:${own}`;
  await until(() => fetch(url).catch(() => {}));
  return url;
}

/** A server that lists its tools only for the one token. */
const startVendor = (token) =>
  startHttpUpstream({
    tools: { whoami: { run: (_, { headers }) => textResult({ length: headers.authorization.length }) } },
    intercept: ({ headers, response }) => headers.authorization !== `Bearer ${token}` && response.writeHead(401).end(),
  });

async function startIssuer() {
  const { privateKey, publicKey } = await generateKeyPair('ES256');
  const keys = [await exportJWK(publicKey)];
  const issuer = await serveOnLoopback(({ url }, response) =>
    sendJson(response, 200, url === '/keys' ? { keys } : { jwks_uri: `${issuer}/keys` }),
  );
  const sign = (expiry) =>
    new SignJWT({ iss: issuer, aud: 'mcp-rest', sub: 'ada', scope: 'all' })
      .setProtectedHeader({ alg: 'ES256' })
      .setExpirationTime(expiry)
      .sign(privateKey);
  return { sign, jwt: { issuer, audience: 'mcp-rest', scopes: { all: { monitor: true, allow: ['*/*'] } } } };
}

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();

async function enter(page, label, credential) {
  await page.getByLabel(label).fill(credential);
  await page.keyboard.press('Enter');
}

describe.skipIf(!chromiumPath || !nginxPath)('the console, with keys and behind nginx', () => {
  let gateway, start, proxy, base, crm, openPage;

  beforeAll(async () => {
    crm = await startCrm();
    const mcpServers = {
      crm: { url: crm.url, cost: 0.25, cache: { ttl: '5m', tools: ['get_customer'] } },
      mail: { url: (await startVendor('token-for-mail')).url, auth: 'passthrough' },
      chat: { url: (await startVendor('token-for-chat')).url, auth: 'passthrough' },
      broken: { command: process.execPath, args: ['-e', 'process.exit(3)'] },
    };
    const port = await freePort();
    start = () =>
      startGateway({ config: { mcpServers, callers: { keys: KEYS } }, args: ['--root-path', '/tools'], port });
    [gateway, proxy, openPage] = await Promise.all([start(), startNginx(port), startSharedPage()]);
    base = `${proxy}/tools`;
  });

  async function signedIn(name, path) {
    const page = await openPage(base + path);
    await enter(page, 'Key or JWT', KEYS[name].key);
    await page.getByRole('button', { name: 'Sign out' }).waitFor();
    return page;
  }

  const callCrm = (id) => gateway.post('/crm/get_customer', { id }, { 'x-api-key': KEYS.billing.key });

  test('refuses a wrong key on the spot, shows a key only what it may use, and forgets it on signing out', async () => {
    const page = await openPage(`${base}/docs#/crm/get_customer`);
    await enter(page, 'Key or JWT', 'a-wrong-key');
    await page.getByText('The gateway does not accept this key.').waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
    expect(await accessibilityFaults(page)).toEqual([]);

    await enter(page, 'Key or JWT', KEYS.billing.key);
    await enter(page, /^id$/, '5');
    await page.getByText('"Leeds"').waitFor();
    // A job would move this caller to a session of its own, and store the result.
    expect(page.asked.filter((request) => request.headers().prefer)).toEqual([]);
    expect(await page.locator('.tool-row span').allInnerTexts()).toEqual(['get_customer', 'get_voicemail']);
    expect(await page.getByRole('link', { name: 'Status' }).count()).toBe(0);
    expect(await page.getByRole('region', { name: 'Code' }).innerText()).toContain(
      `'${base}/crm/get_customer' \\\n  --fail-with-body \\\n  -H "X-API-Key: $MCP_REST_API_KEY"`,
    );

    await page.getByRole('link', { name: 'Gateway routes' }).click();
    await page.locator('[data-path="/-/whoami"]').click();
    await press(page, 'Try it out');
    await press(page, 'Execute');
    await page.locator('.live-responses-table', { hasText: '"billing"' }).waitFor();
    expect(await page.content()).not.toContain(KEYS.billing.key);

    await page.goto(`${base}/crm/docs`);
    await press(page, 'Sign out');
    expect(await page.getByLabel('Key or JWT').inputValue()).toBe('');
    expect(await page.content()).not.toMatch(/billing|get_customer/);
    expect(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length)).toBe(0);
    expect(
      page.asked.map((request) => request.url()).filter((url) => /^http/.test(url) && !url.startsWith(base)),
    ).toEqual([]);
    expect(page.errors).toEqual([]);
  });

  test("sends a vendor's token to its own server alone", async () => {
    const page = await signedIn('ops', '/docs#/mail/whoami');
    await enter(page, 'Vendor token', 'a-wrong-token');
    await page.getByText('The server denied this token.').waitFor();
    await enter(page, 'Vendor token', 'token-for-mail');
    await press(page, 'Run');
    await page.getByText('length: 21').waitFor();
    expect(await page.getByRole('region', { name: 'Code' }).innerText()).toContain('Authorization: Bearer $MAIL_TOKEN');

    await page.reload();
    await page.getByText('Your token goes with calls to mail.').waitFor();
    await page.getByRole('link', { name: /^chat/ }).click();
    await page.getByText('Calls to chat take your own token').waitFor();
    await page.getByRole('link', { name: 'Status' }).click();
    await page.getByText('Servers up').waitFor();
    const carriers = page.asked.filter((request) => request.headers().authorization?.includes('token-for-mail'));
    const paths = new Set(
      carriers.map((request) =>
        request
          .url()
          .slice(base.length)
          .replace(/jobs\/.*/, 'jobs'),
      ),
    );
    expect([...paths].sort()).toEqual(['/-/jobs', '/mail/openapi.json', '/mail/whoami']);
  });

  test('shows what is down first, keeps figures live without losing a selection, and purges', async () => {
    const page = await signedIn('ops', '/-/status');
    expect(await page.getByRole('main').getByRole('alert').first().innerText()).toMatch(
      /broken is down.*exited with code 3.*mcp-rest check/s,
    );
    await callCrm(77);
    const row = page.getByRole('row', { name: /get_customer/ });
    await row.getByRole('rowheader').selectText();
    const calls = Number(await row.locator('[data-label=Calls]').innerText());
    await callCrm(77);
    await expect.poll(() => row.locator('[data-label=Calls]').innerText()).not.toBe(String(calls));
    expect(await page.evaluate(() => String(getSelection()))).toBe('get_customer');
    expect(await accessibilityFaults(page)).toEqual([]);

    await press(page, 'Purge crm get_customer');
    await page.getByText('Purged').waitFor();
    expect((await callCrm(77)).headers['cache-status']).toContain('fwd=miss');

    await page.getByRole('link', { name: 'Usage' }).click();
    const rows = (await gateway.get('/-/usage?by=caller', { 'x-api-key': KEYS.ops.key })).body;
    const { cost, saved } = rows.find(({ caller }) => caller.endsWith('billing'));
    expect(saved).toBe(0.25);
    expect(await page.getByRole('table', { name: 'By caller' }).innerText()).toMatch(
      new RegExp(`billing\\s+${cost.toFixed(2)}\\s+0.25`),
    );
    expect(await page.getByRole('table', { name: 'By tool' }).innerText()).toContain('crm/get_customer');
    expect(await page.getByRole('img', { name: /Saved: 0.25/ }).count()).toBe(1);
    expect(await accessibilityFaults(page)).toEqual([]);
  });

  test('opens the status page from a link on another site', async () => {
    const { status, text } = await gateway.get('/-/status', { accept: 'text/html', 'sec-fetch-site': 'cross-site' });
    expect([status, text.includes('console.js'), text.includes('crm')]).toEqual([200, true, false]);
    expect((await gateway.get('/-/status', { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
  });

  test('serves one passthrough server with no config, under a prefix that the gateway does not know', async () => {
    const sole = await startGateway({ args: ['--passthrough', (await startVendor('sole-token')).url] });
    const page = await openPage(`${await startNginx(new URL(sole.url).port)}/bare/`);
    await enter(page, 'Vendor token', 'sole-token');
    await page
      .getByRole('main')
      .getByRole('link', { name: /whoami/ })
      .click();
    await press(page, 'Run');
    await page.getByText('length: 17').waitFor();
    await page.getByRole('link', { name: 'Status' }).click();
    await page.getByRole('rowheader', { name: 'whoami' }).waitFor();
    expect(page.errors).toEqual([]);
  });

  test('purges a sole server, whose routes leave its name out, and lets anyone browse public docs', async () => {
    const config = { callers: { keys: KEYS, publicDocs: true }, mcpServers: { crm: { url: crm.url } } };
    const [sole, open] = await Promise.all([
      startGateway({ args: ['--cache-ttl', '5m', crm.url] }),
      startGateway({ config }),
    ]);
    const cacheStatus = async () => (await sole.post('/get_customer', { id: 1 })).headers['cache-status'];
    await cacheStatus();
    const page = await openPage(`${sole.url}/-/status`);
    await page
      .getByRole('row', { name: /get_customer/ })
      .getByRole('button')
      .click();
    await page.getByText('Purged').waitFor();
    expect(await cacheStatus()).toContain('fwd=miss');

    await page.goto(`${open.url}/docs#/crm/get_customer`);
    await enter(page, /^id$/, '5');
    await page.getByText('401 unauthenticated').waitFor();
    await press(page, 'Sign in');
    await enter(page, 'Key or JWT', 'a-wrong-key');
    await page.getByText('The gateway does not accept this key.').waitFor();
    await enter(page, 'Key or JWT', KEYS.billing.key);
    await press(page, 'Run');
    await page.getByText('"Leeds"').waitFor();
  });

  test.skipIf(!redisServer)("takes a JWT beside a vendor's X-API-Key, and says when Redis is lost", async () => {
    const [{ sign, jwt }, redis] = await Promise.all([startIssuer(), startRedis()]);
    const auth = { type: 'passthrough', headers: { 'X-API-Key': 'x-api-key' } };
    const config = { redis: redis.url, callers: { jwt }, mcpServers: { crm: { url: crm.url, auth } } };
    const page = await openPage(`${(await startGateway({ config })).url}/docs#/crm/create_order`);
    await enter(page, 'Key or JWT', await sign('1 minute ago'));
    await page.getByText('The gateway does not accept this key.').waitFor();
    const token = await sign('1 hour');
    await enter(page, 'Key or JWT', `Bearer ${token}`);
    await enter(page, 'x-api-key', 'key-of-the-vendor');
    await page.getByText('Your token goes with calls to crm.').waitFor();
    await enter(page, /^customer$/, '5');
    await page.getByText('customer: 5').waitFor();
    expect(crm.calls.at(-1).headers['x-api-key']).toBe('key-of-the-vendor');
    expect(JSON.stringify(crm.calls.at(-1).headers)).not.toContain(token);

    await redis.stop();
    await page.getByRole('link', { name: 'Status' }).click();
    await page.getByText('Redis is out of reach').waitFor();
    await page.goBack();
    await enter(page, /^customer$/, '6');
    await page.getByText('customer: 6').waitFor();
  });

  test('says that its figures are old while the gateway hangs or is gone, and recovers by itself', async () => {
    const page = await signedIn('pager', '/-/status');
    const servers = page.locator('.figures dd').first();
    await page.getByText('Live', { exact: true }).waitFor();
    expect(await page.getByRole('button', { name: /Purge/ }).count()).toBe(0);

    const { child } = gateway;
    later(() => child.kill('SIGCONT'));
    child.kill('SIGSTOP');
    await page.getByText('The gateway does not respond.').waitFor();
    expect(await servers.innerText()).toBe('Unknown');
    await gateway.stop('SIGKILL');
    await page.getByText('responded with HTTP 502').waitFor();
    expect(await page.getByRole('main').innerText()).toMatch(/These figures are \d+ s old/);
    expect(await page.getByText('Up', { exact: true }).count()).toBe(0);

    gateway = await start();
    await page.getByText('Live', { exact: true }).waitFor();
    expect(await servers.innerText()).toMatch(/^\d of 4$/);
  });
});
