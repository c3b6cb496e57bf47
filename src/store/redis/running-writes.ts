// Tells every replica which servers have a write running, so that none of them stores a read that overlaps it. The
// writer renews its mark as it would a lease, so the mark of a process that has died expires.
import { randomUUID } from 'node:crypto';
import { ignore } from '../../async/promises.js';
import { LEASE_MS } from '../lease.js';
import type { RedisConnection } from './connection.js';

const MARK = `
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, ARGV[2])
redis.call('ZADD', KEYS[1], ARGV[2] + ARGV[3], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[3])`;

const marksOf = (server: string) => `mcp-rest:writes:${server}`;

/** Resolves to the function that takes the mark away. */
export async function markWrite(redis: RedisConnection, server: string): Promise<() => Promise<void>> {
  const [key, write] = [marksOf(server), randomUUID()];
  const mark = () => redis.run((client) => client.eval(MARK, 1, key, write, Date.now(), LEASE_MS)).catch(ignore);
  await mark();
  const timer = setInterval(mark, LEASE_MS / 5).unref();
  return () => {
    clearInterval(timer);
    return redis.run((client) => client.zrem(key, write)).then(ignore, ignore);
  };
}

export async function isBeingWritten(redis: RedisConnection, server: string): Promise<boolean> {
  return (await redis.run((client) => client.zcount(marksOf(server), Date.now(), '+inf'))) > 0;
}
