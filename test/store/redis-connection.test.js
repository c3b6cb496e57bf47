// Redis as managed services offer it.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import { later, scratchFolder } from '../support/cleanup.js';
import { freePort, until } from '../support/gateway.js';
import { findProgram } from '../support/programs.js';
import { redisServer, startRedis } from '../support/redis.js';
import { gist, redisClient, startSite } from '../support/vendor.js';

const openssl = findProgram('openssl');

describe.skipIf(!redisServer || !openssl)('the gateway uses', () => {
  let key, cert;
  beforeAll(() => {
    const folder = scratchFolder();
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=redis -addext subjectAltName=DNS:localhost';
    execFileSync(openssl, request.split(' '), { cwd: folder, stdio: 'ignore' });
    [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  });

  /** Resolves to the gateway's log, every line of which must be JSON. */
  async function expectToWork(url) {
    const options = { redis: { url }, alone: true, env: { NODE_EXTRA_CA_CERTS: cert } };
    const { vendor, gateway } = await startSite('redis', { v: { cache: { ttl: '1h' } } }, options);
    const { args } = vendor.topic();
    // The gateway also listens while Redis is still out of reach, and refuses keyed calls until it has connected.
    await expect.poll(async () => (await gateway.post('/v/write', {}, { 'idempotency-key': 'k' })).status).toBe(200);
    expect([gist(await gateway.post('/v/read', args)), gist(await gateway.post('/v/read', args))]).toEqual([
      'fwd=miss 1',
      'hit 1',
    ]);
    return gateway.logs();
  }

  test('a Redis that is routed by the name in the TLS handshake', async () => {
    const redis = await startRedis();
    const router = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
      if (socket.servername !== 'localhost') return socket.destroy();
      pipeline(socket, connect(redis.port, '127.0.0.1'), socket, () => {});
    });
    await once(router.listen(0, '127.0.0.1'), 'listening');
    later(() => void router.close());
    await expectToWork(`rediss://localhost:${router.address().port}`);
  });

  test('a cluster whose nodes announce addresses, and whose certificate names a host', async () => {
    const [tlsPort, busPort] = [await freePort(), await freePort()];
    const tls = `--tls-port ${tlsPort} --tls-cluster yes --tls-auth-clients no`.split(' ');
    const files = ['--tls-key-file', key, '--tls-cert-file', cert, '--tls-ca-cert-file', cert];
    const cluster = `--cluster-enabled yes --cluster-port ${busPort} --cluster-announce-ip 127.0.0.1`.split(' ');
    const client = redisClient(await startRedis([...tls, ...files, ...cluster]));
    await client.cluster('ADDSLOTSRANGE', 0, 16_383);
    await until(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
    await expectToWork(`rediss://localhost:${tlsPort}`);
  });

  test('a role that may not run INFO', async () => {
    const redis = await startRedis();
    await redisClient(redis).acl('SETUSER', 'app', 'on', '>word', '~*', '+@all', '-@dangerous');
    const logs = await expectToWork(`redis://app:word@127.0.0.1:${redis.port}`);
    expect(JSON.stringify(logs)).toContain('may not run INFO');
  });
});
