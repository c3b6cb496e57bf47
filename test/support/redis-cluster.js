import { freePort, until } from './gateway.js';
import { startRedis } from './redis.js';
import { redisClient } from './vendor.js';

const SLOTS = [
  [0, 5460],
  [5461, 10_922],
  [10_923, 16_383],
];

async function startNode(slots) {
  const busPort = await freePort();
  const node = await startRedis(['--cluster-enabled', 'yes', '--cluster-port', String(busPort)]);
  const client = redisClient(node);
  await client.cluster('ADDSLOTSRANGE', ...slots);
  return { ...node, busPort, client };
}

/** Three primaries on loopback. `url` names the first. */
export async function startCluster() {
  const nodes = [];
  for (const slots of SLOTS) nodes.push(await startNode(slots));
  for (const [index, { client }] of nodes.entries()) {
    for (const { port, busPort } of nodes.slice(index + 1)) await client.cluster('MEET', '127.0.0.1', port, busPort);
  }
  for (const { client } of nodes) await until(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
  return { url: nodes[0].url, nodes };
}
