// The connection to Redis, behind a circuit breaker. After one command has failed or been slow, every command is
// refused at once until a probe succeeds, so that an outage of Redis never makes calls wait.
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { ignore, settlesWithin, singleFlight } from '../../async/promises.js';
import { GatewayError, messageOf } from '../../base/errors.js';
import type { Events } from '../../base/events.js';

export type RedisClient = Redis | Cluster;

const PROBE_MS = 250;
/** After an outage, other replicas get this long to renew their leases before they are taken for dead. */
const LEASE_GRACE_MS = 2000;
/** A command that takes longer than this opens the breaker. */
const COMMAND_TIMEOUT_MS = 500;
const CONNECT_MS = 2000;
/** A large value, and whatever queues behind it, gets one more millisecond for each so many bytes. */
const BYTES_PER_MS = 10_000;

const options = {
  lazyConnect: true,
  connectTimeout: CONNECT_MS,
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

async function connect(url: string): Promise<RedisClient> {
  const node = new Redis(url, options).on('error', ignore);
  let client: RedisClient = node;
  try {
    await new Promise((resolve, reject) => node.once('error', reject).connect().then(resolve, reject));
    if (!(await node.info('cluster')).includes('cluster_enabled:1')) return node;
    node.disconnect();
    const { host, port, username, password, tls } = node.options;
    client = new Cluster([{ host, port }], {
      lazyConnect: true,
      enableOfflineQueue: false,
      clusterRetryStrategy: () => PROBE_MS,
      redisOptions: { username, password, tls, connectTimeout: CONNECT_MS, socketTimeout: options.socketTimeout },
    }).on('error', ignore);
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
  onRecovery: (client: RedisClient) => Promise<void> = async () => {};
  #client: RedisClient | undefined;
  #recoveredAt = 0;
  #bytesInFlight = 0;
  #failure: string | undefined;
  #closed = false;
  #prober = setInterval(() => this.reachable || this.#probe(), PROBE_MS).unref();

  constructor(
    private readonly url: string,
    private readonly events: Events,
  ) {}

  get justRecovered(): boolean {
    return Date.now() - this.#recoveredAt < LEASE_GRACE_MS;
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
      this.#recoveredAt = Date.now();
      this.events.emit('notice', { level: 'info', message: 'Redis is back.' });
    } catch (error) {
      this.#fail(error);
    }
  });

  #fail(error: unknown): void {
    this.reachable = false;
    if (this.#failure !== undefined || this.#closed) return;
    this.#failure = messageOf(error);
    const message = `Redis is out of reach (${this.#failure}). Calls go on without the cache, and limits count in this process.`;
    this.events.emit('notice', { level: 'warn', message });
  }
}
