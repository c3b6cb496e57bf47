// The gateway under test, what stands behind it, and the ways in which those are broken.
import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchFolder } from '../support/cleanup.js';
import { inProject, startGateway, until, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { openEvents, perform, puppet } from '../support/links.js';
import { redisServer, startRedis } from '../support/redis.js';

/** One answer in so many from an HTTP upstream is cut off after the tool has run. */
const CUT_EVERY = 200;
const OUTAGE_MS = 200;
/** Long enough for idle sockets and callers' sessions to be closed. */
const REST_MS = 3500;

export const KEYS = ['ann', 'bob', 'cy'];
const OPERATOR = { 'x-api-key': 'operator' };

/** Ways for a write to fail after it has taken effect. Each could be mistaken for a call that never ran. */
export const LATE_FAILURES = {
  'invalid params': { error: { code: -32602, message: 'Invalid params' } },
  'no such session': { error: { code: -32600, message: 'Session not found: abc' } },
  'no such method': { error: { code: -32601, message: 'Sampling is not supported' } },
  'a tool error': { result: { content: [{ type: 'text', text: 'It failed.' }], isError: true } },
  'a 429 as a success': { result: { content: [{ type: 'text', text: '{"object":"error","status":429}' }] } },
  // A child has no HTTP status, so it sends the error.
  "a proxy's 424": { status: 424, error: { code: -32603, message: 'Failed dependency' } },
};

/** An HTTP upstream that cuts streams, and that can be restarted on its port. */
async function startRemote({ keepsNotes, ...options }, ledger, counts) {
  let answers = 0;
  const answer = ({ token }, { response, headers }) => {
    if (++answers % CUT_EVERY > 0) return { structuredContent: { value: token, seenAs: headers.authorization } };
    counts['streams cut']++;
    openEvents(response).write('data: {"jsonrpc":', () => response.destroy());
  };
  const write = (args, call) => {
    appendFileSync(ledger, `${args.token}\n`);
    const { status, error, result } = LATE_FAILURES[args.failure] ?? {};
    if (status) return void call.response.writeHead(status).end();
    return error ? call.reply('error', error) : (result ?? answer(args, call));
  };
  const notes = new Map();
  const note = ({ text }, { headers }) => {
    const session = headers['mcp-session-id'];
    if (text) notes.set(session, text);
    for (const ended of notes.keys()) if (!upstream.sessions.has(ended)) notes.delete(ended);
    return { structuredContent: { value: notes.get(session) ?? 'nothing' } };
  };
  const intercept = ({ request }) => {
    request.socket.server.keepAliveTimeout = 3000;
    upstream.requests.length = 0;
    upstream.calls.length = 0;
  };
  const runs = keepsNotes ? [note, note] : [answer, write];
  const tools = { read: { ...READ_ONLY, run: runs[0] }, write: { run: runs[1] } };
  let upstream = await startHttpUpstream({ ...options, tools, intercept });
  return {
    url: upstream.url,
    async restart() {
      await upstream.close();
      await sleep(OUTAGE_MS);
      upstream = await startHttpUpstream({ ...options, tools, intercept, port: upstream.port });
    },
  };
}

export async function startWorld() {
  const ledger = join(scratchFolder(), 'writes');
  writeFileSync(ledger, '');
  const counts = { 'streams cut': 0 };
  // With its log on disk, a killed Redis comes back with every idempotency record.
  const redis = redisServer && (await startRedis(['--appendonly', 'yes', '--appendfsync', 'no']));
  const session = await startRemote({ sessions: true, sse: true }, ledger, counts);
  const stateless = await startRemote({ revision: '2026-07-28' }, ledger, counts);
  const notebook = await startRemote({ sessions: true, keepsNotes: true }, ledger, counts);
  const cached = { cache: { ttl: '2s' }, invalidateOnWrite: false };
  const child = (options, settings) => puppet({ startsOnly: true, ...options }, { sharedSession: true, ...settings });
  const children = {
    untouched: child({}, cached),
    killed: child({}, { cache: { ttl: '2s' } }),
    script: child({ lines: true }),
    reloaded: child(),
  };
  // These keep a note in each session. The child's cache is not dropped by writes, so only its keys can keep notes apart.
  const withState = {
    'notes-child': child({}, { ...cached, sharedSession: false }),
    'notes-remote': { url: notebook.url, cache: cached.cache },
  };
  const keys = Object.fromEntries(KEYS.map((name) => [name, { key: name }]));
  const config = {
    callers: { keys: { ...keys, operator: { key: 'operator', admin: true } } },
    redis: redis?.url,
    limits: { cacheSize: '1MiB', recordsSize: '4MiB', jobRetention: '30s', idleTimeout: '1s', timeout: '20s' },
    mcpServers: {
      ...children,
      ...withState,
      session: { url: session.url },
      stateless: { url: stateless.url, auth: 'passthrough', ...cached },
    },
  };
  const gateway = await startGateway({
    config,
    nodeArgs: ['--expose-gc', '--import', inProject('test/soak/gauge.js')],
  });

  const loggedFaults = [];
  function readLog() {
    const lines = gateway.stderr.split('\n');
    gateway.stderr = lines.pop();
    loggedFaults.push(...lines.filter((line) => !line.startsWith('{') || /"stack"|not reloaded/.test(line)));
  }
  gateway.child.stderr.on('data', readLog);

  const kill = (name) => perform(gateway, `/${name}/write`, "process.kill(process.pid, 'SIGKILL')", OPERATOR);
  let edition = 0;
  const upsets = {
    'children killed': () => kill('killed'),
    'scripts killed': () => kill('script'),
    'session servers restarted': session.restart,
    'stateless servers restarted': stateless.restart,
    'servers with state restarted': notebook.restart,
    'config reloads': () => {
      children.reloaded.env = { EDITION: String(++edition) };
      renameSync(writeConfig(config, `${gateway.file}.next`), gateway.file);
    },
    ...(redis && {
      'Redis restarts': async () => {
        await redis.stop();
        await sleep(OUTAGE_MS);
        await redis.start();
      },
    }),
  };
  for (const name in upsets) counts[name] = 0;

  return {
    gateway,
    ledger,
    upsets,
    counts,
    loggedFaults,
    servers: Object.keys(config.mcpServers).filter((name) => !(name in withState)),
    serversWithState: Object.keys(withState),
    writes: () => readFileSync(ledger, 'utf8').split('\n').slice(0, -1),
    processes: () =>
      [...Object.values(children), withState['notes-child']].flatMap(({ seen }) =>
        seen('started').map(({ pid }) => pid),
      ),
    /** Waits until everything has recovered and nothing runs, and reads the gateway's gauge. */
    async measureAtRest() {
      await until(async () => {
        const status = (await gateway.get('/-/status', OPERATOR)).body;
        return status.redis !== 'down' && status.servers.every(({ state, running }) => state === 'up' && running === 0);
      }, 60_000);
      const editionServed = () =>
        perform(gateway, '/reloaded/write', 'return Number(process.env.EDITION ?? 0)', OPERATOR);
      await until(async () => (await editionServed()).value === edition);
      await sleep(REST_MS);
      gateway.stdout = '';
      gateway.child.kill('SIGUSR2');
      return JSON.parse(await until(() => gateway.stdout.endsWith('\n') && gateway.stdout));
    },
  };
}
