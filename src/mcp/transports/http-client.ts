import type { Dispatcher } from 'undici';
import { GatewayError } from '../../base/errors.js';
import { dispatcherFor, type SocketUse } from '../../base/network.js';
import { product } from '../../base/product.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { Cookies } from './cookies.js';
import { Exchange, type ExchangeListener } from './http-exchange.js';
import { statusFailure } from './http-status.js';

export const POST_HEADERS = ['content-type', 'application/json', 'accept', 'application/json, text/event-stream'];

const MAX_REDIRECTS = 5;
/** The redirects that promise that the request was not acted on. */
const REDIRECTS = new Set([301, 307, 308]);
/** These may follow an action, so they are followed only for a GET. */
const GET_REDIRECTS = new Set([302, 303]);
const SEND_TIMEOUT_MS = 10_000;

/** Python servers add or drop a final slash with a 307. Any other 307 is temporary, so we do not remember it. */
function isPermanent(status: number, from: string, to: string): boolean {
  const slashless = (path: string) => path.replace(/\/(?=\?|$)/, '');
  return status === 301 || status === 308 || slashless(from) === slashless(to);
}

function redirectAdvice(target: URL, origin: URL): string {
  if (origin.protocol !== 'https:' || target.protocol === 'https:')
    return 'If you trust that address, set it as the url.';
  const cause =
    'That is plain HTTP, which would expose them. The server is probably behind a proxy that it does not know of.';
  return target.hostname === origin.hostname ? `${cause} Set the url to ${origin.origin}${target.pathname}.` : cause;
}

const ENDPOINT_ADVICE =
  'The server probably names its internal address. Give it its public URL, or have it send a path alone.';

export interface HttpRequest extends ExchangeListener {
  method: Dispatcher.HttpMethod;
  /** Names and values in turn, added to the endpoint's own. */
  headers: string[];
  body?: string;
  /** By default the endpoint's. Always on the endpoint's origin. */
  path?: string;
  /** Chooses the pool of sockets. By default it is that for reads. */
  use?: SocketUse;
  /** The response belongs to one caller and to no session, so its cookies must not go out with other calls. */
  dropsCookies?: boolean;
  isProbe?: boolean;
  /** Receives each exchange that is made for this request, so that it can be aborted. */
  onExchange?(exchange: Exchange): void;
}

/** A token that is blamed is given up, which may cost a login. */
function blamesToken({ facts, message }: GatewayError, { isProbe, headers }: HttpRequest): boolean {
  const challenge = facts.upstream?.challenge;
  if (isProbe) return /\berror=/.test(challenge ?? '');
  // Some servers report a lost session as a 401 with no challenge, and a new token would not bring it back.
  return challenge !== undefined || !headers.includes('mcp-session-id') || !/session/i.test(message);
}

/**
 * Sends one connection's requests to its endpoint. Credentials and cookies never leave the endpoint's origin: a
 * redirect or a link to any other origin is an error.
 */
export class HttpClient {
  /** The endpoint's path and query, which a permanent redirect changes. */
  path: string;
  #origin: string;
  #headers: string[];
  #cookies: Cookies;
  #streams = new Set<Exchange>();

  constructor(
    endpoint: RemoteEndpoint,
    private readonly host: ConnectionHost,
  ) {
    const url = new URL(endpoint.url);
    this.#origin = url.origin;
    this.path = url.pathname + url.search;
    // The transport sets the first three itself, and a second value would confuse the server.
    const { accept, 'content-type': type, 'mcp-protocol-version': version, cookie, ...headers } = endpoint.headers;
    this.#cookies = new Cookies(url.origin, cookie);
    // Common firewall rules refuse a request that names no client.
    this.#headers = Object.entries({ 'user-agent': `${product.name}/${product.version}`, ...headers }).flat();
  }

  /** Whether a stream that stays open is waiting for memory. */
  get isPaused(): boolean {
    return [...this.#streams].some(({ isPaused }) => isPaused);
  }

  /** The path of a link that the server gave, which must be on its own origin. */
  pathOf(link: string, kind: 'redirect' | 'endpoint event', from = this.path): string {
    const url = URL.parse(link, this.#origin + from);
    if (url?.origin === this.#origin) return url.pathname + url.search;
    if (!url) throw new GatewayError('upstream-error', `The upstream's ${kind} names an invalid address.`);
    const advice = kind === 'redirect' ? redirectAdvice(url, new URL(this.#origin)) : ENDPOINT_ADVICE;
    const cause = `The upstream's ${kind} points to another origin, ${url.origin}${url.pathname}`;
    throw new GatewayError(
      'upstream-error',
      `${cause}, and requests and credentials go only to the configured one. ${advice}`,
    );
  }

  /** Resolves when the response has ended, well or badly. */
  async send(request: HttpRequest): Promise<Exchange> {
    const { authorizer } = this.host;
    let path = request.path ?? this.path;
    for (let redirects = 0, denials = 0; ; ) {
      const authorization = authorizer && (await authorizer.header());
      const exchange = await this.#exchange(request, path, authorization);
      const { status, headers } = exchange;
      const isRedirect = REDIRECTS.has(status) || (request.method === 'GET' && GET_REDIRECTS.has(status));
      if (isRedirect && headers.location && redirects++ < MAX_REDIRECTS) {
        const target = this.pathOf(String(headers.location), 'redirect', path);
        if (path === this.path && isPermanent(status, path, target)) this.path = target;
        path = target;
      } else if (authorizer && (status === 401 || status === 403) && request.method !== 'DELETE') {
        const denial = statusFailure(exchange, this.host);
        if (denial.outcome !== 'not-run' || (authorization && !blamesToken(denial, request))) return exchange;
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
    // Such a message is never sent again, so it needs a socket that is not about to close.
    return this.send({ ...request, use: 'write', onExchange, opened }).finally(() => clearTimeout(timer));
  }

  closeStreams(): void {
    for (const exchange of this.#streams) exchange.abort();
  }

  #exchange(request: HttpRequest, path: string, authorization: string | undefined): Promise<Exchange> {
    return new Promise((resolve) => {
      const { method, body, use = 'read' } = request;
      const dispatcher = dispatcherFor(this.#origin, use);
      const exchange = new Exchange(this.host, request, {
        headersArrived: ({ headers: { 'set-cookie': cookies } }) => {
          if (cookies && !request.dropsCookies) this.#cookies.keep(path, cookies);
        },
        ended: () => {
          if (use === 'stream') this.#streams.delete(exchange);
          resolve(exchange);
        },
      });
      const headers = this.#headers.concat(request.headers);
      const cookie = this.#cookies.header(path);
      if (cookie) headers.push('cookie', cookie);
      if (authorization) headers.push('authorization', authorization);
      if (use === 'stream') this.#streams.add(exchange);
      request.onExchange?.(exchange);
      if (!exchange.ended) dispatcher.dispatch({ origin: this.#origin, path, method, body, headers }, exchange);
    });
  }
}
