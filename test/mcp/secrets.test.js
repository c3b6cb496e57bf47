// Upstreams and issuers here repeat every credential that they are shown, as careless real ones do.
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redact } from '../../dist/base/secrets.js';
import { bearer, childPerToken, refuse, tokenOf } from '../support/credentials.js';
import { runCli, startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { sendJson } from '../support/loopback-server.js';
import { setUp, startOAuthVendor } from '../support/oauth-vendor.js';
import { forAll } from '../support/property.js';
import { batchLines } from '../support/vendor.js';

const admin = { 'x-api-key': 'hush-gateway-key' };
const watched = { logLevel: 'trace', callers: { keys: { ops: { key: admin['x-api-key'], admin: true } } } };

/** All that the gateway shows of itself, and then its whole log. */
async function everythingShown(gateway, ...paths) {
  const pages = await Promise.all([
    gateway.get('/-/status', { ...admin, accept: 'text/html' }),
    ...['/-/status', '/-/metrics', '/openapi.json', '/-/openapi.json', ...paths].map((path) =>
      gateway.get(path, admin),
    ),
  ]);
  const { stdout, stderr } = await gateway.stop();
  return [...pages.map((page) => page.text), stdout, stderr].join('\n');
}

const showing = (shown, pattern) => shown.split('\n').flatMap((line) => line.match(pattern) ?? []);

const echoOf = ({ request, headers }) => {
  const basic = /^Basic (.*)/.exec(headers.authorization)?.[1];
  return `${request.url} ${headers.authorization} ${headers['x-vendor-key']} ${basic && atob(basic)}`;
};

const FAULTS = {
  ...Object.fromEntries(
    [400, 403, 429, 500, 503].map((status) => [
      `http${status}`,
      (call) => sendJson(call.response, status, echoOf(call)),
    ]),
  ),
  denied: (call) => refuse(call, `Bearer error_description="${echoOf(call)}"`),
  clipped: (call) => sendJson(call.response, 500, `${'x'.repeat(286)}${call.headers.authorization.split(' ')[1]}`),
  rpcError: (call) => call.reply('error', { code: -32603, message: echoOf(call), data: { seen: echoOf(call) } }),
  badParams: (call) => call.reply('error', { code: -32602, message: echoOf(call) }),
  toolError: (call) => call.reply('result', { ...textResult(echoOf(call)), isError: true }),
  notJson: (call) => call.response.writeHead(200, { 'content-type': 'application/json' }).end(echoOf(call)),
  redirect: (call) =>
    call.response.writeHead(307, { location: `http://127.0.0.1:1/${encodeURIComponent(tokenOf(call))}` }).end(),
};

test('no credential of a caller or the config shows in an error, a log, the status, the metrics or a document', async () => {
  const run = (name) => (_, call) => FAULTS[name](call);
  const { url } = await startHttpUpstream({
    tools: Object.fromEntries(Object.keys(FAULTS).map((name) => [name, { run: run(name) }])),
  });
  const down = await startHttpUpstream({ intercept: FAULTS.http500 });
  const statics = { 'X-Vendor-Key': 'hush-static-key' };
  const mcpServers = {
    forwarded: { url: `${url}?api_key=hush-query-key`, headers: statics, auth: 'passthrough' },
    basic: { url: url.replace('//', '//user:hush-password@') },
    down: {
      url: down.url,
      headers: statics,
      auth: { type: 'passthrough', discoveryHeaders: bearer('hush-discovery') },
    },
    child: childPerToken,
  };
  const gateway = await startGateway({ config: { ...watched, mcpServers } });
  const headers = { ...admin, ...bearer('hush-caller-token') };
  const rows = ['forwarded', 'basic'].flatMap((server) => Object.keys(FAULTS).map((tool) => ({ server, tool })));
  const paths = [...rows.map(({ server, tool }) => `/${server}/${tool}`), '/down/any', '/child/crash'];
  const answers = await Promise.all([
    ...paths.map((path) => gateway.post(path, {}, headers)),
    gateway.post('/child/whoami', {}, { ...admin, ...bearer('bad-hush-token') }),
    gateway.post('/forwarded/none', {}, bearer('hush-unknown-key')),
    gateway.get('/forwarded/none?token=hush-argument', headers),
  ]);
  expect(answers.filter(({ status }) => status < 400)).toEqual([]);
  const batch = await gateway.post(
    '/-/batch',
    rows.filter(({ tool }) => tool !== 'http429'),
    headers,
  );
  const check = await runCli(['check', '--config', gateway.file, '--log-level', 'trace']);
  const shown = [
    ...[...answers, batch].map((answer) => JSON.stringify(answer.headers) + answer.text),
    check.stdout + check.stderr,
    await everythingShown(gateway, '/forwarded/openapi.json', '/down/openapi.json'),
  ].join('\n');
  expect(shown).toContain('[redacted]');
  expect(showing(shown, new RegExp(`.{0,120}(hush|${btoa('user:hush').slice(0, 10)}).{0,20}`, 'g'))).toEqual([]);
});

test('no token or client secret shows when an issuer or a vendor repeats it', async () => {
  const clientSecret = 'hush-client-secret';
  const client = {
    client_id: 'team',
    client_secret: clientSecret,
    grant_types: ['client_credentials'],
    response_types: [],
  };
  const vendor = await startOAuthVendor({ clients: [client] });
  const { issuer } = vendor;
  const mcpServers = {
    vendor: { url: vendor.url, auth: 'oauth' },
    machine: { url: vendor.url, auth: { type: 'client_credentials', clientId: 'team', clientSecret } },
  };
  const user = setUp(vendor, {}, { ...watched, mcpServers });
  const login = await user.tryLogIn();
  const gateway = await user.serve();
  const callBoth = () => Promise.all(Object.keys(mcpServers).map((name) => gateway.post(`/${name}/whoami`, {}, admin)));
  expect((await callBoth()).map(({ body }) => body)).toEqual(['ada', 'team']);
  const secrets = [...issuer.tokens.keys(), ...issuer.refreshTokens, clientSecret, btoa(`team:${clientSecret}`)];

  vendor.watch = (call) => call.method === 'tools/call' && FAULTS.http500(call);
  const answers = await callBoth();
  vendor.watch = undefined;
  issuer.beforeToken = async (request, response) =>
    sendJson(response, 400, {
      error: 'server_error',
      error_description: `${request.headers.authorization} ${await text(request)}`,
    });
  issuer.expireTokens();
  answers.push(...(await callBoth()));
  expect(answers.map(({ status }) => status)).toEqual([502, 502, 503, 503]);
  const failed = await user.tryLogIn();
  expect(failed.stderr).toContain('code=[redacted]');

  const shown = [
    login.stderr,
    failed.stderr,
    ...answers.map((answer) => answer.text),
    await everythingShown(gateway),
  ].join('\n');
  expect(secrets.filter((secret) => shown.includes(secret.slice(0, 12)))).toEqual([]);
});

test('10,000 mixed calls from 200 credentials, with the cache on, each get their own answer', async () => {
  const owner = (token) => token.replace('hush-', '');
  const run = ({ n }, call) => textResult({ owner: owner(tokenOf(call)), n });
  const upstream = await startHttpUpstream({ tools: { read: { ...READ_ONLY, run }, write: { run } }, sessions: true });
  const mcpServers = { vendor: { url: upstream.url, auth: 'passthrough', cache: { ttl: '1h' } } };
  const gateway = await startGateway({ config: { ...watched, limits: { sessions: 150 }, mcpServers } });
  const ways = {
    get: async (n, headers) => [(await gateway.get(`/vendor/read?n=${n}`, headers)).body],
    post: async (n, headers) => [(await gateway.post('/vendor/read', { n }, headers)).body],
    fresh: async (n, headers) => [
      (await gateway.post('/vendor/read', { n }, { ...headers, 'cache-control': 'no-cache' })).body,
    ],
    write: async (n, headers) => [(await gateway.post('/vendor/write', { n }, headers)).body],
    batch: async (n, headers) =>
      batchLines(
        (await gateway.post('/-/batch', Array(24).fill({ server: 'vendor', tool: 'read', arguments: { n } }), headers))
          .text,
      ).rows.map(({ body }) => body),
  };
  const weights = Object.entries({ get: 100, post: 100, fresh: 20, batch: 100, write: 1 });
  const way = fc.oneof(...weights.map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })));
  const plan = fc.sample(fc.tuple(way, fc.nat(199), fc.constantFrom('a', 'b')), {
    seed: 4,
    numRuns: 1400,
    unbiased: true,
  });
  const wrong = [];
  let calls = 0;
  // The first 200 steps name each caller once, so that none is left out.
  const steps = plan.map(([name, who, n], index) => [name, index < 200 ? index : who, n]).values();
  const caller = async () => {
    for (const [name, who, n] of steps) {
      for (const answer of await ways[name](n, { ...admin, ...bearer(`hush-user-${who}`) })) {
        calls++;
        if (answer.owner !== `user-${who}` || answer.n !== n) wrong.push({ name, who, n, answer });
      }
    }
  };
  await Promise.all(Array.from({ length: 48 }, caller));

  expect(wrong.slice(0, 5)).toEqual([]);
  expect(calls).toBeGreaterThanOrEqual(10_000);
  expect(new Set(upstream.calls.map(tokenOf)).size).toBe(200);
  expect(upstream.calls.length).toBeLessThan(calls * 0.75);
  const sessions = upstream.calls.map((call) => [call.headers['mcp-session-id'], tokenOf(call)]);
  expect(new Set(sessions.map(String)).size).toBe(new Map(sessions).size);
  expect(showing(await everythingShown(gateway), /.{0,80}hush/g)).toEqual([]);
}, 180_000);

test('a secret is blanked out whole, in any usual spelling, whatever other secrets it holds', () => {
  const secret = fc.stringMatching(/^[A-Z0-9+/="~:]{6,20}$/);
  const spelling = fc.constantFrom(
    String,
    encodeURIComponent,
    (one) => JSON.stringify(one).slice(1, -1),
    (one) => one.replaceAll('/', '\\/').replaceAll('"', '\\"'),
    (one) => String(new URLSearchParams({ a: one })).slice(2),
  );
  const blanksOut = (short, rest, spell) =>
    redact(`seen ${spell(short + rest)}, again`, [short, `Bearer ${short}${rest}`]) === 'seen [redacted], again';
  forAll(secret, secret, spelling, blanksOut);
});

test('each line of a secret is blanked out, since stderr is read by lines', () => {
  expect(redact('key: second-line', ['first-line\r\nsecond-line\n'])).toBe('key: [redacted]');
});
