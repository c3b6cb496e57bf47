/**
 * Streamable HTTP: each request is a POST, whose response is one JSON message or a stream of events. A request is
 * posted once. A stream that breaks is resumed with a GET, so the tool never runs a second time.
 */
import { ignore, settlesWithin } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import type { SocketUse } from '../../base/network.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { Json } from '../../json/json.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply, linkFailure, WrongTransport } from '../failures.js';
import { headerValue } from '../headers.js';
import { isCall, STATELESS_REVISION } from '../protocol.js';
import type { PendingRequest, Receiver, Transport } from '../transport.js';
import { HttpClient, type HttpRequest, POST_HEADERS } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { statusFailure } from './http-status.js';
import { keepListening } from './notification-stream.js';

const RESUME_MS = 100;
/** How many resumed streams in a row may bring no new event before we give up. */
const MAX_EMPTY_RESUMES = 3;
/** How long a stream may stay open after its result before we close it. */
const LINGER_MS = 1000;
const STREAM_OPENS_MS = 100;
const END_SESSION_MS = 1000;

/** The POST of one request. It passes the messages of the response to the receiver. */
class RequestPost implements HttpRequest {
  method: HttpRequest['method'] = 'POST';
  body: string | undefined;
  readonly use: SocketUse;
  linger: NodeJS.Timeout | undefined;

  constructor(
    private readonly pending: PendingRequest,
    private readonly receiver: Receiver,
    public headers: string[],
    readonly dropsCookies: boolean,
    readonly opened: ((exchange: Exchange) => void) | undefined,
  ) {
    this.body = pending.text;
    this.use = pending.writes ? 'write' : pending.method === 'subscriptions/listen' ? 'stream' : 'read';
  }

  get isProbe(): boolean | undefined {
    return this.pending.isProbe;
  }

  onExchange(exchange: Exchange): void {
    this.pending.attachExchange(exchange);
  }

  sending(): void {
    this.pending.sent = true;
  }

  message(message: Json, exchange: Exchange): void {
    this.receiver.receive(message, this.pending);
    if (this.pending.settled && exchange.isStream) this.linger ??= setTimeout(() => this.pending.abort(), LINGER_MS);
  }

  endpoint(_: string, exchange: Exchange): void {
    if (!isCall(this.pending.method)) exchange.abort(new WrongTransport('The upstream opened an HTTP+SSE stream.'));
  }
}

export class StreamableHttpTransport implements Transport {
  readonly kind = 'http';
  #http: HttpClient;
  /** The session id and the revision, once the handshake has given them. */
  #session: Record<string, string> = {};
  #sessionHeaders: string[] = [];
  #postHeaders = POST_HEADERS;
  /** Resolves to whether the server offers a notification stream. */
  #hasStream: Promise<boolean> | undefined;
  #closed = false;

  constructor(
    endpoint: RemoteEndpoint,
    private readonly receiver: Receiver,
    private readonly host: ConnectionHost,
  ) {
    this.#http = new HttpClient(endpoint, host);
  }

  get stateful(): boolean {
    return this.#session['mcp-session-id'] !== undefined;
  }

  request(pending: PendingRequest): void {
    this.#deliver(pending).catch((error) => pending.fail(GatewayError.from(error)));
  }

  async post(text: string): Promise<void> {
    await this.#http.sendWithTimeout({ method: 'POST', headers: this.#postHeaders, body: text });
  }

  agreed(revision: string | undefined): void {
    if (revision && /^[\w.-]+$/.test(revision)) this.#setSessionHeader('mcp-protocol-version', revision);
  }

  /** A server with sessions may send a call's question on the notification stream, so that opens before the first call. */
  async initialized(): Promise<void> {
    if (this.stateful) await settlesWithin(this.listen(), STREAM_OPENS_MS);
  }

  listen(): Promise<boolean> {
    this.#hasStream ??= new Promise((resolve) => {
      keepListening(this.#http, this.host, this.receiver, {
        headers: (lastEventId) => this.#streamHeaders(lastEventId),
        isClosed: () => this.#closed,
        opened: () => resolve(true),
      }).then(() => resolve(false));
    });
    return this.#hasStream;
  }

  async close(sessionIsLost: boolean): Promise<void> {
    const endsSession = this.stateful && !this.#closed && !sessionIsLost;
    this.#closed = true;
    this.#http.closeStreams();
    if (!endsSession) return;
    const ending = this.#http.sendWithTimeout({ method: 'DELETE', headers: this.#sessionHeaders }, END_SESSION_MS);
    await settlesWithin(ending, END_SESSION_MS);
  }

  #setSessionHeader(name: string, value: string): void {
    this.#session[name] = value;
    this.#sessionHeaders = Object.entries(this.#session).flat();
    this.#postHeaders = [...POST_HEADERS, ...this.#sessionHeaders];
  }

  #headersFor({ stateless, method, name, headers, requester }: PendingRequest): string[] {
    const trace = requester.trace ? Object.entries(requester.trace).flat() : undefined;
    if (!stateless) return trace ? [...this.#postHeaders, ...trace] : this.#postHeaders;
    const all = [...POST_HEADERS, 'mcp-protocol-version', STATELESS_REVISION, 'mcp-method', method];
    if (name !== undefined) all.push('mcp-name', headerValue(name));
    if (headers) all.push(...Object.entries(headers).flat());
    return trace ? all.concat(trace) : all;
  }

  async #deliver(pending: PendingRequest): Promise<void> {
    const opened = this.stateful || pending.method === 'initialize' ? this.#readSessionId : undefined;
    const dropsCookies = !this.stateful && pending.name !== undefined;
    const post = new RequestPost(pending, this.receiver, this.#headersFor(pending), dropsCookies, opened);
    let exchange = await this.#http.send(post);
    if (exchange.isStream && !pending.settled && !pending.stateless)
      exchange = await this.#resume(pending, post, exchange);
    clearTimeout(post.linger);
    if (pending.settled) return;
    if (exchange.failure) throw exchange.failure;
    if (!exchange.ok) throw statusFailure(exchange, this.host);
    // Some servers only accept the request here, and send its response on the notification stream.
    const isEmpty = exchange.status === 202 || exchange.status === 204 || exchange.headers['content-length'] === '0';
    if (isEmpty && !pending.stateless && (await this.listen())) return;
    if (exchange.isStream) throw linkFailure('The upstream closed its response stream with no result.', true);
    const { 'content-type': type = 'no content type', 'content-encoding': encoding } = exchange.headers;
    const form = [`HTTP ${exchange.status}`, type, encoding].filter(Boolean).join(', ');
    throw brokenReply(`a reply (${form}) that is not a JSON-RPC response to the request`);
  }

  /** From 2025-03-26 to 2025-11-25, a stream whose events have ids can be taken up where it broke off. */
  async #resume(pending: PendingRequest, post: RequestPost, first: Exchange): Promise<Exchange> {
    let { lastEventId, retryMs = RESUME_MS } = first;
    if (first.failure && !first.failure.facts.linkFailed) return first;
    for (let emptyResumes = 0; lastEventId && !pending.settled && emptyResumes < MAX_EMPTY_RESUMES; emptyResumes++) {
      await pending.requester.cancellation.sleep(retryMs);
      Object.assign(post, { method: 'GET', body: undefined, headers: this.#streamHeaders(lastEventId) });
      const next = await this.#http.send(post).catch(ignore);
      if (!next || (next.status > 0 && !next.isStream)) break;
      // A failure to send the GET says nothing of the POST, so only one that came in the stream is passed on.
      if (next.isStream && next.failure && !next.failure.facts.linkFailed) return next;
      if ((next.lastEventId ?? lastEventId) !== lastEventId) emptyResumes = -1;
      lastEventId = next.lastEventId ?? lastEventId;
      retryMs = next.retryMs ?? retryMs;
    }
    return first;
  }

  #streamHeaders(lastEventId: string | undefined): string[] {
    const resuming = lastEventId ? ['last-event-id', lastEventId] : [];
    return ['accept', 'text/event-stream', ...this.#sessionHeaders, ...resuming];
  }

  /** Some servers replace the id in a later response, and the official client follows them. */
  #readSessionId = ({ ok, headers: { 'mcp-session-id': given } }: Exchange): void => {
    const id = Array.isArray(given) ? given[0] : given;
    if (ok && id && id !== this.#session['mcp-session-id']) this.#setSessionHeader('mcp-session-id', id);
  };
}
