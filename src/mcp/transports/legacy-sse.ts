import { deferred, ignore } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { WrongTransport } from '../failures.js';
import type { PendingRequest, Receiver, Transport } from '../transport.js';
import { HttpClient, POST_HEADERS } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { statusFailure } from './http-status.js';

/** A Streamable HTTP server may also answer a GET with a stream, and then say nothing on it. */
const ENDPOINT_MS = 6000;

const noEndpoint = () => new WrongTransport('The upstream sent no SSE endpoint event.');

/**
 * A server that is mounted under a prefix, or sits behind a proxy that adds one, often leaves it out of its endpoint
 * event. These are the places where that endpoint may really be: under each folder of the stream's path, longest first.
 */
function prefixedPaths(streamPath: string, postPath: string): string[] {
  const folders = streamPath
    .replace(/\/?(\?.*)?$/, '')
    .split('/')
    .slice(1, -1);
  return folders.map((_, index) => `/${folders.slice(0, folders.length - index).join('/')}${postPath}`);
}

/** HTTP+SSE, from 2024-11-05: one stream brings every message, and its first event says where to post. */
export class LegacySseTransport implements Transport {
  readonly kind = 'sse';
  readonly stateful = true;
  #http: HttpClient;
  #announcedPath = deferred<string>();
  #correctedPath: string | undefined;
  #closed = false;

  constructor(
    endpoint: RemoteEndpoint,
    private readonly receiver: Receiver,
    private readonly host: ConnectionHost,
  ) {
    this.#http = new HttpClient(endpoint, host);
    this.#announcedPath.promise.catch(ignore);
    this.#listen().catch(this.#announcedPath.reject);
  }

  get isPaused(): boolean {
    return this.#http.isPaused;
  }

  request(pending: PendingRequest): void {
    this.#deliver(pending).catch((error) => pending.fail(GatewayError.from(error)));
  }

  async post(text: string): Promise<void> {
    await this.#http.sendWithTimeout({
      method: 'POST',
      path: await this.#postPath(),
      headers: POST_HEADERS,
      body: text,
    });
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#http.closeStreams();
  }

  async #postPath(): Promise<string> {
    return this.#correctedPath ?? this.#announcedPath.promise;
  }

  async #deliver(pending: PendingRequest): Promise<void> {
    const path = await this.#postPath();
    const exchange = await this.#send(pending, path);
    if (exchange.failure) throw exchange.failure;
    if (exchange.ok) return;
    if (pending.method === 'initialize' && (exchange.status === 404 || exchange.status === 405)) {
      for (const candidate of prefixedPaths(this.#http.path, path)) {
        // The response may come on the stream before the POST ends, and the next message must go to the same place.
        this.#correctedPath = candidate;
        if ((await this.#send(pending, candidate)).ok) return;
      }
    }
    throw statusFailure(exchange, this.host);
  }

  #send(pending: PendingRequest, path: string): Promise<Exchange> {
    const { trace } = pending.requester;
    return this.#http.send({
      method: 'POST',
      path,
      headers: trace ? [...POST_HEADERS, ...Object.entries(trace).flat()] : POST_HEADERS,
      body: pending.text,
      use: pending.writes ? 'write' : 'read',
      onExchange: (exchange) => pending.attachExchange(exchange),
      sending: () => {
        pending.sent = true;
      },
    });
  }

  async #listen(): Promise<void> {
    let announced: string | undefined;
    let timer: NodeJS.Timeout | undefined;
    const exchange = await this.#http.send({
      method: 'GET',
      headers: ['accept', 'text/event-stream'],
      use: 'stream',
      onExchange: (made) => this.#closed && made.abort(),
      opened: (opened) => {
        if (opened.ok) timer = setTimeout(() => announced ?? opened.abort(noEndpoint()), ENDPOINT_MS);
      },
      message: (message) => this.receiver.receive(message),
      endpoint: (link) => {
        try {
          const path = this.#http.pathOf(link, 'endpoint event');
          // A later event replaces the endpoint.
          if (announced !== undefined && path !== announced) this.#correctedPath = path;
          announced = path;
          this.#announcedPath.resolve(path);
        } catch (error) {
          this.#announcedPath.reject(error);
        }
      },
    });
    clearTimeout(timer);
    const { failure } = exchange;
    if (announced === undefined) throw failure ?? (exchange.ok ? noEndpoint() : statusFailure(exchange, this.host));
    if (failure && !failure.facts.linkFailed)
      for (const pending of this.receiver.pending.values()) pending.fail(failure);
    this.receiver.ended(failure?.message ?? 'The upstream closed its event stream.');
  }
}
