import type { GatewayError } from '../base/errors.js';
import type { IdTable } from '../base/id-table.js';
import type { Json } from '../json/json.js';
import type { Requester } from './connection.js';
import type { Abortable, PendingRequest } from './transport.js';

/** A request that stays in `all` until it has succeeded or failed. */
export class Request implements PendingRequest {
  sent = false;
  settled = false;
  name: string | undefined;
  headers: Record<string, string> | undefined;
  writes: boolean | undefined;
  isProbe: boolean | undefined;
  #exchange: Abortable | undefined;

  constructor(
    private readonly all: IdTable<Request>,
    readonly id: number,
    readonly method: string,
    readonly text: string,
    readonly stateless: boolean,
    readonly requester: Requester,
    private readonly resolve: (result: Json) => void,
    private readonly reject: (error: GatewayError) => void,
    private readonly onCancel: (reason: GatewayError) => void,
  ) {
    all.add(id, this);
    requester.cancellation.on(onCancel);
  }

  attachExchange(exchange: Abortable): void {
    this.#exchange = exchange;
    if (this.settled) exchange.abort();
  }

  abort(): void {
    this.#exchange?.abort();
  }

  succeed(result: Json): void {
    this.#settle();
    this.resolve(result);
  }

  fail(error: GatewayError): void {
    if (this.settled) return;
    this.#settle();
    this.reject(error);
  }

  #settle(): void {
    this.settled = true;
    this.all.delete(this.id);
    this.requester.cancellation.off(this.onCancel);
  }
}
