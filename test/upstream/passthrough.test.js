import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { beforeAll, expect, test } from 'vitest';
import { bearer, refuse, tokenOf, toolPaths, whoami } from '../support/credentials.js';
import { startGateway } from '../support/gateway.js';
import { startHttpUpstream, textResult } from '../support/http-upstream.js';
import { gate, serverStatus } from '../support/links.js';
import { serveOnLoopback } from '../support/loopback-server.js';
import { batchLines } from '../support/vendor.js';

const CHALLENGE = 'Bearer error="invalid_token", resource_metadata="https://vendor.example.com/meta"';

/** Built on the official package. Neither of two calls is answered until both have arrived. */
async function startOfficialServer() {
  const both = gate();
  let arrived = 0;
  const handler = createMcpHandler(({ requestInfo }) => {
    const server = new McpServer({ name: 'official', version: '1' });
    server.registerTool('whoami', { annotations: { readOnlyHint: true } }, async () => {
      if (++arrived === 2) both.open();
      await both;
      return textResult(requestInfo.headers.get('authorization'));
    });
    return server;
  });
  return `${await serveOnLoopback(toNodeHandler(handler))}/mcp`;
}

/** Takes any token but `revoked`, and lists one tool that is that token's alone. */
function personalLists(listing = {}) {
  return (call) => {
    const token = tokenOf(call);
    if (!token || token === 'revoked') return refuse(call, CHALLENGE);
    if (call.method !== 'tools/list') return false;
    const tools = ['whoami', `only_${token}`].map((name) => ({
      name,
      inputSchema: {},
      annotations: whoami.annotations,
    }));
    return call.reply('result', { tools, ...listing }) ?? true;
  };
}

let gateway;
let open;
let personal;
let discovered;

beforeAll(async () => {
  const tools = { whoami, only_ada: {} };
  open = await startHttpUpstream({ tools: { whoami } });
  personal = await startHttpUpstream({ tools, sessions: true, intercept: personalLists() });
  discovered = await startHttpUpstream({ tools, sessions: true, intercept: personalLists() });
  const scoped = await startHttpUpstream({
    tools,
    revision: '2026-07-28',
    intercept: personalLists({ cacheScope: 'private' }),
  });
  const discovery = { type: 'passthrough', discoveryHeaders: bearer('lister') };
  const cache = { tools: ['whoami'], ttl: '1h' };
  const mcpServers = {
    official: { url: await startOfficialServer(), auth: 'passthrough', cache },
    personal: { url: personal.url, auth: 'passthrough', cache },
    discovered: { url: discovered.url, auth: discovery },
    scoped: { url: scoped.url, auth: discovery },
    unset: { url: personal.url },
    fixed: { url: open.url, headers: { 'X-Team': 'data' } },
    shadowed: { url: open.url, headers: bearer('static'), auth: 'passthrough' },
    gitlab: { url: open.url, auth: { type: 'passthrough', headers: { 'PRIVATE-TOKEN': 'X-GitLab-Token' } } },
  };
  gateway = await startGateway({ config: { mcpServers } });
});

const askAs = (token, server) => gateway.post(`/${server}/whoami`, {}, token && bearer(token));

test("a server on the official package sees two callers' tokens at once, and each gets its own answer", async () => {
  for (const cacheStatus of [/fwd=/, /hit/]) {
    const answers = await Promise.all(['ada', 'bob'].map((token) => askAs(token, 'official')));
    expect(answers.map(({ body }) => body)).toEqual(['Bearer ada', 'Bearer bob']);
    for (const { headers } of answers) {
      expect(headers['cache-status']).toMatch(cacheStatus);
      expect(headers.vary).toMatch(/authorization/i);
    }
  }
});

test('two callers share no session, tool list or cache entry', async () => {
  const [ada, bob] = await Promise.all(['ada', 'bob'].map((token) => askAs(token, 'personal')));
  expect([ada.body.token, bob.body.token]).toEqual(['ada', 'bob']);
  expect(ada.body.session).not.toBe(bob.body.session);
  const onAdas = personal.requests.filter(({ headers }) => headers['mcp-session-id'] === ada.body.session);
  expect(new Set(onAdas.map(tokenOf))).toEqual(new Set(['ada']));

  for (const token of ['ada', 'bob'])
    expect(toolPaths(await gateway.get('/personal/openapi.json', bearer(token)))).toEqual([
      `/only_${token}`,
      '/whoami',
    ]);
  expect((await gateway.post('/personal/only_ada', {}, bearer('ada'))).status).toBe(200);
  const foreign = await gateway.post('/personal/only_ad', {}, bearer('bob'));
  expect(foreign.body.code).toBe('unknown-tool');
  expect(foreign.text + (await gateway.get('/openapi.json', bearer('ada'))).text).not.toContain('personal/only_ada');
  expect(foreign.text).not.toContain('only_ada');
  expect(await serverStatus(gateway, 'personal')).toMatchObject({ state: 'per-caller', lastError: null });
});

test.each([
  ['no token', undefined, 'personal'],
  ['a refused token', 'revoked', 'personal'],
  ['no token, where discovery has one', undefined, 'discovered'],
  ['a refused token, where discovery has one', 'revoked', 'discovered'],
])("a call with %s gets the upstream's challenge and no other credential", async (_, token, server) => {
  await askAs('ada', server);
  expect(await askAs(token, server)).toMatchObject({
    status: 401,
    headers: { 'www-authenticate': CHALLENGE },
    body: { code: 'upstream-denied', outcome: 'not-run' },
  });
  expect((await askAs('ada', server)).body.token).toBe('ada');
});

test('discoveryHeaders list the tools for everyone and serve no call', async () => {
  for (const headers of [undefined, bearer('ada')])
    expect(toolPaths(await gateway.get('/discovered/openapi.json', headers))).toEqual(['/only_lister', '/whoami']);
  await askAs('bob', 'discovered');
  expect(discovered.calls.map(tokenOf)).not.toContain('lister');
  expect(new Set(discovered.requests.filter(({ method }) => method === 'tools/list').map(tokenOf))).toEqual(
    new Set(['lister']),
  );
});

test('a list that the server calls private is read for each caller, despite discoveryHeaders', async () => {
  expect(toolPaths(await gateway.get('/scoped/openapi.json', bearer('ada')))).toEqual(['/only_ada', '/whoami']);
});

test("a static header never stands in for a caller's missing credential", async () => {
  expect((await askAs(undefined, 'shadowed')).body.token).toBeNull();
  expect((await askAs('ada', 'shadowed')).body.token).toBe('ada');
});

test("only the mapped header is forwarded, and with no auth nothing of the caller's is", async () => {
  const sent = { ...bearer('ada'), 'x-gitlab-token': 'glpat', cookie: 'a=b', 'x-other': 'other' };
  const seenBy = async (server) => (await gateway.post(`/${server}/whoami`, {}, sent)).body.headers;
  const [gitlab, fixed] = await Promise.all(['gitlab', 'fixed'].map(seenBy));
  expect(gitlab['private-token']).toBe('glpat');
  expect(fixed['x-team']).toBe('data');
  expect(Object.keys(sent).filter((name) => name in gitlab || name in fixed)).toEqual([]);
});

test('a 401 from an upstream with no auth set is a 502 that names the choices', async () => {
  expect(await askAs('ada', 'unset')).toMatchObject({
    status: 502,
    body: { code: 'upstream-error', detail: expect.stringMatching(/headers.*passthrough.*oauth/) },
  });
});

test('a refusal of one call is relayed, whatever bytes its challenge holds, and the next call goes on', async () => {
  await askAs('eve', 'shadowed');
  const challenge = Buffer.from('Bearer error="insufficient_scope", error_description="Zugriff – nein"').toString(
    'latin1',
  );
  open.intercept = (call) => call.params?.arguments?.refuse && refuse(call, challenge, 403);
  expect(await gateway.post('/shadowed/whoami', { refuse: true }, bearer('eve'))).toMatchObject({
    status: 403,
    headers: { 'www-authenticate': expect.stringContaining('insufficient_scope') },
    body: { code: 'upstream-denied' },
  });
  expect((await askAs('eve', 'shadowed')).body.token).toBe('eve');
});

test('one header goes to one server: not to a second in a batch, nor to any for the merged document', async () => {
  const rows = ['personal', 'shadowed', 'gitlab'].map((server) => ({ server, tool: 'whoami' }));
  const lines = batchLines(
    (await gateway.post('/-/batch', rows, { ...bearer('once'), 'x-gitlab-token': 'glpat' })).text,
  ).rows;
  expect(lines.map(({ status }) => status)).toEqual([200, 400, 200]);
  expect((await gateway.get('/openapi.json', bearer('merged'))).status).toBe(200);
  expect(open.requests.map(tokenOf)).not.toContain('once');
  expect([open, personal, discovered].flatMap(({ requests }) => requests.map(tokenOf))).not.toContain('merged');
});

test('with no gateway identity, a job belongs to the forwarded credential', async () => {
  const { location } = (await gateway.post('/personal/whoami', {}, { ...bearer('ada'), prefer: 'respond-async' }))
    .headers;
  await expect.poll(async () => (await gateway.get(`${location}/result`, bearer('ada'))).body.token).toBe('ada');
  for (const headers of [bearer('bob'), undefined])
    expect((await gateway.get(`${location}/result`, headers)).status).toBe(404);
});
