import { decodeJwt, exportJWK, generateKeyPair, SignJWT } from 'jose';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { bearer, storedText, toolPaths } from '../support/credentials.js';
import { startGateway } from '../support/gateway.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';
import { startMockVendor } from './mock-issuer.js';

const { privateKey, publicKey } = await generateKeyPair('ES256');
const stateDir = scratchFolder();
let issuer;
let vendor;
let gateway;

const sign = (sub, claims) =>
  new SignJWT({ iss: issuer, aud: 'mcp-rest', sub, scope: 'use', ...claims })
    .setExpirationTime('1h')
    .setProtectedHeader({ alg: 'ES256' })
    .sign(privateKey);
const call = async (token, server = 'vendor') => gateway.post(`/${server}/whoami`, {}, bearer(await token));
const exchangesFor = (sub) => vendor.forms.filter(({ subject_token }) => decodeJwt(subject_token).sub === sub);

beforeAll(async () => {
  const keys = [await exportJWK(publicKey)];
  issuer = await serveOnLoopback((_, response) => sendJson(response, 200, { keys }));
  vendor = await startMockVendor({
    token({ subject_token }) {
      const { sub, blocked } = decodeJwt(subject_token);
      if (blocked) return { error: 'invalid_grant', error_description: `No account for ${subject_token}` };
      return { account: sub, expires_in: sub === 'brief' ? 1 : 3600 };
    },
  });
  const auth = { type: 'token_exchange', clientId: 'gateway', clientSecret: 'gateway-secret', audience: 'crm' };
  const jwt = { issuer, audience: 'mcp-rest', jwksUri: `${issuer}/keys`, scopes: { use: {} } };
  const cache = { ttl: '1h', tools: ['whoami'] };
  gateway = await startGateway({
    env: { MCP_REST_STATE_DIR: stateDir },
    config: {
      callers: { jwt, keys: { script: { key: 'a-plain-key' } } },
      mcpServers: { vendor: { url: vendor.url, auth }, cached: { url: vendor.url, auth, cache } },
    },
  });
});

test('callers at once each reach the vendor as themselves, with one exchange for each subject', async () => {
  const subjects = Array.from({ length: 30 }, (_, index) => `user-${index % 5}`);
  const responses = await Promise.all(subjects.map((sub, index) => call(sign(sub, { jti: String(index) }))));
  expect(responses.map(({ body }) => body)).toEqual(subjects);
  expect(exchangesFor('user-0')).toEqual([
    {
      grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
      subject_token: expect.any(String),
      subject_token_type: 'urn:ietf:params:oauth:token-type:access_token',
      audience: 'crm',
      resource: vendor.url,
      scope: 'read',
    },
  ]);
  expect(JSON.stringify(vendor.requests.map(({ headers }) => headers))).not.toContain('eyJ');
});

test("a token that the vendor denies is exchanged again, for the caller's latest JWT", async () => {
  await call(sign('ada', { jti: 'first' }));
  vendor.expireTokens();
  const latest = await sign('ada', { jti: 'second' });
  expect((await call(latest)).body).toBe('ada');
  expect(exchangesFor('ada').at(-1).subject_token).toBe(latest);
});

test('a token is replaced before it expires', async () => {
  const token = await sign('brief');
  while (exchangesFor('brief').length < 2) expect((await call(token)).body).toBe('brief');
});

test("a cached result is its subject's alone", async () => {
  const responses = [];
  for (const [sub, jti] of ['a1', 'b1', 'a2']) responses.push(await call(sign(sub, { jti }), 'cached'));
  expect(responses.map(({ body, headers }) => [body, /hit/.test(headers['cache-status'])])).toEqual([
    ['a', false],
    ['b', false],
    ['a', true],
  ]);
});

test("a JWT that the issuer will not exchange is the caller's 403, and is not repeated to anyone", async () => {
  const token = await sign('eve', { blocked: true });
  const { status, body, text } = await call(token);
  expect({ status, ...body }).toMatchObject({ status: 403, code: 'upstream-denied', outcome: 'not-run' });
  expect(text + gateway.stderr).not.toContain(token);
  await expect.poll(async () => (await call(sign('eve'))).body).toBe('eve');
});

test('a caller with a key has no name at the vendor', async () => {
  expect(await call('a-plain-key')).toMatchObject({ status: 403, body: { detail: expect.stringContaining('JWT') } });
});

test("the server's document is listed with the caller's token", async () => {
  expect(toolPaths(await gateway.get('/vendor/openapi.json', bearer(await sign('ada'))))).toHaveLength(1);
});

test("neither a JWT nor a vendor's token is stored with a job or a keyed call", async () => {
  const token = await sign('stored');
  await gateway.post('/cached/whoami', {}, { ...bearer(token), 'idempotency-key': 'k', prefer: 'respond-async' });
  await gateway.stop();
  const stored = storedText(stateDir);
  expect(stored).toContain('whoami');
  expect([token, 'access-token-', 'gateway-secret'].filter((secret) => stored.includes(secret))).toEqual([]);
});

test("after a restart, no caller's JWT goes to another issuer that the server names", async () => {
  const [moving, other] = [await startMockVendor(), await startMockVendor()];
  const auth = { type: 'token_exchange', clientId: 'gateway', clientSecret: 'gateway-secret' };
  const jwt = { issuer, audience: 'mcp-rest', jwksUri: `${issuer}/keys`, scopes: { use: {} } };
  const config = { callers: { jwt }, mcpServers: { moving: { url: moving.url, auth } } };
  const callAfterStart = async () => {
    const started = await startGateway({ config, env: { MCP_REST_STATE_DIR: stateDir } });
    return (await started.post('/moving/whoami', {}, bearer(await sign('ada')))).body;
  };
  expect(await callAfterStart()).toBe('ada');
  moving.issuerUrl = other.issuerUrl;
  expect([(await callAfterStart()).detail, other.forms]).toEqual([expect.stringContaining('set auth.issuer'), []]);
});
