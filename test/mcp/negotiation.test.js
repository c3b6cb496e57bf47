import { beforeAll, expect, test } from 'vitest';
import { runCli, writeConfig } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { eventually, perform, problem, puppet, requestsFor, serve, serverStatus } from '../support/links.js';

const OLD_REVISIONS = ['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25'];
const tools = { echo: {} };
const answering = (test, answer, more) =>
  startHttpUpstream({ tools, intercept: (call) => test(call) && answer(call), ...more });
const isProbe = ({ headers }) => headers['mcp-protocol-version'] === '2026-07-28';
const probeGets = (answer) => answering(isProbe, ({ response }) => answer(response));
const offerGets = (isRefused, answer, more) =>
  answering(({ method, params }) => method === 'initialize' && isRefused(params), answer, more);
const rejects = (status, error) => (call) => {
  call.response.statusCode = status;
  call.reply('error', error);
  return true;
};

let gateway;
const remote = {};
const children = {};

beforeAll(async () => {
  for (const revision of [...OLD_REVISIONS, '2026-07-28']) {
    remote[revision] = await startHttpUpstream({ tools, revision, sessions: revision !== '2026-07-28' });
  }
  for (const status of [400, 401, 403, 404, 500, 503]) {
    remote[`http${status}`] = await probeGets((response) => response.writeHead(status).end());
  }
  remote.dropped = await probeGets((response) => response.destroy());
  remote.silent = await probeGets(() => true);
  remote.future = await answering(
    Boolean,
    rejects(400, { code: -32022, message: 'No', data: { supported: ['2099-01-01'] } }),
  );
  remote.stateless = await startHttpUpstream({ tools });
  remote.java = await offerGets(
    ({ capabilities }) => capabilities.elicitation?.form,
    rejects(500, { code: -32603, message: 'Unrecognized field "form"' }),
  );
  remote.choosy = await offerGets(
    ({ protocolVersion }) => protocolVersion !== '2025-06-18',
    ({ response }) => response.writeHead(400).end('Unsupported (supported versions: 2025-06-18, 2024-11-05)'),
    { revision: '2025-06-18' },
  );
  remote.ancient = await offerGets(
    ({ protocolVersion }) => protocolVersion !== '2024-11-05',
    rejects(200, { code: -32602, message: 'Invalid params' }),
    { revision: '2024-11-05' },
  );
  remote.pinned = await startHttpUpstream({ tools, revision: '2025-03-26' });
  Object.assign(children, {
    unknown: puppet({ probe: -32601 }),
    invalid: puppet({ probe: -32602 }),
    silence: puppet({ probe: 'silence' }),
    exit: puppet({ probe: 'exit' }),
    spoils: puppet({ probe: 'spoils' }),
    bridge: puppet({ probe: 'bridge' }),
    plain: puppet({ plain: true }),
    both: puppet({ probe: 'both' }),
    'both-pinned': puppet({ probe: 'both' }, { protocolVersion: '2025-11-25' }),
    'slow-both': puppet({ probe: 'both', startMs: 3300 }),
    'slow-exit': puppet({ probe: 'exit', startMs: 1500 }),
    'slow-modern': puppet({ probe: 'modern', revision: '2026-07-28', startMs: 1500 }),
  });
  const urls = Object.entries(remote).map(([name, { url }]) => [name, { url }]);
  const pinned = { url: remote.pinned.url, protocolVersion: '2025-03-26' };
  const mispinned = { url: remote.pinned.url, protocolVersion: '2025-06-18' };
  gateway = await serve({ ...Object.fromEntries(urls), ...children, pinned, mispinned });
});

async function callTo(name) {
  expect((await eventually(() => gateway.post(`/${name}/echo`, { a: 1 }))).body).toEqual({ a: 1 });
  return remote[name].calls.at(-1);
}

test.each(OLD_REVISIONS)('%s shakes hands, and each call names the session and the revision', async (revision) => {
  const { headers, params } = await callTo(revision);
  expect(headers['mcp-protocol-version']).toBe(revision);
  expect([...remote[revision].sessions]).toEqual([headers['mcp-session-id']]);
  expect(params).toEqual({ name: 'echo', arguments: { a: 1 } });
  expect(requestsFor(remote[revision], 'notifications/initialized')).toHaveLength(1);
});

test('2026-07-28 has no handshake, and each call describes itself', async () => {
  const { headers, params } = await callTo('2026-07-28');
  expect(headers).toMatchObject({
    'mcp-protocol-version': '2026-07-28',
    'mcp-method': 'tools/call',
    'mcp-name': 'echo',
    'user-agent': expect.stringMatching(/^mcp-rest\S*\/\d/),
  });
  expect(params._meta['io.modelcontextprotocol/protocolVersion']).toBe('2026-07-28');
  expect(Object.keys(params._meta['io.modelcontextprotocol/clientCapabilities'])).toEqual([
    'elicitation',
    'extensions',
  ]);
  expect(requestsFor(remote['2026-07-28'], 'initialize')).toEqual([]);
});

test.each(['http400', 'http401', 'http403', 'http404', 'http500', 'http503', 'dropped', 'silent'])(
  'an old remote server is served when its answer to the probe is: %s',
  async (name) => expect((await callTo(name)).headers['mcp-protocol-version']).toBe('2025-11-25'),
);

test('an old HTTP server never gets a method that it does not know', async () => {
  await callTo('stateless');
  expect(requestsFor(remote.stateless, 'server/discover')).toEqual([]);
});

test.each([
  ['java', { protocolVersion: '2025-11-25', capabilities: { elicitation: {} } }],
  ['choosy', { protocolVersion: '2025-06-18', capabilities: { elicitation: {} } }],
  ['ancient', { protocolVersion: '2024-11-05', capabilities: {} }],
])('a server that rejects our offer (%s) gets a plainer one', async (name, offer) => {
  await callTo(name);
  expect(requestsFor(remote[name], 'initialize').at(-1).params).toEqual({ ...offer, clientInfo: expect.anything() });
});

test('protocolVersion skips the probe, and a server that chooses another revision is down', async () => {
  await callTo('pinned');
  expect(remote.pinned.requests.filter(isProbe)).toEqual([]);
  expect((await gateway.post('/mispinned/echo')).body.detail).toMatch(/chose MCP 2025-03-26.*pins 2025-06-18/);
});

test('check shows each step that it tried, and what came back', async () => {
  const { url } = await answering(Boolean, ({ method, response }) =>
    response.writeHead(method ? 404 : 405).end('Go away'),
  );
  const { code, stdout } = await runCli(['check', '--config', writeConfig({ mcpServers: { lost: { url } } })]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/Tried http tools\/list .*404: Go away.*\n.*Tried http initialize .*404/);
  expect(stdout).toMatch(/Tried sse initialize .*405/);
});

test('a server with no revision in common is down, and the error names its revisions', async () => {
  const reply = await gateway.post('/future/echo');
  expect(reply).toMatchObject(problem(503, 'upstream-unavailable', 'not-run'));
  expect(reply.body.detail).toContain('2099-01-01');
});

test.each([
  ['unknown', '2025-11-25'],
  ['invalid', '2025-11-25'],
  ['silence', '2025-11-25'],
  ['exit', '2025-11-25'],
  ['spoils', '2025-11-25'],
  ['bridge', '2025-11-25'],
  ['plain', '2025-11-25'],
  ['both', '2026-07-28'],
  ['both-pinned', '2025-11-25'],
  ['slow-both', '2026-07-28'],
  ['slow-exit', '2025-11-25'],
  ['slow-modern', '2026-07-28'],
])('a child whose answer to the probe is "%s" is served in %s', async (name, revision) => {
  const { value } = await eventually(() => perform(gateway, `/${name}/write`));
  expect(value).toBe(children[name].seen('started').at(-1).pid);
  expect((await serverStatus(gateway, name)).revision).toBe(revision);
});

test('a child that was sent both openings is not the one that serves', () => {
  const [{ pid }] = children['slow-both'].seen('tools/call');
  expect(children['slow-both'].seen('initialize').filter((entry) => entry.pid === pid)).toEqual([]);
});

test('ping is answered, and sampling and roots are refused', async () => {
  const script = "return Promise.all(['ping', 'roots/list', 'sampling/createMessage'].map((method) => ask(method)))";
  const refusal = { error: { code: -32601 } };
  expect((await perform(gateway, '/unknown/write', script)).value).toMatchObject([{ result: {} }, refusal, refusal]);
});

test('many calls that ping at the same moment are all answered', async () => {
  const script = `const waiting = (globalThis.waiting ??= []);
    await new Promise((go) => waiting.push(go) === 150 && (process.stdout.cork(), waiting.forEach((one) => one())));
    setImmediate(() => process.stdout.uncork());
    return (await ask('ping')).result`;
  const replies = await Promise.all(Array.from({ length: 150 }, () => perform(gateway, '/unknown/write', script)));
  expect(replies.map(({ value }) => value)).toEqual(Array(150).fill({}));
});
