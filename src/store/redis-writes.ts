// Tells every replica which servers have a write running. A mark ends with its process, as a lease does.
import { randomUUID } from 'node:crypto';
import { ignore } from '../async/promises.js';
import { LEASE_MS } from './lease.js';
import type { RedisLink } from './redis-link.js';

const MARK = `
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, ARGV[2])
redis.call('ZADD', KEYS[1], ARGV[2] + ARGV[3], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[3])`;

const marksOf = (server: string) => `mcp-rest:writes:${server}`;

/** Resolves to the function that takes the mark away. */
export async function markWrite(link: RedisLink, server: string): Promise<() => Promise<void>> {
  const [key, write] = [marksOf(server), randomUUID()];
  const mark = () => link.run((client) => client.eval(MARK, 1, key, write, Date.now(), LEASE_MS)).catch(ignore);
  await mark();
  const timer = setInterval(mark, LEASE_MS / 5).unref();
  return () => {
    clearInterval(timer);
    return link.run((client) => client.zrem(key, write)).then(ignore, ignore);
  };
}

export async function isBeingWritten(link: RedisLink, server: string): Promise<boolean> {
  return (await link.run((client) => client.zcount(marksOf(server), Date.now(), '+inf'))) > 0;
}
