import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath, startSharedPage } from '../support/browser.js';
import { referenceServer, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { CUSTOMERS, startCrm } from './crm.js';

const MARKUP = '<img src="/planted"> ![x](/planted) <b>bold</b>';
const LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>';
const BIG = '9007199254740993';

const ODD_SCHEMAS = {
  loop: { properties: { next: { $ref: '#' }, list: { type: 'array', items: { $ref: '#' } } }, required: ['next'] },
  either: { oneOf: [{ properties: { a: { type: 'string' } } }, { properties: { b: { type: 'number' } } }] },
  loose: { properties: { yes: true, no: false, constructor: {}, pair: { type: 'array', prefixItems: [{}, {}] } } },
  nested: {
    properties: { a: { $ref: '#/$defs/a' } },
    $defs: { a: { anyOf: [{ type: 'string' }, { type: 'array', items: { $ref: '#/$defs/a' } }] } },
  },
};

/** Reports progress, and then waits for the test to end the call through `crm.calls`. */
const SLOW_PAGES = {
  ...READ_ONLY,
  inputSchema: { type: 'object', properties: { cursor: { type: 'string' } } },
  run(_, { params, response }) {
    const progress = { progressToken: params._meta.progressToken, progress: 3, total: 7 };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(
      `data: ${JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params: progress })}\n\n`,
    );
  },
};

const CONSENT_URL = 'https://vendor.example/consent';

const ASKS_FOR_CONSENT = {
  ...READ_ONLY,
  run: (_, { params: { inputResponses } }) =>
    inputResponses
      ? textResult(`You chose to ${inputResponses.consent.action}.`)
      : {
          resultType: 'input_required',
          inputRequests: {
            consent: { method: 'elicitation/create', params: { mode: 'url', message: 'Allow it.', url: CONSENT_URL } },
          },
        },
};

describe.skipIf(!chromiumPath)('the console, with no keys', () => {
  let gateway, crm, openPage;

  beforeAll(async () => {
    const odd = Object.entries(ODD_SCHEMAS).map(([name, schema]) => [
      name,
      { inputSchema: { type: 'object', ...schema } },
    ]);
    crm = await startCrm({
      ...Object.fromEntries(odd),
      list_slowly: SLOW_PAGES,
      tag: { inputSchema: { type: 'object', properties: { tags: { type: 'array' } }, required: ['tags'] } },
      read_logo: { ...READ_ONLY, run: () => textResult({ files: [{ mimeType: 'image/svg+xml', data: btoa(LOGO) }] }) },
      [MARKUP]: {
        ...READ_ONLY,
        description: MARKUP,
        inputSchema: { type: 'object', properties: { [MARKUP]: { enum: [MARKUP], description: MARKUP } } },
        run: () => textResult([{ [MARKUP]: MARKUP }, { link: 'data:text/html;base64,PGI+' }]),
      },
    });
    const many = Array.from({ length: 1500 }, (_, index) => [`tool_${index}`, { description: `Shelf ${index}z.` }]);
    const mcpServers = {
      crm: { url: crm.url, cache: { ttl: '5m', tools: ['get_customer'] } },
      everything: referenceServer('everything'),
      bank: { url: (await startHttpUpstream({ revision: '2026-07-28', tools: { balance: ASKS_FOR_CONSENT } })).url },
      many: { url: (await startHttpUpstream({ tools: Object.fromEntries(many) })).url },
    };
    const routes = {
      'GET /customers/{customer}': { tool: 'crm/get_customer', name: 'getCustomer', arguments: { customer: 'id' } },
      'GET /customers': { tool: 'crm/list_customers', name: 'listCustomers', result: { rows: true } },
    };
    [gateway, openPage] = await Promise.all([startGateway({ config: { mcpServers, routes } }), startSharedPage()]);
  });

  const open = (screen, options) => openPage(`${gateway.url}/docs#${screen}`, options);
  const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
  const field = (page, name) => page.getByLabel(name, { exact: true });
  const result = (page) => page.getByRole('region', { name: 'Result' });
  const code = (page) => page.getByRole('region', { name: 'Code' }).innerText();

  async function run(page) {
    await press(page, 'Run');
    await result(page).getByRole('button', { name: 'Download' }).waitFor();
    return result(page).innerText();
  }

  async function download(page, name) {
    const [file] = await Promise.all([page.waitForEvent('download'), press(page, name)]);
    return readFileSync(await file.path(), 'utf8');
  }

  test('finds a tool by a word of its description, and reaches any tool by link, scroll or keyboard', async () => {
    const page = await open('/many/tool_1200');
    const list = page.getByRole('navigation', { name: 'Tools' });
    await page.getByRole('heading', { name: 'tool_1200' }).waitFor();
    expect(await list.locator('[aria-current=page]').innerText()).toContain('tool_1200');
    await list.locator('.rows').evaluate((rows) => rows.scrollTo(0, rows.scrollHeight));
    await list.getByText('tool_999').waitFor();

    await page.keyboard.press('/');
    await page.keyboard.type('shelf 777z');
    await page.getByText('1 tool found').waitFor();
    expect(await list.getByRole('link').allInnerTexts()).toEqual([
      expect.stringMatching(/^many/i),
      'tool_777\nShelf 777z.',
    ]);
    for (const key of ['ArrowDown', 'ArrowDown', 'Enter']) await page.keyboard.press(key);
    await page.getByRole('heading', { name: 'tool_777' }).waitFor();
    expect(page.errors).toEqual([]);
  });

  test("leads a browser from a server's addresses, and from Swagger UI's links, to the console", async () => {
    const page = await open('/');
    for (const [path, heading] of [
      ['/everything', 'everything'],
      ['/crm/docs/', 'crm'],
      ['/everything/docs#/tools/get_sum', 'get-sum'],
      ['/docs#/everything/everything_echo', 'echo'],
      ['/docs#/crm/gone', 'No such tool'],
    ]) {
      await page.goto(gateway.url + path);
      await page.getByRole('heading', { name: heading, exact: true }).waitFor();
    }
    expect((await gateway.get('/everything')).status).toBe(404);
    expect((await gateway.get('/customers', { accept: 'text/html, */*' })).body).toHaveLength(5);
  });

  test('shows what a tool is at a glance, and pages through its rows', async () => {
    const page = await open('/crm/list_customers');
    expect(await page.getByRole('article').innerText()).toMatch(
      /Read-only\s+Paged.*oldest first.*POST or GET.*free\s+team\s+enterprise.*default 5.*curl/s,
    );
    const before = crm.calls.length;
    expect(await run(page)).toContain('5 rows so far');
    await press(page, 'Next page');
    await page.getByText('10 rows so far').waitFor();
    await press(page, 'Next page');
    await page.getByText('12 rows', { exact: true }).waitFor();
    expect(await page.locator('tbody td:first-child').allInnerTexts()).toEqual(CUSTOMERS.map(({ id }) => String(id)));
    expect(crm.calls.length - before).toBe(3);
    expect((await download(page, 'All as CSV')).trim().split('\n')).toHaveLength(13);
    expect(await accessibilityFaults(page)).toEqual([]);
  });

  test("keeps every digit, puts an error beside its field, and says the cache's part", async () => {
    const page = await open('/crm/get_customer', { colorScheme: 'dark' });
    await press(page, 'Run');
    await page.locator('.field', { hasText: 'is required' }).waitFor();
    expect(await field(page, 'id').getAttribute('aria-invalid')).toBe('true');
    await field(page, 'id').fill(BIG);
    expect(await run(page)).toMatch(
      new RegExp(`Took .*From the server, and now in the cache.*id: ${BIG}.*1\\.10`, 's'),
    );
    await press(page, 'Run');
    await page.getByText('From the cache, stored').waitFor();
    await page.getByLabel('Skip the cache').check();
    await press(page, 'Run');
    await page.getByText('From the server').waitFor();
    expect(await code(page)).toContain("-H 'Cache-Control: no-cache'");
    await page.getByRole('form').getByRole('button', { name: 'JSON' }).click();
    expect(await field(page, 'Arguments as JSON').inputValue()).toContain(BIG);
    expect(await accessibilityFaults(page)).toEqual([]);
  });

  test('builds nested arguments, and gives code that sends the same, less its secrets', async () => {
    const page = await open('/crm/create_order');
    await field(page, 'customer').fill(BIG);
    await field(page, 'note').fill(`it's "$HOME" \\ é`);
    for (const sku of ['gone', 'a-1']) {
      await press(page, 'Add to lines');
      await field(page, 'sku').last().fill(sku);
    }
    await press(page, 'Leave out lines 1');
    await field(page, 'count').fill('0');
    await page.getByLabel('sms').check();
    await field(page, 'Kind of payment').selectOption('card');
    await field(page, 'pin').fill('hush-hush');
    await field(page, 'labels').fill('{"a": ');
    const before = crm.calls.length;
    await press(page, 'Run');
    await field(page, 'labels').fill('{"a": [true, null]}');
    await press(page, 'Run');
    await page.locator('[aria-label=count][aria-invalid=true]').waitFor();
    await field(page, 'count').fill('2');
    await run(page);
    expect(crm.calls.length - before).toBe(1);
    const sent = crm.calls.at(-1);
    expect(sent.raw).toContain(`"customer":${BIG}`);
    expect(sent.params.arguments).toMatchObject({
      lines: [{ sku: 'a-1', count: 2 }],
      notify: ['sms'],
      payment: { kind: 'card', pin: 'hush-hush' },
      labels: { a: [true, null] },
    });

    const expected = { ...sent.params.arguments, payment: { kind: 'card', pin: '<secret>' } };
    for (const [language, ...command] of [
      ['curl', 'sh', '-c'],
      ['JavaScript', process.execPath, '--input-type=module', '-e'],
    ]) {
      await press(page, language);
      await promisify(execFile)(command[0], [...command.slice(1), await code(page)]);
      expect(crm.calls.at(-1).params.arguments).toEqual(expected);
      expect(crm.calls.at(-1).raw).toContain(BIG);
    }
    await field(page, 'customer').fill('7');
    await page.getByText('The arguments have changed since this run').waitFor();
    await press(page, 'Python');
    expect(await code(page)).toMatch(/requests\.post\(.*"customer": 7,.*True,\s+None,/s);

    await page.goto(`${gateway.url}/docs#/crm/tag`);
    await press(page, 'Set empty for tags');
    await run(page);
    expect(crm.calls.at(-1).params.arguments).toEqual({ tags: [] });
  });

  test('calls a custom route, and follows its link to the next page', async () => {
    const page = await open('/-/routes/getCustomer');
    await press(page, 'Run');
    await page.locator('.field', { hasText: 'is required' }).waitFor();
    await field(page, 'customer').fill('42');
    expect(await code(page)).toContain(`'${gateway.url}/customers/42'`);
    expect(await run(page)).toContain('id: 42');
    await page.getByRole('link', { name: /^GET \/customers Lists/ }).click();
    await run(page);
    await press(page, 'Next page');
    await page.getByText('10 rows so far').waitFor();
  });

  test("shows a picture, a sound, a long result and a tool's error as what they are", async () => {
    const page = await open('/everything/get-tiny-image');
    const picture = result(page).locator('img');
    const width = () => picture.evaluate((image) => image.naturalWidth);
    await run(page);
    await expect.poll(width).toBeGreaterThan(0);
    await page.goto(`${gateway.url}/docs#/crm/read_logo`);
    await run(page);
    await expect.poll(width).toBe(9);
    await page.goto(`${gateway.url}/docs#/crm/get_voicemail`);
    await run(page);
    await expect.poll(() => page.locator('audio').evaluate((audio) => audio.duration)).toBeGreaterThan(0);

    await page.goto(`${gateway.url}/docs#/crm/read_archive`);
    await field(page, 'tickets').fill('10000');
    expect(await run(page)).toContain('10,000 rows');
    await field(page, 'tickets').fill('80000');
    await press(page, 'Run');
    await page.getByText('Too large to show').waitFor();
    expect(JSON.parse(await download(page, 'Download'))).toHaveLength(80_000);

    await page.goto(`${gateway.url}/docs#/crm/delete_customer`);
    await page.getByText('Destructive').waitFor();
    await field(page, 'id').fill('1');
    await page.keyboard.press('Enter');
    expect(await page.getByRole('alert').innerText()).toMatch(/tool-error.*unpaid invoices.*The tool ran/s);
    expect(page.errors).toEqual([]);
  });

  test('shows progress and cancels, and puts a question as a form, on a phone', async () => {
    const page = await open('/everything/trigger-long-running-operation', { viewport: { width: 375, height: 700 } });
    await field(page, 'duration').fill('20');
    await field(page, 'steps').fill('200');
    await press(page, 'Run');
    await page.getByText(/^\d+ of 200/).waitFor();
    await press(page, 'Cancel');
    await page.getByText('Cancelled').waitFor();
    await expect
      .poll(async () => (await gateway.get('/-/metrics')).text)
      .toMatch(/tool="trigger-long-running-operation",code="cancelled"\} 1/);

    await page.getByRole('link', { name: 'All tools' }).click();
    await page.getByLabel('Search tools').fill('trigger-elicitation-request');
    await page.keyboard.press('Enter');
    await press(page, 'Run');
    await press(page, 'Answer');
    await page.locator('.field', { hasText: 'is required' }).waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);
    expect(await page.getByRole('main').evaluate((main) => main.scrollWidth - main.clientWidth)).toBe(0);
    await field(page, 'name').fill('Ada');
    await press(page, 'Answer');
    await result(page).getByText('Name: Ada').waitFor();
  });

  test("shows a paged tool's progress, and then its rows", async () => {
    const page = await open('/crm/list_slowly');
    await page.getByText('Paged', { exact: true }).waitFor();
    await press(page, 'Run');
    await page.getByText('3 of 7').waitFor();
    const { id, response } = crm.calls.at(-1);
    const rows = textResult({ customers: CUSTOMERS, next_cursor: '12' });
    response.end(`data: ${JSON.stringify({ jsonrpc: '2.0', id, result: rows })}\n\n`);
    await page.getByText('12 rows so far').waitFor();
  });

  test("shows the 409 that the code gets from a read that asks, and then puts the question's link", async () => {
    const page = await open('/bank/balance');
    await press(page, 'Run');
    await page.getByText('409 input-required').waitFor();
    await press(page, 'Run again, and answer its question');
    expect(await result(page).getByRole('link').getAttribute('href')).toBe(CONSENT_URL);
    await press(page, 'Continue');
    await page.getByText('You chose to accept.').waitFor();
    await page.getByText('The code gets a 409 if the tool asks').waitFor();
  });

  test('shows the link that a server wants opened before it will run a call', async () => {
    const page = await open('/everything/trigger-url-elicitation');
    await field(page, 'url').fill(CONSENT_URL);
    await page.getByRole('radio', { name: 'true' }).check();
    await press(page, 'Run');
    expect(await page.getByRole('alert').getByRole('link').getAttribute('href')).toMatch(/^https:/);
  });

  test("keeps an upstream's text as text, and opens a form for any schema", async () => {
    const page = await open(`/crm/${encodeURIComponent(MARKUP)}`);
    await page.getByRole('radio').check();
    expect((await run(page)).split(MARKUP)).toHaveLength(3);
    expect(await page.locator('main img, main b:text("bold")').count()).toBe(0);
    for (const name of Object.keys(ODD_SCHEMAS)) {
      await page.goto(`${gateway.url}/docs#/crm/${name}`);
      await page.getByRole('heading', { name }).waitFor();
      expect(await page.locator('form .field, form textarea').count()).toBeGreaterThan(0);
    }
    expect(
      page.asked.filter((request) => !request.url().startsWith(gateway.url) || request.url().endsWith('/planted')),
    ).toEqual([]);
    expect(page.errors).toEqual([]);
  });
});
