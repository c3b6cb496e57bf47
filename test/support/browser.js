import { chromium } from 'playwright-core';
import { later } from './cleanup.js';
import { findProgram } from './programs.js';

export const chromiumPath = process.env.CHROMIUM ?? findProgram('chromium', 'chromium-browser', 'google-chrome');

/** A page that records its errors and every address that it asks for. */
export async function openPage(url) {
  const browser = await chromium.launch({
    executablePath: chromiumPath,
    args: ['--disable-gpu', '--disable-software-rasterizer'],
  });
  later(() => browser.close());
  const page = Object.assign(await browser.newPage({ viewport: { width: 1100, height: 900 } }), {
    errors: [],
    asked: [],
  });
  page.on('pageerror', (error) => page.errors.push(error.message));
  page.on('request', (request) => page.asked.push(request.url()));
  await page.goto(url);
  return page;
}
