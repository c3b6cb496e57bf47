import { beforeAll, expect, test } from 'vitest';
import { startHttpUpstream } from '../support/http-upstream.js';
import { eventually, perform, problem, puppet, requestsFor, serve, serverStatus } from '../support/links.js';

const OLD_REVISIONS = ['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25'];
const tools = { echo: {} };
const probeGets = (answer) =>
  startHttpUpstream({ tools, intercept: (call) => call.method === 'server/discover' && answer(call.response) });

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
  remote.future = await probeGets((response) => {
    const error = { code: -32022, message: 'Unsupported', data: { supported: ['2099-01-01'] } };
    return response.writeHead(400).end(JSON.stringify({ jsonrpc: '2.0', id: 1, error }));
  });
  Object.assign(children, {
    unknown: puppet({ probe: -32601 }),
    invalid: puppet({ probe: -32602 }),
    silence: puppet({ probe: 'silence' }),
    exit: puppet({ probe: 'exit' }),
    'slow-exit': puppet({ probe: 'exit', startMs: 1500 }),
    'slow-modern': puppet({ probe: 'modern', revision: '2026-07-28', startMs: 1500 }),
  });
  const urls = Object.entries(remote).map(([name, { url }]) => [name, { url }]);
  gateway = await serve({ ...Object.fromEntries(urls), ...children });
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

test.each(['http400', 'http404', 'http500', 'dropped', 'silent'])(
  'an old remote server is served when its answer to the probe is: %s',
  async (name) => expect((await callTo(name)).headers['mcp-protocol-version']).toBe('2025-11-25'),
);

test.each(['http401', 'http403', 'http503'])('%s on the probe is not read as an old server', async (name) => {
  expect((await serverStatus(gateway, name)).lastError.detail).toContain(`HTTP ${name.slice(4)}`);
  expect(requestsFor(remote[name], 'initialize')).toEqual([]);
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
  ['slow-exit', '2025-11-25'],
  ['slow-modern', '2026-07-28'],
])('a child whose answer to the probe is "%s" is served in %s', async (name, revision) => {
  const { value } = await eventually(() => perform(gateway, `/${name}/write`));
  expect(value).toBe(children[name].seen('started').at(-1).pid);
  expect((await serverStatus(gateway, name)).revision).toBe(revision);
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
