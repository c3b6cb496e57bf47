// The paths that are measured under load. `against` names the contenders beside the gateway.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { later } from '../test/support/cleanup.js';
import { send } from './measure.js';

const ALL = ['floor', 'official', 'peer'];
const FLOOR = ['floor'];
const BATCH_ROWS = 15_000;
const cache = { ttl: '1h', tools: ['small', 'rows'] };

export const small = { path: '/bench/small', body: '{"query":"open invoices","limit":10}' };
export const smallRow = `{"server":"bench","tool":"small","arguments":${small.body}}\n`;

const sized = (tool, megabytes) => ({
  path: `/bench/${tool}`,
  body: `{"bytes":${megabytes * 1e6}}`,
  connections: megabytes > 1 ? 1 : megabytes < 1 ? 32 : 4,
  // The calls that a round leaves unfinished must be few beside those that it counts.
  lengthen: megabytes > 1 ? 4 : megabytes < 1 ? undefined : 2,
});

async function driveBatch(url) {
  const began = performance.now();
  const { text } = await send(url, { path: '/-/batch', body: smallRow.repeat(BATCH_ROWS) });
  const { succeeded } = JSON.parse(text.slice(text.lastIndexOf('{"summary"'))).summary;
  return { calls: BATCH_ROWS, seconds: (performance.now() - began) / 1000, errors: BATCH_ROWS - succeeded };
}

async function withJwt() {
  const { publicKey, privateKey } = await generateKeyPair('RS256');
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const server = createServer((_, response) => response.end(keys)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  later(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const claims = { iss: issuer, aud: 'bench', sub: 'etl', scope: 'read' };
  const token = await new SignJWT(claims).setProtectedHeader({ alg: 'RS256' }).setExpirationTime('1h').sign(privateKey);
  const jwt = { issuer, audience: 'bench', jwksUri: issuer, scopes: { read: { allow: ['bench/*'] } } };
  return { settings: { callers: { jwt } }, headers: [`Authorization: Bearer ${token}`] };
}

async function withRedis() {
  const { startRedis } = await import('../test/support/redis.js');
  return { settings: { redis: (await startRedis()).url } };
}

export const loads = [
  { name: 'Small call, HTTP', transport: 'http', against: ALL, target: 1.3, ...small },
  { name: 'Small call, HTTP, 1 connection', transport: 'http', against: ALL, target: 1.3, connections: 1, ...small },
  { name: 'Small call, stdio', transport: 'stdio', against: ALL, target: 1.3, ...small },
  { name: 'Cache hit', transport: 'http', against: FLOOR, target: 1.3, server: { cache }, ...small },
  { name: '1 MB result, HTTP', transport: 'http', against: ALL, target: 0.35, ...sized('rows', 1) },
  { name: '1 MB result, stdio', transport: 'stdio', against: ALL, target: 0.35, ...sized('rows', 1) },
  { name: 'Row of a batch, HTTP', transport: 'http', like: 'Small call, HTTP', target: 1, ...small, drive: driveBatch },
  {
    name: 'Row of a batch, stdio',
    transport: 'stdio',
    like: 'Small call, stdio',
    target: 1,
    ...small,
    drive: driveBatch,
  },
  // `like` names the gateway's own path that takes turns with it, and that the figure is held against.
  ...[
    { name: 'Logging each call', logLevel: 'info' },
    { name: 'GET', method: 'GET', path: '/bench/small?query=open+invoices&limit=10', body: '' },
    {
      name: 'API key',
      settings: { callers: { keys: { etl: { key: 'bench-key' } } } },
      headers: ['X-API-Key: bench-key'],
    },
    { name: 'JWT caller', prepare: withJwt },
    {
      name: 'Passthrough, 1,000 credentials',
      server: { auth: 'passthrough' },
      headers: ['Authorization: Bearer token-{n}'],
    },
    { name: 'Rate limit', server: { rateLimit: '1000000000/1h' } },
    { name: 'A pattern', path: '/bench/patterned' },
    { name: 'Events', headers: ['Accept: text/event-stream'] },
    { name: 'Job', headers: ['Prefer: respond-async'], settings: { limits: { jobRetention: '1s' } } },
  ].map((load) => ({ transport: 'http', like: 'Small call, HTTP', ...small, ...load })),
  { name: 'Cache hit, Redis', transport: 'http', like: 'Cache hit', server: { cache }, prepare: withRedis, ...small },
  { name: 'Cache hit, 1 MB', transport: 'http', against: FLOOR, server: { cache }, ...sized('rows', 1) },
  { name: '20 kB result', transport: 'http', against: FLOOR, ...sized('rows', 0.02) },
  { name: '1 MB structured, validated', transport: 'http', against: FLOOR, ...sized('structured', 1) },
  { name: '1 MB of 64-bit integers', transport: 'http', against: FLOOR, ...sized('long_ids', 1) },
  { name: '10 MB result', transport: 'http', against: FLOOR, ...sized('rows', 10) },
  { name: '50 MB result', transport: 'http', against: FLOOR, ...sized('rows', 50) },
];
