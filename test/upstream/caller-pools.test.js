import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { bearer, childPerToken, tokenOf, whoami } from '../support/credentials.js';
import { startGateway, until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { gate, isRunning, serverStatus } from '../support/links.js';

async function pooled(server, limits) {
  const gateway = await startGateway({ config: { limits, mcpServers: { vendor: server } } });
  return Object.assign(gateway, {
    as: (token, args = {}, init) => gateway.post('/vendor/whoami', args, bearer(token), init),
    shows: (figures) => expect.poll(() => serverStatus(gateway, 'vendor')).toMatchObject(figures),
  });
}

/** A server with sessions, whose calls with `{ hold: name }` wait for that hold to open. */
async function remote(limits) {
  const holds = { first: gate(), second: gate() };
  const run = async (args, call) => (await holds[args.hold]) ?? whoami.run(args, call);
  const upstream = await startHttpUpstream({ tools: { whoami: { ...whoami, run } }, sessions: true });
  const handshakes = (token) =>
    upstream.requests.filter((call) => call.method === 'initialize' && tokenOf(call) === token).length;
  return { holds, upstream, handshakes, gateway: await pooled({ url: upstream.url, auth: 'passthrough' }, limits) };
}

test('each credential has one child, which gets it less "Bearer ", and none outlives the gateway', async () => {
  const gateway = await pooled(childPerToken);
  const [ada, bob, again] = (await Promise.all(['ada', 'bob', 'ada'].map((token) => gateway.as(token)))).map(
    ({ body }) => body,
  );
  expect([ada.token, bob.token]).toEqual(['ada', 'bob']);
  expect(again).toEqual(ada);
  expect(bob.pid).not.toBe(ada.pid);

  expect(await gateway.post('/vendor/whoami')).toMatchObject({
    status: 401,
    body: { detail: expect.stringContaining('authorization') },
  });
  expect((await gateway.as('bad')).body).toMatchObject({ code: 'upstream-unavailable', outcome: 'not-run' });
  expect((await gateway.post('/vendor/crash', {}, bearer('bob'))).body.outcome).toBe('unknown');
  expect((await gateway.as('ada')).body).toEqual(ada);
  await gateway.stop();
  expect(isRunning(ada.pid)).toBe(false);
});

test('children stay within their limit, and a busy one is never the one to go', async () => {
  const gateway = await pooled(childPerToken, { children: 2 });
  const untilFile = join(scratchFolder(), 'go');
  const first = (await gateway.as('ada')).body;
  const long = gateway.as('ada', { untilFile });
  await gateway.shows({ running: 1 });
  const pids = [];
  for (const token of ['bob', 'cy', 'di']) {
    const { body } = await gateway.as(token);
    expect(body.token).toBe(token);
    pids.push(body.pid);
    expect(pids.filter(isRunning)).toEqual([body.pid]);
  }
  writeFileSync(untilFile, '');
  expect((await long).body).toEqual(first);
});

test('a call that is refused during an outage leaves no hold on its session', async () => {
  const { upstream, gateway } = await remote({ sessions: 1, idleTimeout: '200ms' });
  await gateway.as('ada');
  await gateway.shows({ callerSessions: 0 });
  upstream.intercept = ({ response }) => Boolean(response.writeHead(503).end());
  expect((await gateway.as('ada', [])).status).toBe(400);
  upstream.intercept = undefined;
  await gateway.shows({ callerSessions: 0 });
  expect((await gateway.as('bob')).body.token).toBe('bob');
});

test('an idle child is ended, and one that is busy for longer than that is not', async () => {
  const gateway = await pooled({ ...childPerToken, tools: { whoami: { readOnly: true } } }, { idleTimeout: '200ms' });
  const untilFile = join(scratchFolder(), 'go');
  const long = gateway.as('ada', { untilFile });
  await gateway.shows({ running: 1 });
  const { pid } = (await gateway.as('bob')).body;
  await until(() => !isRunning(pid));
  writeFileSync(untilFile, '');
  expect((await long).body.token).toBe('ada');
  await gateway.shows({ callerSessions: 0 });
  expect((await gateway.as('bob')).body.token).toBe('bob');
});

test('many more callers than sessions are all served, and their sessions are ended upstream', async () => {
  const { upstream, gateway } = await remote({ sessions: 4, idleTimeout: '300ms' });
  let most = 0;
  upstream.intercept = () => {
    most = Math.max(most, upstream.sessions.size);
  };
  const tokens = Array.from({ length: 120 }, (_, index) => `token-${index % 40}`);
  const answers = await Promise.all(tokens.map((token) => gateway.as(token)));
  expect(answers.map(({ body }) => body.token)).toEqual(tokens);
  // One more is the gateway's own, for listing.
  expect(most).toBeLessThanOrEqual(5);
  await expect.poll(() => upstream.sessions.size).toBe(1);
});

test('calls that wait for the same credential take one place, and run together', async () => {
  const { holds, handshakes, gateway } = await remote({ sessions: 1 });
  const first = gateway.as('ada', { hold: 'first' });
  await gateway.shows({ running: 1 });
  const waiting = [1, 2, 3].map(() => gateway.as('bob', { hold: 'second' }));
  await gateway.shows({ queued: 3 });
  holds.first.open();
  await gateway.shows({ running: 3, queued: 0 });
  holds.second.open();
  expect((await Promise.all([first, ...waiting])).map(({ body }) => body.token)).toEqual(['ada', 'bob', 'bob', 'bob']);
  expect(handshakes('bob')).toBe(1);
});

test('a burst from one new caller evicts one session, the longest idle, even with no queue', async () => {
  const { handshakes, gateway } = await remote({ sessions: 3, queue: 0 });
  for (const token of ['ada', 'bob', 'cy', 'ada']) await gateway.as(token);
  const burst = await Promise.all([1, 2, 3, 4].map(() => gateway.as('di')));
  expect(burst.map(({ body }) => body.token)).toEqual(['di', 'di', 'di', 'di']);
  for (const token of ['ada', 'cy', 'bob']) await gateway.as(token);
  expect(['ada', 'cy', 'bob'].map(handshakes)).toEqual([1, 1, 2]);
});

test('the wait for a place is bounded, and a caller that hangs up leaves it', async () => {
  const { holds, handshakes, gateway } = await remote({ sessions: 1, queue: 1 });
  const first = gateway.as('ada', { hold: 'first' });
  await gateway.shows({ running: 1 });
  const hangUp = new AbortController();
  const waiting = gateway.as('bob', {}, { signal: hangUp.signal }).catch(() => {});
  await gateway.shows({ queued: 1 });
  expect(await gateway.as('cy')).toMatchObject({ status: 503, body: { code: 'overloaded', outcome: 'not-run' } });
  hangUp.abort();
  await waiting;
  await gateway.shows({ queued: 0 });
  holds.first.open();
  expect((await first).body.token).toBe('ada');
  expect((await gateway.as('cy')).body.token).toBe('cy');
  expect(handshakes('bob')).toBe(0);
});
