import { ignore, settlesWithin } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import { utf8 } from '../../base/text.js';
import type { RemoteEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply, linkFailure } from '../failures.js';
import { headerValue } from '../headers.js';
import { RpcCode, STATELESS_REVISION } from '../protocol.js';
import type { Inbox, Pending, Transport } from '../transport.js';
import { HttpClient, type HttpRequest, POSTING } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { refusesAgreement, reportsLostSession, statusFailure } from './http-status.js';
import { keepListening } from './standing-stream.js';

/** What is sent before anything has been agreed. */
const OPENING = new Set(['server/discover', 'initialize', 'ping']);
const RESUME_MS = 100;
/** Resumptions in a row that may bring no new event. */
const FRUITLESS_RESUMES = 3;
/** How long a stream may stay open after its result before we close it. */
const LINGER_MS = 1000;
const STREAM_OPENS_MS = 100;
const FAREWELL_MS = 1000;

/** One request's way to the server, and the way back for what comes on its stream. */
class Delivery implements HttpRequest {
  method: HttpRequest['method'] = 'POST';
  body: string | undefined;
  readonly standing: boolean;
  linger: NodeJS.Timeout | undefined;

  constructor(
    private readonly pending: Pending,
    private readonly inbox: Inbox,
    public headers: string[],
    readonly opened: ((exchange: Exchange) => void) | undefined,
  ) {
    this.body = pending.text;
    this.standing = pending.method === 'subscriptions/listen';
  }

  made(exchange: Exchange): void {
    this.pending.carriedBy(exchange);
  }

  sending(): void {
    this.pending.sent = true;
  }

  event(data: string): void {
    this.inbox.receive(data, this.pending);
    if (this.pending.settled) this.linger ??= setTimeout(() => this.pending.abort(), LINGER_MS);
  }
}

export class StreamableHttpTransport implements Transport {
  readonly kind = 'http';
  #http: HttpClient;
  #sessionId: string | undefined;
  /** The session and revision, once the handshake has given them. */
  #agreed: string[] = [];
  #posting = POSTING;
  #streamOpened: Promise<void> | undefined;
  #over = false;

  constructor(
    endpoint: RemoteEndpoint,
    private readonly inbox: Inbox,
    private readonly host: ConnectionHost,
  ) {
    this.#http = new HttpClient(endpoint, host);
  }

  request(pending: Pending): void {
    this.#deliver(pending).catch((error) => pending.fail(this.judge(GatewayError.from(error), pending)));
  }

  async post(text: string): Promise<void> {
    await this.#http.sendBriefly({ method: 'POST', headers: this.#posting, body: text });
  }

  agreed(revision: string | undefined): void {
    if (this.#sessionId) this.#agreed.push('mcp-session-id', this.#sessionId);
    if (revision && /^[\w.-]+$/.test(revision)) this.#agreed.push('mcp-protocol-version', revision);
    this.#posting = [...POSTING, ...this.#agreed];
  }

  /** A server with sessions may send a call's question on the standing stream, so that opens before the first call. */
  async initialized(): Promise<void> {
    if (!this.#sessionId) return;
    this.listen();
    await settlesWithin(this.#streamOpened as Promise<void>, STREAM_OPENS_MS);
  }

  listen(): void {
    this.#streamOpened ??= new Promise((opened) => {
      keepListening(this.#http, this.host, {
        headers: (lastEventId) => this.#streamHeaders(lastEventId),
        isOver: () => this.#over,
        opened,
        receive: (data) => this.inbox.receive(data),
        endsConnection: (error) => this.#noticeLoss(error),
      }).then(opened);
    });
  }

  async close(): Promise<void> {
    const farewell = this.#sessionId && !this.#over;
    this.#over = true;
    this.#http.closeStreams();
    if (!farewell) return;
    await settlesWithin(this.#http.sendBriefly({ method: 'DELETE', headers: this.#agreed }, FAREWELL_MS), FAREWELL_MS);
  }

  #headersFor({ stateless, method, name, headers, requester }: Pending): string[] {
    const trace = requester.trace ? Object.entries(requester.trace).flat() : undefined;
    if (!stateless) return trace ? [...this.#posting, ...trace] : this.#posting;
    const all = [...POSTING, 'mcp-protocol-version', STATELESS_REVISION, 'mcp-method', method];
    if (name !== undefined) all.push('mcp-name', headerValue(name));
    if (headers) all.push(...Object.entries(headers).flat());
    return trace ? all.concat(trace) : all;
  }

  async #deliver(pending: Pending): Promise<void> {
    const opened = pending.method === 'initialize' ? this.#noteSession : undefined;
    const delivery = new Delivery(pending, this.inbox, this.#headersFor(pending), opened);
    let exchange = await this.#http.send(delivery);
    if (exchange.isStream && !pending.settled && !pending.stateless)
      exchange = await this.#resume(pending, delivery, exchange);
    clearTimeout(delivery.linger);
    if (pending.settled) return;
    if (exchange.failure) throw exchange.failure;
    if (!exchange.ok) throw statusFailure(exchange, this.host);
    if (exchange.isStream) throw linkFailure('The upstream closed its response stream with no result.', true);
    const text = utf8(exchange.body);
    if (text !== undefined) this.inbox.receive(text, pending);
    if (pending.settled) return;
    const type = exchange.headers['content-type'] ?? 'no content type';
    throw brokenReply(`a reply (HTTP ${exchange.status}, ${type}) that is not a JSON-RPC response to the request`);
  }

  /** 2025-03-26 to 2025-11-25: a stream whose events have ids can be taken up where it broke off. */
  async #resume(pending: Pending, delivery: Delivery, first: Exchange): Promise<Exchange> {
    let { lastEventId, retryMs = RESUME_MS } = first;
    if (first.failure && !first.failure.facts.linkFailed) return first;
    for (let fruitless = 0; lastEventId && !pending.settled && fruitless < FRUITLESS_RESUMES; fruitless++) {
      await pending.requester.cancellation.sleep(retryMs);
      Object.assign(delivery, { method: 'GET', body: undefined, headers: this.#streamHeaders(lastEventId) });
      const next = await this.#http.send(delivery).catch(ignore);
      if (!next || (next.status > 0 && !next.isStream)) break;
      if (next.failure && !next.failure.facts.linkFailed) return next;
      if ((next.lastEventId ?? lastEventId) !== lastEventId) fruitless = -1;
      lastEventId = next.lastEventId ?? lastEventId;
      retryMs = next.retryMs ?? retryMs;
    }
    return first;
  }

  #streamHeaders(lastEventId: string | undefined): string[] {
    return ['accept', 'text/event-stream', ...this.#agreed, ...(lastEventId ? ['last-event-id', lastEventId] : [])];
  }

  #noteSession = ({ headers }: Exchange): void => {
    this.#sessionId = [headers['mcp-session-id']].flat()[0];
  };

  /** Notices when a failure means that the whole connection is gone. */
  judge(error: GatewayError, pending: Pending): GatewayError {
    if (pending.settled) return error;
    // The schema that says which arguments go in headers may have changed.
    if (error.facts.upstream?.code === RpcCode.headerMismatch) this.host.toolsChanged();
    if (OPENING.has(pending.method)) return error;
    return this.#noticeLoss(error) ? error.with({ linkFailed: true }) : error;
  }

  #noticeLoss(error: GatewayError): boolean {
    const unreachable = error.facts.linkFailed && error.outcome === 'not-run';
    const lostSession = this.#sessionId !== undefined && reportsLostSession(error);
    if (!unreachable && !lostSession && !refusesAgreement(error)) return false;
    this.#over = true;
    this.host.lost(error);
    return true;
  }
}
