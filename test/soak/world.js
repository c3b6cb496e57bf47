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

/** An HTTP upstream that cuts streams, and that can be restarted on its port. */
async function startRemote(options, ledger, counts) {
  let answers = 0;
  const answer = ({ token }, { response, headers }) => {
    if (++answers % CUT_EVERY > 0) return { structuredContent: { value: token, seenAs: headers.authorization } };
    counts['streams cut']++;
    openEvents(response).write('data: {"jsonrpc":', () => response.destroy());
  };
  const write = (args, call) => {
    appendFileSync(ledger, `${args.token}\n`);
    return answer(args, call);
  };
  const intercept = ({ request }) => {
    request.socket.server.keepAliveTimeout = 3000;
    upstream.requests.length = 0;
    upstream.calls.length = 0;
  };
  const tools = { read: { ...READ_ONLY, run: answer }, write: { run: write } };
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
  const cached = { cache: { ttl: '2s' }, invalidateOnWrite: false };
  const child = (options, settings) => puppet({ startsOnly: true, ...options }, settings);
  const children = {
    untouched: child({}, cached),
    killed: child({}, { cache: { ttl: '2s' } }),
    script: child({ lines: true }),
    reloaded: child(),
  };
  const config = {
    redis: redis?.url,
    limits: { cacheSize: '1MiB', recordsSize: '4MiB', jobRetention: '30s', idleTimeout: '1s', timeout: '20s' },
    mcpServers: {
      ...children,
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

  const kill = (name) => perform(gateway, `/${name}/write`, "process.kill(process.pid, 'SIGKILL')");
  let edition = 0;
  const upsets = {
    'children killed': () => kill('killed'),
    'scripts killed': () => kill('script'),
    'session servers restarted': session.restart,
    'stateless servers restarted': stateless.restart,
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
    servers: Object.keys(config.mcpServers),
    writes: () => readFileSync(ledger, 'utf8').split('\n').slice(0, -1),
    processes: () => Object.values(children).flatMap(({ seen }) => seen('started').map(({ pid }) => pid)),
    /** Waits until everything has recovered and nothing runs, and reads the gateway's gauge. */
    async measureAtRest() {
      await until(async () => {
        const status = (await gateway.get('/-/status')).body;
        return status.redis !== 'down' && status.servers.every(({ state, running }) => state === 'up' && running === 0);
      }, 60_000);
      const editionServed = () => perform(gateway, '/reloaded/write', 'return Number(process.env.EDITION ?? 0)');
      await until(async () => (await editionServed()).value === edition);
      await sleep(REST_MS);
      gateway.stdout = '';
      gateway.child.kill('SIGUSR2');
      return JSON.parse(await until(() => gateway.stdout.endsWith('\n') && gateway.stdout));
    },
  };
}
