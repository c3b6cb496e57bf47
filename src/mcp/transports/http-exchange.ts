import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import type { Transform } from 'node:stream';
import type { Dispatcher } from 'undici';
import { ByteCollector } from '../../base/byte-collector.js';
import { GatewayError, messageOf } from '../../base/errors.js';
import { quote } from '../../base/text.js';
import type { Json } from '../../json/json.js';
import { LARGE_CHUNK_BYTES, type Pausable, ReadAhead } from '../../memory/read-ahead.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply, descriptorShortage, linkFailure, oversized } from '../failures.js';
import { decoderFor } from './decoders.js';
import { type EventListener, EventReader } from './event-reader.js';
import { MessageReader } from './message-reader.js';

const ERROR_BODY_BYTES = 65_536;
const ABORTED = new Error('the request was given up');
const OPEN_BRACE = 0x7b;
const OPENS_EVENT = /^\s*(event|data|id|retry)?:/;

export interface ExchangeListener {
  /** The request is going out on a socket. */
  sending?(): void;
  opened?(exchange: Exchange): void;
  /** Receives each JSON message of a successful response, whether it is the whole body or an event. */
  message?(message: Json, exchange: Exchange): void;
  /** Receives the `endpoint` event, with which an HTTP+SSE stream opens. */
  endpoint?(link: string, exchange: Exchange): void;
}

/** The client that made an exchange. */
export interface ExchangeOwner {
  headersArrived(exchange: Exchange): void;
  ended(exchange: Exchange): void;
}

/**
 * One HTTP request and its response, which is read whole or as events. A message is never read past
 * `limits.resultSize`, counted after decompression. This is a handler for undici's `dispatch`, because fetch and
 * Node's streams cost more than the rest of a small call.
 */
export class Exchange implements Dispatcher.DispatchHandler, EventListener, Pausable {
  sent = false;
  status = 0;
  headers: IncomingHttpHeaders = {};
  ended = false;
  failure: GatewayError | undefined;
  /** The start of the body of a response that is not a success. */
  errorText = '';
  #events: EventReader | undefined;
  #body: ByteCollector;
  #messages: MessageReader;
  /** The body's `Content-Encoding`, until its first chunk has arrived. */
  #encoding: string | undefined;
  #decoder: Transform | undefined;
  /** It paces a large response, and holds one that waits for memory. A small response has none. */
  #readAhead: ReadAhead | undefined;
  #linkFailure: GatewayError | undefined;
  #controller: Dispatcher.DispatchController | undefined;

  constructor(
    private readonly host: ConnectionHost,
    private readonly listener: ExchangeListener,
    private readonly owner: ExchangeOwner,
  ) {
    this.#body = new ByteCollector(host.limits.resultSize);
    this.#messages = new MessageReader(host.memory, this);
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get isStream(): boolean {
    return this.#events !== undefined;
  }

  get isPaused(): boolean {
    return this.#messages.isPaused;
  }

  get lastEventId(): string | undefined {
    return this.#events?.lastId;
  }

  get retryMs(): number | undefined {
    return this.#events?.retryMs;
  }

  abort(failure?: GatewayError): void {
    if (this.ended) return;
    this.#end(failure ?? linkFailure('The request was given up.', this.sent));
    this.#controller?.abort(ABORTED);
  }

  pause(): void {
    this.#startReadAhead()?.pause();
  }

  resume(): void {
    this.#readAhead?.resume();
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.ended) return controller.abort(ABORTED);
    this.#controller = controller;
    this.sent = true;
    this.listener.sending?.();
  }

  onResponseStart(_: Dispatcher.DispatchController, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    this.status = status;
    this.headers = headers;
    this.owner.headersArrived(this);
    const { 'content-type': type, 'content-length': length, 'content-encoding': encoding } = headers;
    if (this.ok && /^text\/event-stream/i.test(String(type))) this.#readAsEvents();
    else if (Number(length) > this.host.limits.resultSize) return this.tooLarge();
    if (encoding) this.#encoding = String(encoding);
    else if (length) this.#body.declaredBytes = Number(length);
    this.listener.opened?.(this);
  }

  onResponseData(_: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.#encoding) this.#decode(this.#encoding, chunk);
    if (!this.#decoder) this.#decoded(chunk);
    else if (!this.#decoder.write(chunk)) this.#controller?.pause();
  }

  onResponseEnd(): void {
    if (this.#decoder) this.#decoder.end();
    else this.#allDecoded();
  }

  onResponseError(_: Dispatcher.DispatchController, error: Error): void {
    const what = this.sent ? 'The connection to the upstream broke' : 'The upstream cannot be reached';
    const shortage = this.sent ? undefined : descriptorShortage(error);
    this.#linkFailure = shortage ?? linkFailure(`${what}: ${messageOf(error)}.`, this.sent);
    // What has arrived may hold the result, so it is read first.
    this.onResponseEnd();
  }

  event(data: Buffer, name: string | undefined): void {
    if (this.ended) return;
    if (name === 'endpoint') this.listener.endpoint?.(data.toString().trim(), this);
    else this.#readMessage(data);
  }

  tooLarge(): void {
    this.abort(brokenReply(oversized(this.host)));
  }

  #readAsEvents(): void {
    this.#events = new EventReader(this.host.limits.resultSize, this);
  }

  /** We never ask for compression, but some servers and proxies apply it all the same. */
  #decode(encoding: string, firstChunk: Buffer): void {
    this.#encoding = undefined;
    this.#decoder = decoderFor(encoding, firstChunk)
      ?.on('data', (chunk) => this.#decoded(chunk))
      .on('drain', () => this.#controller?.resume())
      .on('end', () => this.#allDecoded())
      .on('error', () => {
        if (this.ok && this.status !== 202) this.abort(brokenReply(`a reply that is not valid ${quote(encoding)}`));
        else this.#stopReading();
      });
  }

  #startReadAhead(): ReadAhead | undefined {
    const source = this.#decoder ?? this.#controller;
    this.#readAhead ??=
      source &&
      new ReadAhead(this.host.memory, source, {
        data: (chunk) => this.#read(chunk),
        end: (error) => (error ? this.abort(GatewayError.from(error)) : this.#finish()),
      });
    return this.#readAhead;
  }

  #decoded(chunk: Buffer): void {
    if (this.ended) return;
    if (chunk.length >= LARGE_CHUNK_BYTES) this.#startReadAhead();
    if (this.#readAhead) this.#readAhead.write(chunk);
    else this.#read(chunk);
  }

  #allDecoded(): void {
    if (this.#readAhead) this.#readAhead.end();
    else this.#finish();
  }

  #read(chunk: Buffer): void {
    if (this.ended) return;
    const isFirst = !this.#events && this.#body.length === 0;
    // Some servers label their events as JSON.
    if (isFirst && chunk[0] !== OPEN_BRACE && this.ok && OPENS_EVENT.test(chunk.toString('latin1', 0, 16)))
      this.#readAsEvents();
    if (this.#events) this.#events.push(chunk);
    else this.#body.add(chunk);
    if (this.#body.length > this.host.limits.resultSize) this.tooLarge();
    else if (!this.ok && this.#body.length > ERROR_BODY_BYTES) this.#stopReading();
    else if (!this.ended) this.#messages.holding(this.#events?.heldBytes ?? this.#body.length);
  }

  #readMessage(bytes: Buffer): void {
    if (!this.listener.message) return;
    this.#messages.read(bytes, (message) => {
      if (message) this.listener.message?.(message, this);
      else if (this.#events && !isUtf8(bytes)) this.abort(brokenReply('a message that is not UTF-8'));
    });
  }

  #stopReading(): void {
    this.#finish();
    this.#controller?.abort(ABORTED);
  }

  #finish(): void {
    if (this.ended) return;
    if (this.#linkFailure) return this.#end(this.#linkFailure);
    if (this.#events) this.#events.end();
    else if (this.ok) this.#readMessage(this.#body.take());
    else this.errorText = this.#body.take().toString();
    this.#end(undefined);
  }

  #end(failure: GatewayError | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.failure = failure;
    this.#decoder?.destroy();
    this.#readAhead?.destroy();
    this.#messages.holding(0);
    const { reading } = this.#messages;
    if (reading) reading.then(() => this.owner.ended(this));
    else this.owner.ended(this);
  }
}
