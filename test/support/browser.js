import { AxeBuilder } from '@axe-core/playwright';
import { chromium } from 'playwright-core';
import { later } from './cleanup.js';
import { findProgram } from './programs.js';

export const chromiumPath = process.env.CHROMIUM ?? findProgram('chromium', 'chromium-browser', 'google-chrome');

/** Starting a browser is slow, so the tests of a file share one. Each of its pages has storage of its own. */
export async function startBrowser() {
  const browser = await chromium.launch({
    executablePath: chromiumPath,
    args: ['--disable-gpu', '--disable-software-rasterizer'],
  });
  later(() => browser.close());

  /** Opens a page that records its requests in `asked`, and in `errors` its exceptions and breaches of its policy. */
  return async function openPage(url, options = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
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

/** What axe finds on the page, as one line for each element. */
export async function accessibilityFaults(page) {
  // The legacy mode opens no second page, which makes it quicker.
  const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}
