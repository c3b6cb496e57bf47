import { generateKeyPairSync } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { storedText } from '../support/credentials.js';
import { startGateway } from '../support/gateway.js';
import { account, setUp, startOAuthVendor } from '../support/oauth-vendor.js';

const SECRET = 'plain-client-secret';
const ODD_SECRET = 'a+b%20c:d/secret=';
const keys = {
  rsa: generateKeyPairSync('rsa', { modulusLength: 2048 }),
  ec: generateKeyPairSync('ec', { namedCurve: 'P-256' }),
  ed25519: generateKeyPairSync('ed25519'),
};
const pem = (name, type = 'pkcs8') => keys[name].privateKey.export({ type, format: 'pem' });

const clients = [
  { client_id: 'plain', client_secret: SECRET },
  { client_id: 'odd', client_secret: ODD_SECRET },
  ...Object.entries(keys).map(([client_id, { publicKey }]) => ({
    client_id,
    token_endpoint_auth_method: 'private_key_jwt',
    jwks: { keys: [publicKey.export({ format: 'jwk' })] },
  })),
].map((client) => ({ ...client, grant_types: ['client_credentials'], response_types: [], redirect_uris: [] }));

const PROOFS = {
  plain: { clientSecret: SECRET },
  odd: { clientSecret: ODD_SECRET },
  rsa: { privateKey: pem('rsa', 'pkcs1') },
  ec: { privateKey: pem('ec').replaceAll('\n', '\\n') },
  ed25519: { privateKey: pem('ed25519') },
};

const authFor = (clientId, more) => ({ type: 'client_credentials', clientId, ...PROOFS[clientId], ...more });

let vendor;
let gateway;

beforeAll(async () => {
  vendor = await startOAuthVendor({ clients });
  const auths = {
    ...Object.fromEntries(Object.keys(PROOFS).map((name) => [name, authFor(name)])),
    wrong: authFor('plain', { clientSecret: 'not-the-secret' }),
    garbled: authFor('ec', { privateKey: './key.pem' }),
    pinned: authFor('plain', { issuer: 'http://127.0.0.1:1' }),
  };
  const servers = Object.entries(auths).map(([name, auth]) => [name, { url: vendor.url, auth }]);
  gateway = await startGateway({ config: { mcpServers: Object.fromEntries(servers) } });
});

test.each(Object.keys(PROOFS))('the client %s gets a token with its secret or key', async (name) => {
  expect((await gateway.post(`/${name}/whoami`)).body).toBe(name);
});

test('calls that meet a 401 share one new token', async () => {
  const { issuer } = vendor;
  issuer.expireTokens();
  const answers = await Promise.all(Array.from({ length: 20 }, () => gateway.post('/plain/whoami')));
  expect(answers.map(({ body }) => body)).toEqual(Array(20).fill('plain'));
  expect([...issuer.tokens.values()].filter(({ account }) => account === 'plain')).toHaveLength(1);
});

test('a scope that a tool asks for is added, and the tool runs once', async () => {
  expect((await gateway.post('/plain/write', { n: 1 })).body).toEqual({ n: 1 });
  expect(vendor.calls.filter(({ params }) => params.name === 'write')).toHaveLength(1);
});

test("a refused client is the gateway's fault, not the caller's", async () => {
  expect(await gateway.post('/wrong/whoami')).toMatchObject({
    status: 502,
    body: {
      code: 'upstream-error',
      outcome: 'not-run',
      detail: expect.stringContaining("refused the gateway's client"),
    },
  });
});

test.each([
  ['an issuer other than the pinned one', 'pinned', 'auth.issuer allows only'],
  ['a key that cannot be read', 'garbled', 'auth.privateKey must be'],
])('%s is refused, and the setting is named', async (_, name, detail) => {
  expect((await gateway.post(`/${name}/whoami`)).body.detail).toContain(detail);
});

test('metadata that only the 401 names is found, a short token is renewed, and no credential is stored', async () => {
  const hidden = Object.assign(await startOAuthVendor({ clients, seconds: 2 }), { metadataPath: '/elsewhere.json' });
  const user = setUp(hidden, { auth: authFor('plain') });
  const own = await user.serve();
  while (hidden.issuer.granted.length < 2) expect(await account(own)).toBe('plain');
  await own.stop();
  const stored = storedText(user.stateDir);
  expect([SECRET, ...hidden.issuer.tokens.keys()].filter((secret) => stored.includes(secret))).toEqual([]);
});

test('an issuer that cannot be reached is no reason to call without a token', async () => {
  const open = await startOAuthVendor({ clients });
  const reachable = open.issuer.url;
  open.issuer.url = `http://127.0.0.1:${open.port}/broken`;
  open.watch = ({ request, response }) => request.url.includes('/broken') && Boolean(response.destroy());
  const own = await setUp(open, { auth: authFor('plain') }).serve();
  expect((await account(own)).code).toBe('upstream-unavailable');
  expect(open.requests.filter(({ method }) => method)).toEqual([]);
  open.issuer.url = reachable;
  await expect.poll(() => account(own)).toBe('plain');
});
