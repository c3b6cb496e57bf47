// The soak's disk phase. Two gateways and a series of commands share one state folder, and are killed with SIGKILL at
// random moments. No acknowledged record may be lost, no write may run twice, no quota may be overspent, and no hit may
// be older than a write that was acknowledged before it was asked for.
//   node test/soak/disk.js [seconds]
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { cleanUp, scratchFolder } from '../support/cleanup.js';
import { spawnCli, startGateway, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';

/** Several small quotas come into use one after another, so that some reach their end between kills in a run of any length. */
const QUOTAS = Array.from({ length: 8 }, (_, index) => `get_metered_${index}`);
const QUOTA = 5;
const CLIENTS = 4;

async function startVendor() {
  const vendor = { version: 0, orders: new Map(), metered: new Map() };
  const tools = {
    get_version: { ...READ_ONLY, run: () => textResult({ version: vendor.version }) },
    bump: { run: () => textResult({ version: ++vendor.version }) },
    order: {
      run({ id, bytes }) {
        vendor.orders.set(id, (vendor.orders.get(id) ?? 0) + 1);
        return textResult({ receipt: randomUUID(), pad: 'x'.repeat(bytes) });
      },
    },
  };
  for (const name of QUOTAS) {
    const run = () => textResult(vendor.metered.set(name, (vendor.metered.get(name) ?? 0) + 1).size);
    tools[name] = { ...READ_ONLY, run };
  }
  const { url, requests, calls } = await startHttpUpstream({ tools });
  // The mock keeps every request for tests to look at, which a long run has no room for.
  setInterval(() => [requests, calls].map((list) => list.splice(0)), 1000).unref();
  const mcpServers = {
    cached: { url, cache: { ttl: '1h', tools: ['get_version'] }, timeout: '2s' },
    orders: { url },
    metered: { url, tools: Object.fromEntries(QUOTAS.map((name) => [name, { rateLimit: `${QUOTA}/1d` }])) },
  };
  return Object.assign(vendor, { config: { mcpServers, limits: { diskCacheSize: '1MiB' } } });
}

/** `fault(kind, detail)` is told of each broken promise. Resolves to a line that sums the run up. */
export async function soakDisk({ seconds, random, fault }) {
  const vendor = await startVendor();
  const env = { MCP_REST_STATE_DIR: scratchFolder() };
  const file = writeConfig(vendor.config);
  const start = () => startGateway({ args: ['--config', file, '--log-level', 'warn'], env });
  const gateways = await Promise.all([start(), start()]);
  const pick = (list) => list[Math.floor(random() * list.length)];
  const counts = { kills: 0, commands: 0, hits: 0, 'refusals under a quota': 0 };
  const [receipts, jobs] = [new Map(), new Set()];
  let acknowledgedVersion = 0;
  const endsAt = performance.now() + seconds * 1000;
  const repeat = async (step) => {
    while (performance.now() < endsAt) await step();
  };

  /** Resolves to nothing if the gateway was killed. */
  const post = (...request) =>
    pick(gateways)
      .post(...request)
      .catch(() => sleep(20));
  const sendOrder = (args, more) => post('/orders/order', args, { 'idempotency-key': args.id, ...more });
  const newOrder = () => ({ id: randomUUID(), bytes: pick([0, 0, 0, 3000, 100_000]) });

  function noteReceipt(args, response) {
    if (response?.status !== 200) return;
    const known = receipts.get(args.id)?.receipt;
    if (known && known !== response.body.receipt) fault('two receipts for one key', args.id);
    receipts.set(args.id, { args, receipt: response.body.receipt });
  }

  async function readVersion(ask) {
    const least = acknowledgedVersion;
    const { version } = (await ask()) ?? {};
    if (version < least) fault('a stale hit', { version, least });
  }

  async function bumpVersion(ask) {
    const { version = 0 } = (await ask()) ?? {};
    acknowledgedVersion = Math.max(acknowledgedVersion, version);
  }

  async function readThroughGateway() {
    const response = await post('/cached/get_version', { row: Math.floor(random() * 5) });
    if (response?.headers['cache-status'] === 'mcp-rest; hit') counts.hits++;
    return response?.body;
  }

  async function runCommand(server, tool) {
    const run = spawnCli(['call', server, tool, '{"row":0}', '--config', file], { env });
    counts.commands++;
    if (random() < 0.3) setTimeout(() => run.child.kill('SIGKILL'), random() * 600);
    const { code, stdout, stderr } = await run.exited;
    if (![0, 1, 'SIGKILL'].includes(code) || stderr.includes('state folder'))
      fault('a command that broke', { code, stderr });
    return code === 0 ? JSON.parse(stdout) : undefined;
  }

  const meteredTool = () =>
    pick(QUOTAS.slice(0, QUOTAS.length - ((endsAt - performance.now()) * QUOTAS.length) / (seconds * 1000) + 1));

  async function spendQuota(tool) {
    if ((await post(`/metered/${tool}`))?.status === 429) counts['refusals under a quota']++;
  }

  const clientSteps = [
    () => readVersion(readThroughGateway),
    () => readVersion(readThroughGateway),
    () => (random() < 0.05 ? bumpVersion(async () => (await post('/cached/bump'))?.body) : undefined),
    () => spendQuota(meteredTool()),
    async () => {
      const args = newOrder();
      for (const response of await Promise.all([sendOrder(args), sendOrder(args)])) noteReceipt(args, response);
    },
    async () => {
      const response = await sendOrder(newOrder(), { prefer: 'respond-async' });
      if (response?.status === 202) jobs.add(response.headers.location);
    },
  ];
  const commandSteps = [
    () => readVersion(() => runCommand('cached', 'get_version')),
    () => bumpVersion(() => runCommand('cached', 'bump')),
    () => runCommand('metered', meteredTool()),
  ];

  async function stop(gateway, signal) {
    const { code, stderr } = await gateway.stop(signal);
    if (code !== (signal === 'SIGKILL' ? signal : 0)) fault('a gateway that crashed', { code, stderr });
    if (/state folder|"code":"internal"/.test(stderr)) fault('a fault in the log', stderr.slice(0, 1000));
  }

  async function killOne() {
    await sleep(random() * 1500);
    const index = Math.floor(random() * 2);
    await stop(gateways[index], 'SIGKILL');
    counts.kills++;
    gateways[index] = await start();
  }

  await Promise.all([
    ...Array.from({ length: CLIENTS }, () => repeat(() => pick(clientSteps)())),
    repeat(() => pick(commandSteps)()),
    repeat(killOne),
  ]);

  // What was acknowledged must be there for a process that has seen none of it.
  await Promise.all(gateways.splice(0).map((gateway) => stop(gateway, 'SIGKILL')));
  gateways.push(await start());
  for (const { args, receipt } of receipts.values()) {
    const response = await sendOrder(args);
    if (response?.body.receipt !== receipt) fault('a lost record', args.id);
  }
  for (const location of jobs) if ((await gateways[0].get(location)).status !== 200) fault('a lost job', location);
  // This is enough to overspend any quota of which a single call has been forgotten.
  for (const tool of QUOTAS) for (let call = 0; call <= QUOTA; call++) await gateways[0].post(`/metered/${tool}`);
  await stop(gateways[0], 'SIGTERM');
  for (const [id, runs] of vendor.orders) if (runs > 1) fault('a write that ran twice', id);
  for (const [tool, calls] of vendor.metered) if (calls > QUOTA) fault('an overspent quota', { tool, calls });
  const tried = { ...counts, records: receipts.size, jobs: jobs.size, writes: acknowledgedVersion };
  for (const [name, count] of Object.entries(tried)) if (count === 0) fault('a part that was never tried', name);
  const listed = Object.entries(tried).map(([name, count]) => `${count} ${name}`);
  return `Disk: ${listed.join(', ')}.`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const fault = (kind, detail) => {
    console.log(`FAULT: ${kind}: ${JSON.stringify(detail)}`);
    process.exitCode = 1;
  };
  console.log(await soakDisk({ seconds: Number(process.argv[2] ?? 30), random: Math.random, fault }).finally(cleanUp));
}
