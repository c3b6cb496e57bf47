// The console in Chromium, against stock Swagger UI on the same document.
import { startBrowser } from '../test/support/browser.js';
import { small } from './loads.js';
import { median, send } from './measure.js';
import { startContender, upstreamEntry } from './processes.js';

const ROUNDS = 3;

/** A response within this time feels instant. */
const INSTANT_MS = 100;

async function gatewayWith(tools) {
  // The upstream has a few tools of its own besides.
  const config = { limits: { tools: 2 * tools }, mcpServers: { bench: await upstreamEntry('http', tools) } };
  const { url } = await startContender('gateway', { config }, (address) => send(address, small));
  // The document is built once and then kept, so neither page is charged for building it.
  await (await fetch(`${url}/openapi.json`)).text();
  return url;
}

/** Resolves to the time since the navigation began, once a frame that shows `selector` has been drawn. It runs in the page. */
async function shownAt(selector) {
  do await new Promise(requestAnimationFrame);
  while (!document.querySelector(selector));
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now();
}

/** From an empty browser cache until the list is drawn, and then from a click on its first tool until that tool is open. */
async function timeToUse(page, url, { tool, opened }) {
  await page.goto(url, { waitUntil: 'commit' });
  const listedAt = await page.evaluate(shownAt, tool);
  const clickedAt = await page.evaluate((selector) => {
    const now = performance.now();
    document.querySelector(selector).click();
    return now;
  }, tool);
  const ms = listedAt + (await page.evaluate(shownAt, opened)) - clickedAt;
  await page.context().close();
  return ms;
}

async function usable() {
  const [url, openPage] = await Promise.all([gatewayWith(1000), startBrowser()]);
  const runs = { console: [], swagger: [] };
  for (let round = 0; round < ROUNDS; round++) {
    const [ours, theirs] = [await openPage('about:blank'), await openPage('about:blank')];
    // The page at /-/docs is stock Swagger UI. Here it is given the tools' document.
    await theirs.addInitScript(() => {
      const original = fetch;
      window.fetch = (address, options) => original(String(address).replace('/-/openapi', '/openapi'), options);
    });
    runs.console.push(await timeToUse(ours, `${url}/docs`, { tool: '.tool-row', opened: 'form.arguments' }));
    runs.swagger.push(
      await timeToUse(theirs, `${url}/-/docs`, { tool: '.opblock-summary-control', opened: '.try-out__btn' }),
    );
  }
  return { value: median(runs.console), base: median(runs.swagger) };
}

/** Types each query a letter at a time, and gives the longest wait from a key to the frame after it. It runs in the page. */
async function slowestKey(queries) {
  const input = document.querySelector('input[type=search]');
  let slowest = 0;
  for (const query of queries) {
    for (let length = 1; length <= query.length; length++) {
      const began = performance.now();
      input.value = query.slice(0, length);
      input.dispatchEvent(new Event('input'));
      await new Promise(requestAnimationFrame);
      await new Promise((resolve) => setTimeout(resolve));
      slowest = Math.max(slowest, performance.now() - began);
    }
  }
  return slowest;
}

async function searching() {
  const [url, openPage] = await Promise.all([gatewayWith(10_000), startBrowser()]);
  const runs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const page = await openPage(`${url}/docs`);
    await page.evaluate(shownAt, '.tool-row');
    runs.push(await page.evaluate(slowestKey, ['e t a', 'no such words', 'bench small']));
    await page.getByText('1 tool found').waitFor();
    await page.context().close();
  }
  return { value: median(runs), base: INSTANT_MS };
}

export const comparisons = [
  { name: 'Console usable, 1,000 tools', against: 'Swagger UI', target: 0.25, unit: 'ms', measure: usable },
  {
    name: 'Console search, slowest key, 10,000 tools',
    against: 'what feels instant',
    target: 1,
    unit: 'ms',
    measure: searching,
  },
];
