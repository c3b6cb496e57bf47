// What one caller leaves in a session is never seen by another, and is never lost without a word.
import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { isRunning, perform, problem, puppet, serve, startJob } from '../support/links.js';
import { as, keysFor } from '../support/vendor.js';

const [ann, bob, cy] = ['ann', 'bob', 'cy'].map((name) => as(name));
const cache = { ttl: '1h' };
const LOST = problem(409, 'session-lost', 'not-run');

/** A server that keeps a chosen cluster in each session, and hints that choosing one only reads. */
async function startClusters(options) {
  const chosen = new Map();
  const sessionOf = ({ headers }) => headers['mcp-session-id'];
  const choose = ({ name }, call) => chosen.set(sessionOf(call), name) && textResult({ name });
  const show = (_, call) => textResult({ cluster: chosen.get(sessionOf(call)) ?? 'none', session: sessionOf(call) });
  const operation = { enum: ['get', 'set'] };
  const tools = {
    context: { ...READ_ONLY, inputSchema: { type: 'object', properties: { operation, name: {} } }, run: choose },
    login: { run: choose },
    get_pods: { ...READ_ONLY, run: show },
    find_pods: { run: show },
    remove: { run: show },
  };
  return startHttpUpstream({ tools, sessions: true, ...options });
}

const seenBy = async (gateway, server, who) => {
  const { body, headers } = await gateway.get(`/${server}/get_pods`, who);
  return `${body.cluster} ${headers['cache-status'].replace('mcp-rest; ', '')}`;
};

describe('with several keys', () => {
  let gateway, stateless;
  beforeAll(async () => {
    const { url } = await startClusters();
    stateless = await startClusters({ sessions: false });
    const servers = {
      ...Object.fromEntries(['reading', 'private', 'pinned'].map((name) => [name, { url, cache }])),
      keeping: { url, cache, invalidateOnWrite: false },
      shared: { url, cache, sharedSession: true },
      forwarded: { url, cache, auth: 'passthrough' },
      stateless: { url: stateless.url, cache },
      child: puppet(),
    };
    gateway = await serve(servers, {
      ...keysFor({ ann: {}, bob: {}, cy: {} }),
      limits: { children: 2, idleTimeout: '100ms' },
    });
  });
  const login = (server, name, who) => gateway.post(`/${server}/login`, { name }, who);

  test('callers who only read share one session, and pay once between them', async () => {
    expect([await seenBy(gateway, 'reading', ann), await seenBy(gateway, 'reading', bob)]).toEqual([
      'none fwd=miss',
      'none hit',
    ]);
    const [one, other] = await Promise.all([ann, bob].map((who) => gateway.post('/reading/find_pods', {}, who)));
    expect(one.body.session).toBe(other.body.session);
  });

  test.each(['private', 'keeping'])('on %s, a caller who logs in is the only one to see it', async (server) => {
    await seenBy(gateway, server, bob);
    await login(server, 'of ann', ann);
    expect([await seenBy(gateway, server, ann), await seenBy(gateway, server, ann)]).toEqual([
      'of ann fwd=miss',
      'of ann hit',
    ]);
    expect(await seenBy(gateway, server, bob)).toMatch(/^none /);
    expect(await seenBy(gateway, server, cy)).toBe('none hit');
  });

  test('a switch outdates the entries of its session, even where writes drop none', async () => {
    for (const name of ['staging', 'prod']) {
      await login('keeping', name, ann);
      expect(await seenBy(gateway, 'keeping', ann)).toBe(`${name} fwd=miss`);
    }
  });

  test('two keys that forward one token do not share its state', async () => {
    const token = { authorization: 'Bearer one-for-all' };
    await login('forwarded', 'of ann', { ...ann, ...token });
    expect(await seenBy(gateway, 'forwarded', { ...ann, ...token })).toBe('of ann fwd=miss');
    expect(await seenBy(gateway, 'forwarded', { ...bob, ...token })).toBe('none fwd=miss');
  });

  test.each(['shared', 'stateless'])('callers of the %s server stay together after a write', async (server) => {
    await login(server, 'of all', ann);
    expect([await seenBy(gateway, server, ann), await seenBy(gateway, server, bob)]).toEqual([
      'of all fwd=miss',
      'of all hit',
    ]);
  });

  test('a child with state outlasts the idle timeout, and its eviction is told to its caller once', async () => {
    const remember = (who) => perform(gateway, '/child/write', 'globalThis.kept = 1; return process.pid', who);
    const recall = (who) => perform(gateway, '/child/read', 'return globalThis.kept ?? 0', who);
    const { value: pid } = await remember(ann);
    await remember(bob);
    expect((await recall(cy)).value).toBe(0);
    await perform(gateway, '/child/read', 'await sleep(250); return 1', cy);
    expect([(await recall(ann)).value, (await recall(bob)).value]).toEqual([1, 1]);
    await remember(cy);
    expect(isRunning(pid)).toBe(false);
    expect(await recall(ann)).toMatchObject(LOST);
    expect([(await recall(ann)).value, (await recall(bob)).value]).toEqual([0, 1]);
  });

  test('a Tool-Session is for its own calls, past the cache, until it is ended', async () => {
    const opened = await gateway.request('/pinned/-/sessions', { method: 'POST', headers: ann });
    const path = `/pinned/-/sessions/${opened.body.id}`;
    expect([opened.status, opened.headers.location]).toEqual([201, path]);
    const session = { 'tool-session': opened.body.id };
    await login('pinned', 'staging', { ...ann, ...session });
    expect(await seenBy(gateway, 'pinned', ann)).toBe('none fwd=miss');
    expect(await seenBy(gateway, 'pinned', { ...ann, ...session })).toBe('staging fwd=bypass');

    expect(await gateway.get('/pinned/get_pods', { ...bob, ...session })).toMatchObject(LOST);
    expect(await gateway.get('/private/get_pods', { ...ann, ...session })).toMatchObject(LOST);
    expect([(await gateway.delete(path, bob)).status, (await gateway.delete(path, ann)).status]).toEqual([404, 204]);
    expect(await gateway.get('/pinned/get_pods', { ...ann, ...session })).toMatchObject(LOST);
  });
});

test('a caller keeps its session, or is told, when a reload adds or removes the others', async () => {
  const { url } = await startClusters();
  const mcpServers = { own: { url, cache }, forwarded: { url, cache, auth: 'passthrough' } };
  const gateway = await serve(mcpServers, keysFor({ ann: {} }));
  const withToken = { ...ann, authorization: 'Bearer of-ann' };
  await gateway.post('/forwarded/login', { name: 'staging' }, withToken);
  await gateway.reconfigure({ mcpServers, ...keysFor({ ann: {}, bob: {} }) });
  expect(await gateway.post('/forwarded/remove', {}, withToken)).toMatchObject(LOST);
  await gateway.post('/own/login', { name: 'staging' }, ann);
  await gateway.reconfigure({ mcpServers, ...keysFor({ ann: {} }) });
  expect((await gateway.post('/own/remove', {}, ann)).body.cluster).toBe('staging');
});

describe('with one caller', () => {
  let gateway, clusters, config;
  beforeAll(async () => {
    clusters = await startClusters();
    config = {
      k8s: { url: clusters.url, cache: { ...cache, tools: ['*'] } },
      child: puppet(),
      other: { url: clusters.url, cache },
    };
    gateway = await serve(config);
  });

  test('every switch of context runs, and no read from another context is served', async () => {
    for (const name of ['staging', 'prod', 'staging']) {
      await gateway.get(`/k8s/context?operation=set&name=${name}`);
      expect([await seenBy(gateway, 'k8s'), await seenBy(gateway, 'k8s')]).toEqual([`${name} fwd=miss`, `${name} hit`]);
    }
    expect((await gateway.post('/k8s/remove')).body.cluster).toBe('staging');
    const told = gateway
      .logs()
      .filter(({ msg }) => /"context".*drops this server's cache entries.*"readOnly"/.test(msg));
    expect(told).toHaveLength(1);
  });

  test('the entries of a session end with it, and a Tool-Session is never replaced', async () => {
    const session = { 'tool-session': (await gateway.post('/k8s/-/sessions')).body.id };
    await gateway.get('/k8s/context?operation=set&name=prod');
    await seenBy(gateway, 'k8s');
    clusters.sessions.clear();
    for (const _ of [1, 2]) expect(await gateway.post('/k8s/remove', {}, session)).toMatchObject(LOST);
    expect(await gateway.get('/k8s/get_pods', { 'cache-control': 'no-store' })).toMatchObject(LOST);
    expect(await seenBy(gateway, 'k8s')).toBe('none fwd=miss');
  });

  test('a write is not sent on in a new session where a context had been chosen, and is where none had', async () => {
    await gateway.post('/k8s/login', { name: 'staging' });
    clusters.sessions.clear();
    const { length } = clusters.calls;
    expect(await gateway.post('/k8s/remove')).toMatchObject(LOST);
    expect(clusters.calls).toHaveLength(length);
    expect((await gateway.post('/k8s/remove')).body.cluster).toBe('none');
    clusters.sessions.clear();
    expect((await gateway.post('/k8s/remove')).status).toBe(200);
  });

  test('a reload that replaces the server tells its caller once that the context is gone', async () => {
    await gateway.post('/k8s/login', { name: 'staging' });
    config.k8s.headers = { 'x-rotated': 'yes' };
    await gateway.reconfigure({ mcpServers: config });
    expect(await gateway.get('/k8s/get_pods')).toMatchObject(LOST);
    expect(await seenBy(gateway, 'k8s')).toBe('none fwd=miss');
  });

  test('a job stays with the state of earlier calls, even after one was abandoned', async () => {
    await perform(gateway, '/child/write', 'globalThis.kept = 1; return 1');
    const abandoned = await startJob(gateway, '/child/write', { script: 'await never' });
    await until(() => config.child.seen('tools/call').length === 2);
    await abandoned.cancel();
    const job = await startJob(gateway, '/child/write', { script: 'return globalThis.kept ?? 0' });
    expect((await job.result()).body.value).toBe(1);
  });

  test('callers that a reload adds do not find the state of the only caller before them', async () => {
    await gateway.post('/other/login', { name: 'of the first' });
    await gateway.reconfigure({ mcpServers: config, ...keysFor({ ann: {}, bob: {} }) });
    expect(await seenBy(gateway, 'other', bob)).toBe('none fwd=miss');
  });
});
