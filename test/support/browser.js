import { AxeBuilder } from '@axe-core/playwright';
import { chromium } from 'playwright-core';
import { later } from './cleanup.js';
import { findProgram } from './programs.js';

export const chromiumPath = process.env.CHROMIUM ?? findProgram('chromium', 'chromium-browser', 'google-chrome');

const WIDE = { width: 1280, height: 900 };

/** Each page of the browser has storage and a cache of its own. */
export async function startBrowser() {
  const browser = await chromium.launch({
    executablePath: chromiumPath,
    args: ['--disable-gpu', '--disable-software-rasterizer'],
  });
  later(() => browser.close());

  /** Opens a page that records its requests in `asked`, and in `errors` its exceptions and breaches of its policy. */
  return async function openPage(url) {
    const context = await browser.newContext({ viewport: WIDE });
    later(() => context.close());
    const page = Object.assign(await context.newPage(), { errors: [], asked: [] });
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => page.errors.push(error.message));
    page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && page.errors.push(line.text()));
    page.on('request', (request) => page.asked.push(request));
    await page.goto(url);
    return page;
  };
}

/** A new page costs seconds, so the tests of a file share one. The function loads it afresh, signed out. */
export async function startSharedPage() {
  const page = await (await startBrowser())('about:blank');
  return async function openPage(url, { viewport = WIDE, colorScheme = 'light' } = {}) {
    if (page.url() !== 'about:blank') await page.evaluate(() => sessionStorage.clear());
    await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
    Object.assign(page, { errors: [], asked: [] });
    // There is no response if only the fragment has changed.
    if (!(await page.goto(url))) await page.reload();
    return page;
  };
}

/** What axe finds on the page, as one line for each element. */
export async function accessibilityFaults(page) {
  // The legacy mode opens no second page, which makes it quicker.
  const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}
