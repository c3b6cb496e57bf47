// How grants are kept. The names and formats here are those of released versions: add to them, and change none.
import { createCipheriv, createHash, scryptSync } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { later } from '../support/cleanup.js';
import { whoami } from '../support/credentials.js';
import { inProject, startGateway, writeConfig } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';
import { account, callAcrossExpiries, setUp, signedIn, startOAuthVendor } from '../support/oauth-vendor.js';
import { redisServer, startRedis } from '../support/redis.js';

const grantName = ({ url }) =>
  `vendor-${createHash('sha256').update(`vendor\n${url}`).digest('base64url').slice(0, 22)}`;

function plant(vendor, content) {
  const user = setUp(vendor);
  mkdirSync(join(user.stateDir, 'grants'), { recursive: true });
  writeFileSync(join(user.stateDir, 'grants', `${grantName(vendor)}.json`), content);
  return user;
}

/** The version 1 fixture, with an issuer that answers its refresh. */
async function versionOne(answer) {
  const refreshes = [];
  const issuer = await serveOnLoopback(async (request, response) => {
    refreshes.push(Object.fromEntries(new URLSearchParams(await text(request))));
    sendJson(response, 200, { access_token: 'second-access-token', token_type: 'Bearer', ...answer });
  });
  const grant = readFileSync(inProject('test/fixtures/grant-v1.json'), 'utf8').replaceAll(
    'https://id.example.com',
    issuer,
  );
  return { grant, refreshes, vendor: await startHttpUpstream({ tools: { whoami } }) };
}

test('a version 1 file opens and refreshes, and keeps a refresh token that is not rotated', async () => {
  const { grant, refreshes, vendor } = await versionOne({ expires_in: 0 });
  const user = plant(vendor, grant);
  expect((await account(await user.serve())).token).toBe('second-access-token');
  expect(refreshes).toEqual([
    {
      grant_type: 'refresh_token',
      refresh_token: 'first-refresh-token',
      client_id: 'registered-client',
      resource: 'https://vendor.example.com/mcp',
    },
  ]);
  expect(user.grant()).toEqual({ ...JSON.parse(grant), token: { access: 'second-access-token' } });
});

test('a broken state folder stops only a server that is set to need a login, and callers are not told its path', async () => {
  const vendor = await startHttpUpstream({ tools: { whoami } });
  const stateDir = join(writeConfig('a file'), 'state');
  const [bare, configured] = await Promise.all([
    startGateway({ args: [vendor.url], env: { MCP_REST_STATE_DIR: stateDir } }),
    setUp(vendor, {}, {}, stateDir).serve(),
  ]);
  expect((await bare.post('/whoami')).status).toBe(200);
  const { detail } = await account(configured);
  expect(detail).toContain('grants in stateDir cannot be read');
  expect(detail).not.toContain(stateDir);
});

test("a later release's grant is neither misread nor overwritten", async () => {
  const user = plant(await startOAuthVendor(), '{"version":2}');
  const [gateway, login] = await Promise.all([user.serve(), user.tryLogIn()]);
  expect((await account(gateway)).detail).toContain('Upgrade the gateway');
  expect(login).toMatchObject({ code: 1, stderr: expect.stringContaining('Upgrade the gateway') });
  expect(user.grant()).toEqual({ version: 2 });
});

test.each([
  ['cut short', '{"version":1,"refreshToken":"half-a-secret'],
  ['missing its token', '{"version":1,"refreshToken":"half-a-secret"}'],
])('a grant that is %s is not quoted, and a login replaces it', async (_, content) => {
  const user = plant(await startOAuthVendor(), content);
  const gateway = await user.serve();
  const problem = await account(gateway);
  expect(problem).toMatchObject({ code: 'login-required', detail: expect.stringMatching(/damaged.*mcp-rest login/) });
  await user.logIn();
  await expect.poll(() => account(gateway)).toBe('ada');
  expect(problem.detail + gateway.stderr).not.toContain('half-a');
});

test("a server whose URL has changed is not sent the old URL's token", async () => {
  const { grant, vendor } = await versionOne();
  const other = await startHttpUpstream({ tools: { whoami } });
  const gateway = await setUp(other, {}, {}, plant(vendor, grant).stateDir).serve();
  expect((await account(gateway)).code).toBe('login-required');
  expect(other.requests).toEqual([]);
});

describe.skipIf(!redisServer)('in Redis', () => {
  let shared;
  let client;
  const keyOf = async (vendor) =>
    (await client.keys(`*grant:${grantName(vendor)}`)).find((key) => !key.includes('lease'));

  beforeAll(async () => {
    shared = { redis: (await startRedis()).url, secret: 'the-secret-of-all-replicas' };
    client = new Redis(shared.redis);
    later(() => client.disconnect());
  });

  test('replicas with no folder in common share one encrypted grant and its refresh lock', async () => {
    const { vendor, issuer, user, gateway } = await signedIn({ seconds: 2 }, {}, shared);
    const [replica, stranger] = await Promise.all(
      [shared, { ...shared, secret: 'another-secret' }].map((settings) => setUp(vendor, {}, settings).serve()),
    );
    expect(await callAcrossExpiries([gateway, replica], issuer)).toEqual(['"ada"']);
    expect(issuer.refused).toEqual([]);
    expect(existsSync(user.stateDir)).toBe(false);

    const stored = await client.get(await keyOf(vendor));
    const readable = stored + Buffer.from(JSON.parse(stored).data, 'base64').toString('latin1');
    expect([...issuer.tokens.keys(), ...issuer.refreshTokens].filter((token) => readable.includes(token))).toEqual([]);
    expect(await client.ttl(await keyOf(vendor))).toBe(-1);
    expect(await account(stranger)).toMatchObject({
      code: 'login-required',
      detail: expect.stringContaining('"secret"'),
    });
  });

  test('a version 1 record opens', async () => {
    const { grant, vendor } = await versionOne();
    const record = `grant:${grantName(vendor)}`;
    const nonce = Buffer.alloc(12, 7);
    const cipher = createCipheriv('aes-256-gcm', scryptSync(shared.secret, `mcp-rest:${record}`, 32), nonce);
    const data = Buffer.concat([cipher.update(grant), cipher.final()]).toString('base64');
    const sealed = { version: 1, nonce: nonce.toString('base64'), tag: cipher.getAuthTag().toString('base64'), data };
    await client.set(`mcp-rest:${record}`, JSON.stringify(sealed));
    expect((await account(await setUp(vendor, {}, shared).serve())).token).toBe('second-access-token');
  });
});
