import type { Dispatcher } from 'undici';
import { GatewayError } from '../../base/errors.js';
import { callDispatcher, streamDispatcher } from '../../base/network.js';
import { product } from '../../base/product.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { Exchange, type ExchangeListener } from './http-exchange.js';
import { reportsLostSession, statusFailure } from './http-status.js';

export const POST_HEADERS = ['content-type', 'application/json', 'accept', 'application/json, text/event-stream'];

const MAX_REDIRECTS = 5;
/** The redirects that promise that the request was not acted on. */
const REDIRECTS = new Set([301, 307, 308]);
const SEND_TIMEOUT_MS = 10_000;

/** Python servers add or drop a final slash with a 307. Any other 307 is temporary, so we do not remember it. */
function isPermanent(status: number, from: string, to: string): boolean {
  const slashless = (path: string) => path.replace(/\/(?=\?|$)/, '');
  return status !== 307 || slashless(from) === slashless(to);
}

export interface HttpRequest extends ExchangeListener {
  method: Dispatcher.HttpMethod;
  /** Names and values in turn, added to the endpoint's own. */
  headers: string[];
  body?: string;
  /** By default the endpoint's. Always on the endpoint's origin. */
  path?: string;
  /** A stream that stays open. */
  longLived?: boolean;
  /** Receives each exchange that is made for this request, so that it can be aborted. */
  onExchange?(exchange: Exchange): void;
}

/**
 * Sends requests to one endpoint with its credentials. The credentials never leave the endpoint's origin: a redirect or
 * a link to any other origin is an error.
 */
export class HttpClient {
  #origin: string;
  #path: string;
  #headers: string[];
  #streams = new Set<Exchange>();

  constructor(
    endpoint: RemoteEndpoint,
    private readonly host: ConnectionHost,
  ) {
    const url = new URL(endpoint.url);
    this.#origin = url.origin;
    this.#path = url.pathname + url.search;
    // The transport sets these three itself, and a second value would confuse the server.
    const { accept, 'content-type': type, 'mcp-protocol-version': version, ...headers } = endpoint.headers;
    // Common firewall rules refuse a request that names no client.
    this.#headers = Object.entries({ 'user-agent': `${product.name}/${product.version}`, ...headers }).flat();
  }

  /** The path of a link that the server gave, which must be on its own origin. */
  pathOf(link: string, from = this.#path): string {
    const url = URL.parse(link, this.#origin + from);
    if (url?.origin === this.#origin) return url.pathname + url.search;
    const place = url ? url.origin + url.pathname : 'an invalid address';
    const detail = `The upstream points to ${place}. Requests go to the configured origin alone; if you trust that one, set it as the url.`;
    throw new GatewayError('upstream-error', detail);
  }

  /** Resolves when the response has ended, well or badly. */
  async send(request: HttpRequest): Promise<Exchange> {
    const { authorizer } = this.host;
    let path = request.path ?? this.#path;
    for (let redirects = 0, denials = 0; ; ) {
      const authorization = authorizer && (await authorizer.header());
      const exchange = await this.#exchange(request, path, authorization);
      const { status, headers } = exchange;
      if (REDIRECTS.has(status) && headers.location && redirects++ < MAX_REDIRECTS) {
        const target = this.pathOf(String(headers.location), path);
        if (path === this.#path && isPermanent(status, path, target)) this.#path = target;
        path = target;
      } else if (authorizer && (status === 401 || status === 403) && request.method !== 'DELETE') {
        const denial = statusFailure(exchange, this.host);
        // Some servers report a lost session as a 401, and a new token would not bring it back.
        if (request.headers.includes('mcp-session-id') && reportsLostSession(denial)) return exchange;
        await authorizer.recover(denial, authorization, denials++ > 0);
      } else return exchange;
    }
  }

  /** For a message that expects nothing back but a status. It has no caller whose deadline would end it. */
  async sendWithTimeout(request: HttpRequest, ms = SEND_TIMEOUT_MS): Promise<Exchange> {
    let current: Exchange | undefined;
    const timer = setTimeout(() => current?.abort(), ms);
    const onExchange = (exchange: Exchange) => {
      current = exchange;
    };
    const opened = (exchange: Exchange) => exchange.isStream && exchange.abort();
    return this.send({ ...request, onExchange, opened }).finally(() => clearTimeout(timer));
  }

  closeStreams(): void {
    for (const exchange of this.#streams) exchange.abort();
  }

  #exchange(request: HttpRequest, path: string, authorization: string | undefined): Promise<Exchange> {
    return new Promise((resolve) => {
      const { method, body, longLived } = request;
      const done = longLived ? (ended: Exchange) => this.#streams.delete(ended) && resolve(ended) : resolve;
      const exchange = new Exchange(this.host, request, done);
      const headers = this.#headers.concat(request.headers);
      if (longLived) this.#streams.add(exchange);
      request.onExchange?.(exchange);
      if (exchange.ended) return;
      (longLived ? streamDispatcher : callDispatcher)(this.#origin).dispatch(
        {
          origin: this.#origin,
          path,
          method,
          body,
          headers: authorization ? [...headers, 'authorization', authorization] : headers,
        },
        exchange,
      );
    });
  }
}
