// Issuers that bend the standards. Each is a mock of what has been reported of the vendor that it is named after.
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { logIn } from '../support/login.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';
import { startMockVendor } from './mock-issuer.js';

const isRefresh = (form) => form.grant_type === 'refresh_token';
const client = { clientId: 'team', clientSecret: 'team-secret', redirectUri: 'https://example.com/callback' };
const deadToken = (error, status) => ({ issuer: { token: (form) => isRefresh(form) && { error, status } } });

const WORKING = {
  atlassian: {
    issuer: { path: '/tenant', metadata: (origin) => ({ issuer: origin }) },
    auth: ({ origin }) => ({ issuer: origin }),
  },
  entra: {
    issuer: {
      path: '/tenant/v2.0',
      metadata: () => ({ registration_endpoint: undefined, scopes_supported: ['openid', 'offline_access'] }),
      authorize: (query) => (query.resource ? { error: 'invalid_target' } : undefined),
      token(form) {
        if (form.resource) return { error: 'invalid_target' };
        return isRefresh(form) && form.scope !== 'read offline_access'
          ? { error: 'invalid_request' }
          : { scope: 'read' };
      },
    },
    auth: () => ({ ...client, resource: false, authorizationParams: { prompt: 'select_account' } }),
  },
  google: {
    issuer: {
      authorize: (query) => ({
        code: query.access_type === 'offline' && query.prompt === 'consent' ? 'offline' : 'online',
      }),
      token: ({ code }) => code !== 'offline' && { refresh_token: undefined },
    },
    auth: () => client,
  },
  github: {
    issuer: {
      path: '/login/oauth',
      token: (form) => !form.client_secret && { status: 200, error: 'incorrect_client_credentials' },
    },
    auth: () => client,
  },
  nulls: {
    issuer: {
      metadata: () => ({ service_documentation: null, revocation_endpoint: '' }),
      register: () => ({ client_id: 'new', client_secret: null, logo_uri: '' }),
      token: () => ({ id_token: null, expires_in: null, token_type: null, scope: ['read'] }),
    },
  },
  wrongTypes: {
    issuer: {
      register: () => ({ client_id: 42, client_id_issued_at: '2026-01-01', client_uri: 'none', scope: ['read'] }),
      token: () => ({ expires_in: '3600', token_type: 'user', id_token: false }),
    },
  },
  sloppyMetadata: {
    issuer: {
      wellKnown: '/.well-known/openid-configuration',
      listsResources: true,
      metadata: () => ({ response_types_supported: undefined }),
      register: ({ scope }) => scope && { error: 'invalid_client_metadata' },
    },
  },
  noScopeInRefresh: { issuer: { token: (form) => isRefresh(form) && form.scope && { error: 'invalid_request' } } },
  noMetadata: {
    issuer: { metadata: () => ({ token_endpoint: 1 }) },
    auth: ({ origin }) => ({ ...client, authorizationUrl: `${origin}/authorize`, tokenUrl: `${origin}/token` }),
  },
};
const DEAD = {
  badToken: deadToken('bad_refresh_token', 200),
  invalidToken: deadToken('invalid_refresh_token', 401),
  invalidRequest: deadToken('invalid_request', 400),
};

const env = { MCP_REST_STATE_DIR: join(scratchFolder(), 'state') };
const vendors = {};
const tryLogIn = (name, mcpServers) => logIn([name, '--config', writeConfig({ mcpServers })], { env });
let gateway;

beforeAll(async () => {
  const mcpServers = {};
  for (const [name, { issuer, auth }] of Object.entries({ ...WORKING, ...DEAD })) {
    vendors[name] = await startMockVendor(issuer);
    mcpServers[name] = { url: vendors[name].url, auth: { type: 'oauth', ...auth?.(vendors[name]) } };
  }
  const logins = await Promise.all(Object.keys(mcpServers).map((name) => tryLogIn(name, mcpServers)));
  expect(logins.filter(({ code }) => code !== 0).map(({ stderr }) => stderr)).toEqual([]);
  gateway = await startGateway({ config: { mcpServers }, env });
}, 120_000);

const account = async (name) => (await gateway.post(`/${name}/whoami`)).body;

test.each(Object.keys(WORKING))('a login at %s lasts over two refreshes', async (name) => {
  for (let round = 0; round < 3; round++) {
    expect(await account(name)).toBe('ada');
    vendors[name].expireTokens();
  }
});

test.each(Object.keys(DEAD))('a refresh that gets %s needs a login, and is not sent on every call', async (name) => {
  const vendor = vendors[name];
  vendor.expireTokens();
  expect(await account(name)).toMatchObject({
    code: 'login-required',
    detail: expect.stringContaining('mcp-rest login'),
  });
  const requests = vendor.forms.length;
  expect((await account(name)).code).toBe('login-required');
  expect(vendor.forms).toHaveLength(requests);
});

test.each([
  ['atlassian', {}, 'set auth.issuer to it'],
  ['entra', client, 'set auth.resource to false'],
  ['noMetadata', client, 'has no valid token_endpoint'],
])('without its setting, a login at %s says what is wrong', async (name, auth, advice) => {
  const run = await tryLogIn('bare', { bare: { url: vendors[name].url, auth: { type: 'oauth', ...auth } } });
  expect(run).toMatchObject({ code: 1, stderr: expect.stringContaining(advice) });
});

describe("a client's secret", () => {
  const credentials = { type: 'client_credentials', clientId: 'team', clientSecret: 'team-secret' };
  let outage = true;
  let [flaky, impostor, real] = [];
  let own;

  beforeAll(async () => {
    [flaky, real] = [await startMockVendor(), await startMockVendor()];
    impostor = await startMockVendor({ metadata: () => ({ issuer: real.issuerUrl }) });
    flaky.watch = ({ request, response }) =>
      outage && request.url.includes('.well-known') && sendJson(response, 503, {});
    const metadata = (origin) => ({ issuer: origin, token_endpoint: `${impostor.origin}/token` });
    const hosted = await startMockVendor({ path: '/files/of/anyone', metadata });
    const mcpServers = {
      hosted: { url: hosted.url, auth: { ...credentials, issuer: hosted.origin } },
      flaky: { url: flaky.url, auth: credentials },
      impostor: { url: impostor.url, auth: { ...credentials, issuer: real.issuerUrl } },
    };
    own = await startGateway({ config: { mcpServers } });
  });

  test('goes nowhere while the metadata is down, and to the issuer once it is back', async () => {
    expect((await own.post('/flaky/whoami')).body.code).toBe('upstream-unavailable');
    outage = false;
    await expect.poll(async () => (await own.post('/flaky/whoami')).body).toBe('ada');
    expect(flaky.requests.filter(({ request }) => request.url === '/token')).toEqual([]);
  });

  test('stays with the issuer that has given a token, whatever the server names later', async () => {
    const other = await startMockVendor();
    flaky.issuerUrl = other.issuerUrl;
    flaky.expireTokens();
    expect((await own.post('/flaky/whoami')).body).toBe('ada');
    expect(other.forms).toEqual([]);
  });

  test('stays with that issuer after a restart, until the config names another', async () => {
    const [moving, other] = [await startMockVendor(), await startMockVendor()];
    const env = { MCP_REST_STATE_DIR: scratchFolder() };
    const callAfterStart = async (auth) => {
      const started = await startGateway({ env, config: { mcpServers: { moving: { url: moving.url, auth } } } });
      const { body } = await started.post('/moving/whoami');
      await started.stop();
      return body;
    };
    expect([await callAfterStart(credentials), await callAfterStart(credentials)]).toEqual(['ada', 'ada']);
    moving.issuerUrl = other.issuerUrl;
    expect(await callAfterStart({ ...credentials, clientSecret: 'rotated' })).toMatchObject({
      outcome: 'not-run',
      detail: expect.stringContaining(`last used at ${moving.origin}, and the server now names ${other.origin}`),
    });
    expect(other.forms).toEqual([]);
    await callAfterStart({ ...credentials, issuer: other.issuerUrl });
    expect(other.forms).not.toEqual([]);
  });

  test('goes only to a configured issuer while the store cannot say which one was used before', async () => {
    const fresh = await startMockVendor();
    const mcpServers = {
      found: { url: fresh.url, auth: credentials },
      named: { url: real.url, auth: { ...credentials, issuer: real.issuerUrl } },
    };
    const redis = (await serveOnLoopback((_, response) => response.destroy())).replace('http', 'redis');
    const cutOff = await startGateway({ config: { mcpServers, redis } });
    expect((await cutOff.post('/found/whoami')).body.detail).toContain('Set auth.issuer');
    expect([(await cutOff.post('/named/whoami')).body, fresh.forms]).toEqual(['ada', []]);
  });

  test("does not go to another origin, whichever metadata bears the pinned issuer's name", async () => {
    await Promise.all([own.post('/impostor/whoami'), own.post('/hosted/whoami')]);
    expect(real.forms).not.toEqual([]);
    expect(impostor.forms).toEqual([]);
  });
});
