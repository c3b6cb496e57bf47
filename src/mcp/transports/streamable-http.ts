/**
 * Streamable HTTP: each request is a POST, whose response is one JSON message or a stream of events. A request is
 * posted once. A stream that breaks is resumed with a GET, so the tool never runs a second time.
 */
import { ignore, settlesWithin } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import { utf8 } from '../../base/text.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply, linkFailure } from '../failures.js';
import { headerValue } from '../headers.js';
import { RpcCode, STATELESS_REVISION } from '../protocol.js';
import type { PendingRequest, Receiver, Transport } from '../transport.js';
import { HttpClient, type HttpRequest, POST_HEADERS } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { refusesAgreement, reportsLostSession, statusFailure } from './http-status.js';
import { keepListening } from './notification-stream.js';

/** These are sent before there is a session, so their failure cannot mean that one was lost. */
const OPENING = new Set(['server/discover', 'initialize', 'ping']);
const RESUME_MS = 100;
/** How many resumed streams in a row may bring no new event before we give up. */
const MAX_EMPTY_RESUMES = 3;
/** How long a stream may stay open after its result before we close it. */
const LINGER_MS = 1000;
const STREAM_OPENS_MS = 100;
const END_SESSION_MS = 1000;

/** The POST of one request. It passes the events of the response to the receiver. */
class RequestPost implements HttpRequest {
  method: HttpRequest['method'] = 'POST';
  body: string | undefined;
  readonly longLived: boolean;
  linger: NodeJS.Timeout | undefined;

  constructor(
    private readonly pending: PendingRequest,
    private readonly receiver: Receiver,
    public headers: string[],
    readonly opened: ((exchange: Exchange) => void) | undefined,
  ) {
    this.body = pending.text;
    this.longLived = pending.method === 'subscriptions/listen';
  }

  onExchange(exchange: Exchange): void {
    this.pending.attachExchange(exchange);
  }

  sending(): void {
    this.pending.sent = true;
  }

  event(data: string): void {
    this.receiver.receive(data, this.pending);
    if (this.pending.settled) this.linger ??= setTimeout(() => this.pending.abort(), LINGER_MS);
  }
}

export class StreamableHttpTransport implements Transport {
  readonly kind = 'http';
  #http: HttpClient;
  #sessionId: string | undefined;
  /** The session id and the revision, once the handshake has given them. */
  #sessionHeaders: string[] = [];
  #postHeaders = POST_HEADERS;
  #streamOpened: Promise<void> | undefined;
  #closed = false;

  constructor(
    endpoint: RemoteEndpoint,
    private readonly receiver: Receiver,
    private readonly host: ConnectionHost,
  ) {
    this.#http = new HttpClient(endpoint, host);
  }

  get stateful(): boolean {
    return this.#sessionId !== undefined;
  }

  request(pending: PendingRequest): void {
    this.#deliver(pending).catch((error) => pending.fail(this.inspectError(GatewayError.from(error), pending)));
  }

  async post(text: string): Promise<void> {
    await this.#http.sendWithTimeout({ method: 'POST', headers: this.#postHeaders, body: text });
  }

  agreed(revision: string | undefined): void {
    if (this.#sessionId) this.#sessionHeaders.push('mcp-session-id', this.#sessionId);
    if (revision && /^[\w.-]+$/.test(revision)) this.#sessionHeaders.push('mcp-protocol-version', revision);
    this.#postHeaders = [...POST_HEADERS, ...this.#sessionHeaders];
  }

  /** A server with sessions may send a call's question on the notification stream, so that opens before the first call. */
  async initialized(): Promise<void> {
    if (!this.#sessionId) return;
    this.listen();
    await settlesWithin(this.#streamOpened as Promise<void>, STREAM_OPENS_MS);
  }

  listen(): void {
    this.#streamOpened ??= new Promise((opened) => {
      keepListening(this.#http, this.host, {
        headers: (lastEventId) => this.#streamHeaders(lastEventId),
        isClosed: () => this.#closed,
        opened,
        receive: (data) => this.receiver.receive(data),
        endsConnection: (error) => this.#reportIfLost(error),
      }).then(opened);
    });
  }

  async close(): Promise<void> {
    const endsSession = this.#sessionId && !this.#closed;
    this.#closed = true;
    this.#http.closeStreams();
    if (!endsSession) return;
    await settlesWithin(
      this.#http.sendWithTimeout({ method: 'DELETE', headers: this.#sessionHeaders }, END_SESSION_MS),
      END_SESSION_MS,
    );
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
    const opened = pending.method === 'initialize' ? this.#readSessionId : undefined;
    const post = new RequestPost(pending, this.receiver, this.#headersFor(pending), opened);
    let exchange = await this.#http.send(post);
    if (exchange.isStream && !pending.settled && !pending.stateless)
      exchange = await this.#resume(pending, post, exchange);
    clearTimeout(post.linger);
    if (pending.settled) return;
    if (exchange.failure) throw exchange.failure;
    if (!exchange.ok) throw statusFailure(exchange, this.host);
    if (exchange.isStream) throw linkFailure('The upstream closed its response stream with no result.', true);
    const text = utf8(exchange.body);
    if (text !== undefined) this.receiver.receive(text, pending);
    if (pending.settled) return;
    const type = exchange.headers['content-type'] ?? 'no content type';
    throw brokenReply(`a reply (HTTP ${exchange.status}, ${type}) that is not a JSON-RPC response to the request`);
  }

  /** 2025-03-26 to 2025-11-25: a stream whose events have ids can be taken up where it broke off. */
  async #resume(pending: PendingRequest, post: RequestPost, first: Exchange): Promise<Exchange> {
    let { lastEventId, retryMs = RESUME_MS } = first;
    if (first.failure && !first.failure.facts.linkFailed) return first;
    for (let emptyResumes = 0; lastEventId && !pending.settled && emptyResumes < MAX_EMPTY_RESUMES; emptyResumes++) {
      await pending.requester.cancellation.sleep(retryMs);
      Object.assign(post, { method: 'GET', body: undefined, headers: this.#streamHeaders(lastEventId) });
      const next = await this.#http.send(post).catch(ignore);
      if (!next || (next.status > 0 && !next.isStream)) break;
      if (next.failure && !next.failure.facts.linkFailed) return next;
      if ((next.lastEventId ?? lastEventId) !== lastEventId) emptyResumes = -1;
      lastEventId = next.lastEventId ?? lastEventId;
      retryMs = next.retryMs ?? retryMs;
    }
    return first;
  }

  #streamHeaders(lastEventId: string | undefined): string[] {
    return [
      'accept',
      'text/event-stream',
      ...this.#sessionHeaders,
      ...(lastEventId ? ['last-event-id', lastEventId] : []),
    ];
  }

  #readSessionId = ({ headers }: Exchange): void => {
    this.#sessionId = [headers['mcp-session-id']].flat()[0];
  };

  /** Notices when a failure means that the whole connection is gone. */
  inspectError(error: GatewayError, pending: PendingRequest): GatewayError {
    if (pending.settled) return error;
    // The schema that says which arguments go in headers may have changed.
    if (error.facts.upstream?.code === RpcCode.headerMismatch) this.host.toolsChanged();
    if (OPENING.has(pending.method)) return error;
    return this.#reportIfLost(error) ? error.with({ linkFailed: true }) : error;
  }

  #reportIfLost(error: GatewayError): boolean {
    const unreachable = error.facts.linkFailed && error.outcome === 'not-run';
    const lostSession = this.#sessionId !== undefined && reportsLostSession(error);
    if (!unreachable && !lostSession && !refusesAgreement(error)) return false;
    this.#closed = true;
    this.host.lost(error);
    return true;
  }
}
