// The connection to Redis, behind a circuit breaker. After one command has failed or been slow, every command is
// refused at once until a probe succeeds, so that an outage of Redis never makes calls wait.
import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { ignore, settlesWithin, singleFlight } from '../../async/promises.js';
import { GatewayError, messageOf } from '../../base/errors.js';
import type { Events } from '../../base/events.js';

export type RedisClient = Redis | Cluster;

const PROBE_MS = 250;
/** After an outage, other replicas get this long to renew their leases and to restore their counts of quotas. */
const GRACE_MS = 2000;
/** A command that takes longer than this opens the breaker. */
const COMMAND_TIMEOUT_MS = 500;
const CONNECT_MS = 2000;
/** A large value, and whatever queues behind it, gets one more millisecond for each so many bytes. */
const BYTES_PER_MS = 10_000;

const FULL = 'Redis is full, and this request needs room in it. Raise its maxmemory.';

const options = {
  lazyConnect: true,
  connectTimeout: CONNECT_MS,
  // The check runs INFO, and prints to the console if the role may not. Our own probe takes its place.
  enableReadyCheck: false,
  // A command must not wait for a reconnect, nor run after its caller has given up on it.
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  // A connection that a network fault has silenced is dropped, so that a new one can be made.
  socketTimeout: 10_000,
  retryStrategy: () => PROBE_MS,
  // After a failover the old primary still answers, and only a new connection finds the new one.
  reconnectOnError: ({ message }) => message.startsWith('READONLY'),
} satisfies RedisOptions;

/**
 * Lua that sets `used`, `limit` and `policy` from Redis's memory settings. A role that may not run INFO gets 0, 0 and ''.
 */
export const MEMORY_INFO = `
local memory = tostring(redis.pcall('INFO', 'memory'))
local used = tonumber(memory:match('used_memory:(%d+)') or 0)
local limit = tonumber(memory:match('maxmemory:(%d+)') or 0)
local policy = memory:match('maxmemory_policy:(%S+)') or ''`;

/** A cluster's nodes announce themselves by address, while their certificate may name only the host of the URL. */
function clusterTls(tls: ConnectionOptions, urlHost: string, nodeHosts: () => string[]): ConnectionOptions {
  return {
    ...tls,
    checkServerIdentity: (_, certificate) =>
      nodeHosts().some((host) => !checkServerIdentity(host, certificate))
        ? undefined
        : checkServerIdentity(urlHost, certificate),
  };
}

function clusterOf({ host = '', port, username, password, tls }: RedisOptions): Cluster {
  const nodeHosts = () => cluster.nodes().map((node) => node.options.host ?? '');
  const { connectTimeout, socketTimeout, enableReadyCheck } = options;
  const cluster: Cluster = new Cluster([{ host, port }], {
    lazyConnect: true,
    enableOfflineQueue: false,
    clusterRetryStrategy: () => PROBE_MS,
    redisOptions: {
      username,
      password,
      tls: tls && clusterTls(tls as ConnectionOptions, host, nodeHosts),
      connectTimeout,
      socketTimeout,
      enableReadyCheck,
    },
  });
  return cluster.on('error', ignore);
}

async function connect(url: string): Promise<RedisClient> {
  const { protocol, hostname } = URL.parse(url) ?? {};
  // Node names the host in the TLS handshake (SNI) only when asked, and some services route by that name.
  const hasName = protocol === 'rediss:' && hostname && !isIP(hostname.replace(/^\[|\]$/g, ''));
  const node = new Redis(url, { ...options, ...(hasName && { tls: { servername: hostname } }) }).on('error', ignore);
  let client: RedisClient = node;
  try {
    await new Promise((resolve, reject) => node.once('error', reject).connect().then(resolve, reject));
    await node.ping();
    // Only a node of a cluster answers this. INFO would say so too, but a role may not be allowed to run it.
    const slots = await node.cluster('SLOTS').catch((error: Error) => {
      if (error.name !== 'ReplyError') throw error;
    });
    if (!slots) return node;
    node.disconnect();
    client = clusterOf(node.options);
    await client.connect();
    return client;
  } catch (error) {
    client.disconnect();
    throw error;
  }
}

export class RedisConnection {
  reachable = false;
  /** Runs at the end of an outage, before Redis counts as reachable again. */
  onRecovery: (client: RedisClient) => Promise<unknown> = async () => {};
  #client: RedisClient | undefined;
  #recoveredAt = -Infinity;
  #bytesInFlight = 0;
  #failure: string | undefined;
  #closed = false;
  #prober = setInterval(() => this.reachable || this.#probe(), PROBE_MS).unref();

  constructor(
    private readonly url: string,
    private readonly events: Events,
  ) {}

  get graceLeftMs(): number {
    return this.#recoveredAt + GRACE_MS - performance.now();
  }

  async start(): Promise<void> {
    if (!(await settlesWithin(this.#probe(), CONNECT_MS))) this.#fail(new Error('it does not answer'));
  }

  run<Value>(command: (client: RedisClient) => Promise<Value>, bytes = 0): Promise<Value> {
    if (!this.reachable || !this.#client) return Promise.reject(this.unreachable());
    const reply = command(this.#client);
    this.#bytesInFlight += bytes;
    return new Promise((resolve, reject) => {
      let settled = false;
      const fail = (error: unknown) => {
        // A full Redis refuses to add, and still serves what it holds.
        if (/\bOOM\b/.test(messageOf(error)))
          return reject(new GatewayError('overloaded', FULL, { retryAfterMs: 5000 }));
        if (!settled) this.#fail(error);
        reject(this.unreachable());
      };
      // If this process was busy, the reply may have arrived unread. One more turn of the event loop reads it.
      const timer = setTimeout(
        () => setImmediate(() => settled || fail(new Error('it answers too slowly'))),
        COMMAND_TIMEOUT_MS + this.#bytesInFlight / BYTES_PER_MS,
      );
      reply.then(resolve, fail).finally(() => {
        settled = true;
        this.#bytesInFlight -= bytes;
        clearTimeout(timer);
      });
    });
  }

  unreachable(): GatewayError {
    const detail = 'Redis is out of reach, and this request needs it. Try again shortly.';
    return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#prober);
    if (this.reachable && this.#client) await settlesWithin(this.#client.quit(), COMMAND_TIMEOUT_MS);
    this.reachable = false;
    this.#client?.disconnect();
  }

  #probe = singleFlight(async () => {
    try {
      this.#client ??= (await connect(this.url)).on('close', () => this.#fail(new Error('the connection closed')));
      if (this.#closed) return this.#client.disconnect();
      const asked = Date.now();
      await this.#client.ping();
      if (Date.now() - asked > COMMAND_TIMEOUT_MS) throw new Error('it answers too slowly');
      if (this.#failure !== undefined) await this.onRecovery(this.#client);
      this.reachable = true;
      if (this.#failure === undefined) return;
      this.#failure = undefined;
      this.#recoveredAt = performance.now();
      this.events.emit('notice', { level: 'info', message: 'Redis is back.' });
    } catch (error) {
      this.#fail(error);
    }
  });

  #fail(error: unknown): void {
    this.reachable = false;
    if (this.#failure !== undefined || this.#closed) return;
    this.#failure = messageOf(error);
    const message = `Redis is out of reach (${this.#failure}). Plain calls go on without the cache. Jobs, and calls with an Idempotency-Key or under a quota, are refused.`;
    this.events.emit('notice', { level: 'warn', message });
  }
}
