// A small authorization server that a test can bend to behave as a vendor's is reported to, and an MCP server behind it.
import { text } from 'node:stream/consumers';
import { refuse, tokenOf } from '../support/credentials.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { sendJson, serveOnLoopback } from '../support/loopback-server.js';

/**
 * The issuer lives at `path`, and answers any unknown path with a page. `register(client)` returns the registered client.
 * `metadata(origin)` adds to its metadata. `authorize(query)` returns what to add to the
 * redirect, and `token(form)` returns the members to add to the tokens, or an error with its `status`.
 */
export async function startMockVendor({
  path = '',
  metadata,
  authorize,
  token,
  register,
  wellKnown,
  listsResources,
} = {}) {
  const accounts = new Map();
  const whoami = { ...READ_ONLY, run: (_, call) => textResult(accounts.get(tokenOf(call))) };
  const vendor = await startHttpUpstream({ tools: { whoami }, sessions: true });
  Object.assign(vendor, { forms: [], expireTokens: () => accounts.clear() });

  const origin = await serveOnLoopback(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, origin);
    const body = await text(request);
    if (pathname === (wellKnown ?? `/.well-known/oauth-authorization-server${path}`)) {
      return sendJson(response, 200, {
        issuer: vendor.issuerUrl,
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        registration_endpoint: `${origin}/register`,
        response_types_supported: ['code'],
        ...metadata?.(origin),
      });
    }
    if (pathname === '/register') {
      const client = register?.(JSON.parse(body)) ?? { ...JSON.parse(body), client_id: 'new' };
      return sendJson(response, client.error ? 400 : 201, client);
    }
    if (pathname === '/authorize') {
      vendor.query = Object.fromEntries(searchParams);
      const result = new URLSearchParams({
        state: vendor.query.state,
        ...(authorize?.(vendor.query) ?? { code: 'code' }),
      });
      return response.writeHead(302, { location: `${vendor.query.redirect_uri}?${result}` }).end();
    }
    if (pathname !== '/token') return response.writeHead(200, { 'content-type': 'text/html' }).end('<!doctype html>');
    const form = Object.fromEntries(new URLSearchParams(body));
    const access_token = `access-token-${vendor.forms.push(form)}`;
    const { status = 400, account = 'ada', ...members } = (await token?.(form)) ?? {};
    if (members.error) return sendJson(response, status, members);
    accounts.set(access_token, account);
    sendJson(response, 200, { access_token, token_type: 'Bearer', refresh_token: 'refresh-token', ...members });
  });
  Object.assign(vendor, { origin, issuerUrl: origin + path });

  vendor.intercept = (call) => {
    if (vendor.watch?.(call)) return true;
    if (call.request.url === '/.well-known/oauth-protected-resource/mcp') {
      const about = { resource: vendor.url, authorization_servers: [vendor.issuerUrl], scopes_supported: ['read'] };
      if (listsResources) about.resource = [`${origin}/other`, vendor.url];
      return sendJson(call.response, 200, { ...about, resource_documentation: null });
    }
    if (call.request.url !== '/mcp') return sendJson(call.response, 404, {});
    return !accounts.has(tokenOf(call)) && refuse(call);
  };
  return vendor;
}
