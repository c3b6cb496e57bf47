import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { describe, expect, test } from 'vitest';
import { chromiumPath, openPage } from '../support/browser.js';
import { later } from '../support/cleanup.js';
import { referenceServer, startGateway } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';

async function tryOut(page, path) {
  await page.locator(`[data-path="${path}"]`).click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByRole('button', { name: 'Execute' }).click();
  return page.locator('.live-responses-table .highlight-code pre').innerText();
}

async function authorize(page, scheme, value) {
  await page.getByRole('button', { name: 'Authorize' }).first().click();
  const form = page.locator('.auth-container', { hasText: scheme });
  await form.locator('input').fill(value);
  await form.getByRole('button', { name: 'Apply credentials' }).click();
  await form.getByRole('button', { name: 'Close' }).click();
}

/** A reverse proxy that serves `target` under /prefix and takes the prefix off. */
async function startProxy(target) {
  const server = createServer((incoming, outgoing) => {
    if (!incoming.url.startsWith('/prefix/')) return outgoing.writeHead(404).end();
    const { method, headers, url } = incoming;
    incoming.pipe(
      request(target + url.slice('/prefix'.length), { method, headers }, (answer) =>
        answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
      ),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  later(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/prefix`;
}

describe.skipIf(!chromiumPath)('the docs page', () => {
  test('calls a tool behind a proxy prefix, and loads nothing from elsewhere', async () => {
    const gateway = await startGateway({ config: { mcpServers: { everything: referenceServer('everything') } } });
    const base = await startProxy(gateway.url);
    const page = await openPage(`${base}/`);
    expect(await tryOut(page, '/everything/get-sum')).toBe('"The sum of 1 and 1 is 2."');
    await page.getByRole('link', { name: 'everything', exact: true }).first().click();
    expect(await tryOut(page, '/echo')).toBe('"Echo: string"');
    await page.getByRole('link', { name: 'Gateway routes' }).click();
    expect(await tryOut(page, '/-/health')).toContain('"ok"');
    expect(page.asked.filter((url) => !url.startsWith(base) && !/^(data|blob):/.test(url))).toEqual([]);
    expect(page.errors).toEqual([]);
  });

  test('takes both the gateway key and a vendor token, where the tools are listed only for a caller', async () => {
    const { url } = await startHttpUpstream({
      tools: {
        whoami: {
          run: (_, { headers }) => textResult({ saw: headers.authorization, key: headers['x-api-key'] ?? null }),
        },
      },
      intercept: ({ headers, response }) => !headers.authorization && response.writeHead(401).end(),
    });
    const gateway = await startGateway({ args: ['--api-key', 'gateway-key', '--passthrough', url] });
    const page = await openPage(`${gateway.url}/docs`);
    await page.getByText('The gateway needs a credential').waitFor();
    await authorize(page, 'gatewayKey', 'gateway-key');
    await page.getByText('The upstream refused the credential').first().waitFor();
    await authorize(page, 'vendorToken', 'vendor-token');
    expect(JSON.parse(await tryOut(page, '/whoami'))).toEqual({ saw: 'Bearer vendor-token', key: null });
  });

  test("shows an upstream's text as text, and every digit of a result", async () => {
    const markup = '<img src="/planted"> ![x](/planted) <b>bold</b>';
    const tool = {
      description: markup,
      inputSchema: { type: 'object', description: markup, properties: { a: { type: 'string', description: markup } } },
      run: () => textResult('{"id":9007199254740993}'),
    };
    const gateway = await startGateway({ args: [(await startHttpUpstream({ tools: { tool } })).url] });
    const page = await openPage(`${gateway.url}/docs`);
    expect(await tryOut(page, '/tool')).toBe('{"id":9007199254740993}');
    await page.getByRole('tab', { name: 'Schema' }).first().click();
    await page.getByRole('button', { name: 'Expand all' }).first().click();
    await expect.poll(() => page.getByText(markup).count()).toBe(3);
    expect(page.asked.filter((url) => url.includes('planted'))).toEqual([]);
  });

  test('finds one tool among more than it shows', async () => {
    const tools = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`tool_${index}`, {}]));
    const gateway = await startGateway({ args: [(await startHttpUpstream({ tools })).url] });
    const page = await openPage(`${gateway.url}/docs`);
    await page.getByText(/ of 2000/).waitFor();
    await page.getByLabel('Find a tool').fill('tool_999');
    await page.getByText('1 of 2000').waitFor();
    expect(await tryOut(page, '/tool_999')).toBe('{}');
  });
});

describe.skipIf(!chromiumPath)('the status page', () => {
  test("asks for a key, then shows each server's state and each tool's figures as text", async () => {
    const { url } = await startHttpUpstream({ tools: { '<b>x</b>': {} } });
    const broken = { command: process.execPath, args: ['-e', 'console.error("<i>no database</i>"); process.exit(3)'] };
    const gateway = await startGateway({
      config: { mcpServers: { vendor: { url, cache: { ttl: '1h', tools: ['*'] } }, broken } },
      args: ['--api-key', 'admin-key'],
    });
    const call = () => gateway.post(`/vendor/${encodeURIComponent('<b>x</b>')}`, {}, { 'x-api-key': 'admin-key' });
    await call();
    await call();
    const page = await openPage(`${gateway.url}/-/status`);
    expect(await page.locator('main').innerText()).not.toContain('vendor');
    await page.getByLabel('Admin key').fill('admin-key');
    await page.getByRole('button').click();
    expect(await page.locator('tr').nth(1).innerText()).toMatch(/^<b>x<\/b>\s+2\s+0\s.*50%$/);
    expect(await page.locator('section').nth(1).innerText()).toMatch(
      /broken\s+down.*exited with code 3.*<i>no database<\/i>/s,
    );
    await call();
    await expect.poll(() => page.locator('tr').nth(1).innerText()).toContain('67%');
  });
});
