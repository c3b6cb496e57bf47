// An MCP server that takes the tokens of a real authorization server, oidc-provider, on another origin.
import { generateKeyPairSync } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { scratchFolder } from './cleanup.js';
import { refuse, tokenOf } from './credentials.js';
import { startGateway, writeConfig } from './gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from './http-upstream.js';
import { logIn } from './login.js';
import { sendJson, serveOnLoopback } from './loopback-server.js';

// It warns of its in-memory storage on every start.
vi.spyOn(console, 'warn').mockImplementation(() => {});
const { default: Provider } = await import('oidc-provider');

const signingKey = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
const HOUR = 3600;

function settings({ seconds, clients, registration }) {
  return {
    clients,
    jwks: { keys: [signingKey] },
    cookies: { keys: ['cookie-key'] },
    ttl: {
      AccessToken: seconds,
      ClientCredentials: seconds,
      RefreshToken: HOUR,
      Grant: HOUR,
      Session: HOUR,
      Interaction: HOUR,
    },
    rotateRefreshToken: true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: registration },
      clientCredentials: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope: 'read write' }) },
    },
    scopes: ['openid', 'offline_access', 'read', 'write'],
  };
}

/** Signs the issuer's `person` in and consents to all that is asked. */
async function consent(provider, accountId, request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  await provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

/** `beforeToken(request, response)` sees each token request first, and takes it over by returning true. */
export async function startIssuer({ seconds = HOUR, clients = [], registration = true } = {}) {
  const issuer = { person: 'ada', tokens: new Map(), refreshTokens: [], granted: [], refused: [], tokenRequests: 0 };
  issuer.url = await serveOnLoopback(async (request, response) => {
    if (request.url.startsWith('/interaction/')) return consent(provider, issuer.person, request, response);
    if (request.url === '/token') {
      issuer.tokenRequests++;
      if (await issuer.beforeToken?.(request, response)) return;
    }
    provider.callback()(request, response);
  });
  const provider = new Provider(issuer.url, settings({ seconds, clients, registration }));
  const note = ({ jti, accountId, clientId, scope = '', aud }) =>
    issuer.tokens.set(jti, { account: accountId ?? clientId, scope, aud, expiresAt: Date.now() + seconds * 1000 });
  provider.on('access_token.saved', note).on('client_credentials.saved', note);
  provider.on('refresh_token.saved', ({ jti }) => issuer.refreshTokens.push(jti));
  provider.on('grant.success', ({ oidc }) => issuer.granted.push(oidc.params.grant_type));
  provider.on('grant.error', (_, { error }) => issuer.refused.push(error));
  issuer.refreshes = () => issuer.granted.filter((type) => type === 'refresh_token').length;
  issuer.expireTokens = () => issuer.tokens.clear();
  issuer.revokeGrant = async () => (await provider.RefreshToken.find(issuer.refreshTokens.at(-1))).destroy();
  return issuer;
}

/** `whoami` names the token's account, and `write` needs that scope. `watch(call)` is a further `intercept`. */
export async function startOAuthVendor(options) {
  const tools = { whoami: { ...READ_ONLY, run: (_, { account }) => textResult(account) }, write: {} };
  const vendor = Object.assign(await startHttpUpstream({ tools }), { issuer: await startIssuer(options) });
  vendor.metadataPath = '/.well-known/oauth-protected-resource/mcp';
  vendor.intercept = async (call) => {
    const { url } = call.request;
    if (await vendor.watch?.(call)) return true;
    if (url === vendor.metadataPath)
      return sendJson(call.response, 200, {
        resource: vendor.url,
        authorization_servers: [vendor.issuer.url],
        scopes_supported: ['read'],
      });
    if (url !== '/mcp') return sendJson(call.response, 404, {});
    const token = vendor.issuer.tokens.get(tokenOf(call));
    if (token?.aud !== vendor.url || token.expiresAt < Date.now())
      return refuse(call, `Bearer resource_metadata="${new URL(vendor.metadataPath, vendor.url)}"`);
    if (call.params?.name === 'write' && !token.scope.includes('write'))
      return refuse(call, 'Bearer error="insufficient_scope", scope="write"', 403);
    call.account = token.account;
    return false;
  };
  return vendor;
}

/** One user's config and state directory for `vendor`, and what they do with them. */
export function setUp(vendor, server = {}, rest = {}, stateDir = join(scratchFolder(), 'state')) {
  const config = { mcpServers: { vendor: { url: vendor.url, auth: 'oauth', ...server } }, ...rest };
  const options = { env: { MCP_REST_STATE_DIR: stateDir } };
  const args = ['vendor', '--config', writeConfig(config)];
  const user = {
    stateDir,
    options,
    args,
    serve: () => startGateway({ config, ...options }),
    tryLogIn: () => logIn(args, options),
    logIn: async () => expect(await user.tryLogIn()).toMatchObject({ code: 0, stdout: '' }),
    grantFile: () =>
      join(
        stateDir,
        'grants',
        readdirSync(join(stateDir, 'grants')).find((name) => name.endsWith('.json')),
      ),
    grant: () => JSON.parse(readFileSync(user.grantFile(), 'utf8')),
  };
  return user;
}

/** A vendor, a login to it, and a gateway that uses that. */
export async function signedIn(issuerOptions, server, rest) {
  const vendor = await startOAuthVendor(issuerOptions);
  const user = setUp(vendor, server, rest);
  await user.logIn();
  return { vendor, issuer: vendor.issuer, user, gateway: await user.serve() };
}

export const account = async (gateway) => (await gateway.post('/vendor/whoami')).body;

/** Fifty callers, spread over the gateways, until the issuer has made three more refreshes. Returns the distinct answers. */
export async function callAcrossExpiries(gateways, issuer) {
  const enough = issuer.refreshes() + 3;
  const answers = new Set();
  const caller = async (_, index) => {
    do answers.add((await gateways[index % gateways.length].post('/vendor/whoami')).text);
    while (issuer.refreshes() < enough && answers.size === 1);
  };
  await Promise.all(Array.from({ length: 50 }, caller));
  return [...answers];
}
