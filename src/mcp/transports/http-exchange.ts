import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { type GatewayError, messageOf } from '../../base/errors.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply, linkFailure, oversized } from '../failures.js';
import { EventReader } from './event-reader.js';

const ERROR_BODY_BYTES = 65_536;
const ABORTED = new Error('the request was given up');

export interface ExchangeListener {
  /** The request is going out on a socket. */
  sending?(): void;
  opened?(exchange: Exchange): void;
  event?(data: string, name: string | undefined): void;
}

/**
 * One HTTP request and its response, which is read whole or as events and never past `limits.resultSize`. It is a
 * handler for undici's `dispatch`, because fetch and Node's streams cost more than the rest of a small call.
 */
export class Exchange implements Dispatcher.DispatchHandler {
  sent = false;
  status = 0;
  headers: IncomingHttpHeaders = {};
  ended = false;
  failure: GatewayError | undefined;
  #events: EventReader | undefined;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #controller: Dispatcher.DispatchController | undefined;

  constructor(
    private readonly host: ConnectionHost,
    private readonly listener: ExchangeListener,
    private readonly done: (exchange: Exchange) => void,
  ) {}

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get isStream(): boolean {
    return this.#events !== undefined;
  }

  get lastEventId(): string | undefined {
    return this.#events?.lastId;
  }

  get retryMs(): number | undefined {
    return this.#events?.retryMs;
  }

  get body(): Buffer {
    return this.#chunks.length === 1 ? (this.#chunks[0] as Buffer) : Buffer.concat(this.#chunks);
  }

  abort(failure?: GatewayError): void {
    if (this.ended) return;
    this.#end(failure ?? linkFailure('The request was given up.', this.sent));
    this.#controller?.abort(ABORTED);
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
    if (this.ok && /^text\/event-stream/i.test(String(headers['content-type']))) this.#events = this.#eventReader();
    else if (Number(headers['content-length']) > this.host.limits.resultSize) return this.#refuseSize();
    this.listener.opened?.(this);
  }

  onResponseData(_: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.ended) return;
    if (this.#events) return this.#events.push(chunk);
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes > this.host.limits.resultSize) this.#refuseSize();
    else if (!this.ok && this.#bytes > ERROR_BODY_BYTES) {
      this.#end(undefined);
      this.#controller?.abort(ABORTED);
    }
  }

  onResponseEnd(): void {
    if (!this.ended) this.#events?.end();
    this.#end(undefined);
  }

  onResponseError(_: Dispatcher.DispatchController, error: Error): void {
    const what = this.sent ? 'The connection to the upstream broke' : 'The upstream cannot be reached';
    this.#end(linkFailure(`${what}: ${messageOf(error)}.`, this.sent));
  }

  #end(failure: GatewayError | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.failure = failure;
    this.done(this);
  }

  #refuseSize(): void {
    this.abort(brokenReply(oversized(this.host)));
  }

  #eventReader(): EventReader {
    return new EventReader(
      this.host,
      (data, name) => this.ended || this.listener.event?.(data, name),
      (what) => this.abort(brokenReply(what)),
    );
  }
}
