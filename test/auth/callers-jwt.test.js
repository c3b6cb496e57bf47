import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { beforeAll, expect, test } from 'vitest';
import { bearer, toolPaths, whoami } from '../support/credentials.js';
import { startGateway, until } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';

const published = [];
let issuerIsUp = true;
let issuer;
let signer;
let config;
let gateway;

async function newKey(kid) {
  const { privateKey, publicKey } = await generateKeyPair('ES256');
  return { kid, privateKey, jwk: { ...(await exportJWK(publicKey)), kid } };
}

const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

const claims = (changes) => ({
  iss: issuer,
  aud: 'mcp-rest',
  sub: 'ada',
  scope: 'reports',
  exp: inSeconds(3600),
  ...changes,
});

const sign = (changes, { kid, privateKey, alg = 'ES256' } = signer) =>
  new SignJWT(claims(changes)).setProtectedHeader({ alg, kid }).sign(privateKey);

const statusFor = async (token, path = '/vendor/whoami') => (await gateway.get(path, bearer(await token))).status;

beforeAll(async () => {
  const origin = await serveOnLoopback(({ url }, response) => {
    const body = {
      '/realm/.well-known/openid-configuration': { jwks_uri: `${origin}/keys` },
      '/other/.well-known/openid-configuration': { issuer: `${origin}/realm`, jwks_uri: `${origin}/keys` },
      '/keys': { keys: published },
    }[url];
    sendJson(response, issuerIsUp && body ? 200 : 503, (issuerIsUp && body) || {});
  });
  issuer = `${origin}/realm`;
  signer = await newKey('first');
  published.push(signer.jwk);
  const { url } = await startHttpUpstream({ tools: { whoami, purge: {} } });
  const scopes = {
    reports: { allow: ['vendor/who*'] },
    cleaning: { allow: ['vendor/purge'] },
    ops: { admin: true, allow: [] },
    watching: { monitor: true },
  };
  config = {
    callers: { keys: { ada: { key: 'a-plain-key' } }, jwt: { issuer, audience: 'mcp-rest', scopes } },
    mcpServers: { vendor: { url, auth: 'passthrough' } },
  };
  gateway = await startGateway({ config });
});

test.each([
  [{}, ['/vendor/whoami']],
  [{ scope: 'cleaning other reports', aud: ['other', 'mcp-rest'] }, ['/vendor/purge', '/vendor/whoami']],
  [{ scope: undefined, scp: ['cleaning'] }, ['/vendor/purge']],
  [{ scope: undefined, roles: ['reports', 'no cleaning'] }, ['/vendor/whoami']],
  [{ nbf: inSeconds(30) }, ['/vendor/whoami']],
  [{ scope: 'constructor __proto__ report' }, []],
  [{ scope: undefined }, []],
])('a token with %j may call %j', async (changes, paths) => {
  const token = await sign(changes);
  expect(toolPaths(await gateway.get('/openapi.json', bearer(token)))).toEqual(paths);
  expect(await statusFor(token)).toBe(paths.includes('/vendor/whoami') ? 200 : 403);
});

test('a scope can make an admin', async () => {
  expect(await statusFor(sign({ scope: 'ops' }), '/-/metrics')).toBe(200);
  expect(await statusFor(sign(), '/-/metrics')).toBe(403);
});

test('a monitor reads status and metrics, and nothing else', async () => {
  const headers = bearer(await sign({ scope: 'watching' }));
  const requests = [
    gateway.get('/-/status', headers),
    gateway.get('/-/metrics', headers),
    gateway.get('/vendor/whoami', headers),
    gateway.delete('/-/cache', headers),
  ];
  expect((await Promise.all(requests)).map(({ status }) => status)).toEqual([200, 200, 403, 403]);
});

test("keys that another issuer's metadata names vouch for no token", async () => {
  const other = issuer.replace('realm', 'other');
  const own = await startGateway({ config: { ...config, callers: { jwt: { ...config.callers.jwt, issuer: other } } } });
  const { status, body } = await own.get('/vendor/whoami', bearer(await sign({ iss: other })));
  expect([status, body.detail]).toEqual([503, expect.stringContaining('names another issuer')]);
});

test.each([
  ['has expired', () => sign({ exp: inSeconds(-1) })],
  ['never expires', () => sign({ exp: undefined })],
  ['is not valid yet', () => sign({ nbf: inSeconds(600) })],
  ['is for another audience', () => sign({ aud: 'other' })],
  ['is from another issuer', () => sign({ iss: `${issuer}2` })],
  ['names nobody', () => sign({ sub: undefined })],
  ['is signed with another key', async () => sign({}, await newKey('first'))],
  ['names an unknown key', async () => sign({}, await newKey('unknown'))],
  [
    'is signed with the public key as a secret',
    () => sign({}, { kid: 'first', alg: 'HS256', privateKey: Buffer.from(JSON.stringify(signer.jwk)) }),
  ],
  ['is not signed', () => new UnsecuredJWT(claims()).encode()],
  ['has a broken header', async () => (await sign()).replace(/^[^.]+/, 'eyJ')],
  ['is no JWT', () => 'ey.e.y'],
])('a token that %s is a 401', async (_, make) => expect(await statusFor(make())).toBe(401));

test('a token that was accepted is refused once it expires', async () => {
  const token = await until(async () => {
    const brief = await sign({ exp: inSeconds(2) });
    return (await statusFor(brief)) === 200 && brief;
  });
  await expect.poll(() => statusFor(token)).toBe(401);
});

test('a new key of the issuer is picked up, with or without a key id', async () => {
  const second = await newKey('second');
  published.push(second.jwk);
  await expect.poll(() => statusFor(sign({}, second))).toBe(200);
  expect(await statusFor(sign({}, { ...second, kid: undefined }))).toBe(200);
  expect(await statusFor(sign({}, await newKey(undefined)))).toBe(401);
});

test("a token for the gateway is never forwarded, valid or not, and a vendor's is", async () => {
  const forwarded = async (key, token) =>
    (await gateway.get('/vendor/whoami', { 'x-api-key': key, ...bearer(token) })).body.token;
  const [ours, expired, vendors] = await Promise.all(
    [{}, { exp: 1 }, { aud: 'vendor' }].map((changes) => sign(changes)),
  );
  expect((await gateway.get('/vendor/whoami', bearer(ours))).body.token).toBeNull();
  expect(await forwarded('a-plain-key', expired)).toBeNull();
  expect(await forwarded(ours, vendors)).toBe(vendors);
});

test('a job follows its subject from token to token, and a key of the same name is someone else', async () => {
  const { location } = (await gateway.post('/vendor/whoami', {}, { ...bearer(await sign()), prefer: 'respond-async' }))
    .headers;
  const askers = [sign({ jti: 'next' }), sign({ sub: 'bob' }), 'a-plain-key'];
  expect(await Promise.all(askers.map((token) => statusFor(token, location)))).toEqual([200, 404, 404]);
});

test('an issuer that is down is a 503 for new tokens alone, until it is back', async () => {
  const own = await startGateway({ config });
  const ask = async (token) => (await own.get('/vendor/whoami', bearer(token))).status;
  issuerIsUp = false;
  expect([await ask(await sign()), await ask('a-plain-key')]).toEqual([503, 200]);
  issuerIsUp = true;
  await expect.poll(async () => ask(await sign())).toBe(200);
});
