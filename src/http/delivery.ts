// When a response is over, and whether all of it reached the caller's connection.
import type { Socket } from 'node:net';
import type { FastifyReply } from 'fastify';
import { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';
import type { CallScope } from '../call/scope.js';

/** The listeners of responses that wait behind another one on their connection (HTTP pipelining). */
const pipelined = new WeakMap<Socket, Set<() => void>>();

function pipelinedOn(socket: Socket): Set<() => void> {
  const listeners = pipelined.get(socket) ?? new Set();
  if (!pipelined.has(socket)) {
    pipelined.set(socket, listeners);
    socket.once('close', () => {
      for (const listener of listeners) listener();
    });
  }
  return listeners;
}

/** Calls `listener` exactly once, when the response has been written whole or its connection has closed. */
export function onResponseEnd({ raw, request }: FastifyReply, listener: (wasCutOff: boolean) => void): void {
  const { socket } = request.raw;
  const report = () => listener(socket.destroyed === true);
  if (socket.destroyed || raw.destroyed) return report();
  if (raw.socket) return void raw.on('close', report);
  // Node does not close a response that is still waiting for its turn when the connection is lost.
  const listeners = pipelinedOn(socket);
  const reportOnce = () => listeners.delete(reportOnce) && report();
  listeners.add(reportOnce);
  raw.on('close', reportOnce);
}

const hungUp = () => new GatewayError('cancelled', 'The caller hung up.');

export function cancelOnHangUp(reply: FastifyReply, cancellation = new Cancellation()): Cancellation {
  onResponseEnd(reply, (wasCutOff) => {
    if (wasCutOff) cancellation.cancel(hungUp());
  });
  return cancellation;
}

/**
 * Ties a call to its response. It cancels the call if the caller hangs up, and ends its scope with what the caller really
 * got. For that, the call must have its outcome and the response must be over. After a hang-up, the response is over first.
 */
export class Delivery {
  #wasCutOff: boolean | undefined;
  #hasOutcome = false;
  #error: GatewayError | undefined;

  constructor(
    private readonly scope: CallScope,
    reply: FastifyReply,
  ) {
    onResponseEnd(reply, (wasCutOff) => {
      const { idempotencyKey, cancellation } = scope.request;
      this.#wasCutOff = wasCutOff;
      if (this.#hasOutcome) this.#endScope();
      // A call with a key runs on, because its caller can come back for the result.
      else if (wasCutOff && idempotencyKey === undefined) cancellation.cancel(hungUp());
    });
  }

  /** `error` is what the response holds in place of a result. */
  responded(error?: GatewayError): void {
    this.#hasOutcome = true;
    this.#error = error;
    if (this.#wasCutOff !== undefined) this.#endScope();
  }

  #endScope(): void {
    const error = this.#error;
    if (!this.#wasCutOff || error?.code === 'internal') return this.scope.end(error);
    const outcome = error?.outcome ?? 'ran';
    this.scope.end(new GatewayError('cancelled', 'The connection closed before the response was whole.', { outcome }));
  }
}
