import { deferred, ignore } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply } from '../failures.js';
import type { PendingRequest, Receiver, Transport } from '../transport.js';
import { HttpClient, POST_HEADERS } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { reportsLostSession, statusFailure } from './http-status.js';

/** HTTP+SSE, from 2024-11-05: one stream brings every message, and its first event says where to post. */
export class LegacySseTransport implements Transport {
  readonly kind = 'sse';
  readonly stateful = true;
  #http: HttpClient;
  #postPath = deferred<string>();
  #closed = false;

  constructor(
    endpoint: RemoteEndpoint,
    private readonly receiver: Receiver,
    private readonly host: ConnectionHost,
  ) {
    this.#http = new HttpClient(endpoint, host);
    this.#postPath.promise.catch(ignore);
    this.#listen().catch(this.#postPath.reject);
  }

  request(pending: PendingRequest): void {
    this.#deliver(pending).catch((error) => pending.fail(GatewayError.from(error)));
  }

  async post(text: string): Promise<void> {
    await this.#http.sendWithTimeout({
      method: 'POST',
      path: await this.#postPath.promise,
      headers: POST_HEADERS,
      body: text,
    });
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#http.closeStreams();
  }

  async #deliver(pending: PendingRequest): Promise<void> {
    const { trace } = pending.requester;
    const exchange = await this.#http.send({
      method: 'POST',
      path: await this.#postPath.promise,
      headers: trace ? [...POST_HEADERS, ...Object.entries(trace).flat()] : POST_HEADERS,
      body: pending.text,
      onExchange: (made) => pending.attachExchange(made),
      sending: () => {
        pending.sent = true;
      },
    });
    if (exchange.failure) throw exchange.failure;
    if (exchange.ok) return;
    const failure = statusFailure(exchange, this.host);
    if (!reportsLostSession(failure)) throw failure;
    this.host.lost(failure);
    throw failure.with({ linkFailed: true });
  }

  async #listen(): Promise<void> {
    let hasPath = false;
    const exchange: Exchange = await this.#http.send({
      method: 'GET',
      headers: ['accept', 'text/event-stream'],
      longLived: true,
      onExchange: (made) => this.#closed && made.abort(),
      event: (data, name) => {
        if (name !== 'endpoint') return void this.receiver.receive(data);
        hasPath = true;
        try {
          this.#postPath.resolve(this.#http.pathOf(data.trim()));
        } catch (error) {
          this.#postPath.reject(error);
        }
      },
    });
    const { failure } = exchange;
    if (!hasPath) {
      throw (
        failure ?? (exchange.ok ? brokenReply('no SSE endpoint event', 'not-run') : statusFailure(exchange, this.host))
      );
    }
    if (failure && !failure.facts.linkFailed)
      for (const pending of this.receiver.pending.values()) pending.fail(failure);
    this.receiver.ended(failure?.message ?? 'The upstream closed its event stream.');
  }
}
