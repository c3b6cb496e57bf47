import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { later, scratchFolder } from './cleanup.js';
import { freePort, until } from './gateway.js';
import { findProgram } from './programs.js';

export const redisServer = findProgram('redis-server', 'valkey-server');

/** A real server on loopback. `start` brings it back on the same port and folder after `stop`. */
export async function startRedis(args = []) {
  const port = await freePort();
  const settings = ['--port', String(port), '--bind', '127.0.0.1', '--dir', scratchFolder(), '--save', '', ...args];
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    async start() {
      let log = '';
      redis.child = spawn(redisServer, settings);
      redis.exited = once(redis.child, 'close');
      redis.child.stdout.on('data', (chunk) => {
        log += chunk;
      });
      await until(() => log.includes('Ready to accept connections'));
    },
    stop(signal = 'SIGKILL') {
      redis.child.kill(signal);
      return redis.exited;
    },
  };
  later(() => redis.stop());
  await redis.start();
  return redis;
}
