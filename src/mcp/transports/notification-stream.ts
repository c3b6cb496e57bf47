// Before 2026-07-28, messages that belong to no request come on a GET stream that stays open.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, ignore } from '../../async/promises.js';
import type { ConnectionHost } from '../connection.js';
import type { Receiver } from '../transport.js';
import type { HttpClient } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { statusFailure } from './http-status.js';

/** A stream that stayed open this long resets the back-off. */
const STABLE_MS = 1000;
const LONGEST_WAIT_MS = 300_000;

export interface StreamHandler {
  headers(lastEventId: string | undefined): string[];
  isClosed(): boolean;
  opened(): void;
}

const isRefused = ({ status, isStream }: Exchange) => status > 0 && (status < 500 || status === 501) && !isStream;

/** Opens the stream again whenever it ends, for as long as the connection lasts. Never rejects. */
export async function keepListening(
  http: HttpClient,
  host: ConnectionHost,
  receiver: Receiver,
  handler: StreamHandler,
): Promise<void> {
  let lastEventId: string | undefined;
  let everOpened = false;
  const open = () =>
    http.send({
      method: 'GET',
      headers: handler.headers(lastEventId),
      use: 'stream',
      onExchange: (exchange) => handler.isClosed() && exchange.abort(),
      opened: ({ isStream }) => {
        if (!isStream) return;
        // The tools may have changed while the stream was down.
        if (everOpened) host.toolsChanged();
        everOpened = true;
        handler.opened();
      },
      message: (message) => receiver.receive(message),
    });

  for (let failures = 0; !handler.isClosed(); failures++) {
    const began = performance.now();
    // This rejects when the gateway cannot get a token, which may be temporary.
    const exchange = await open().catch(ignore);
    // If the stream has never opened, an error status only means that the server offers no such stream.
    if (handler.isClosed() || (!everOpened && (!exchange || isRefused(exchange)))) return;
    // Proxies refuse the stream while the session lives on, so not even a 404 here is taken as proof that it is lost.
    const refusal = exchange && isRefused(exchange) && statusFailure(exchange, host).with({ outcome: 'unknown' });
    const failure = exchange?.failure ?? refusal;
    if (failure && (await receiver.isSessionLost(failure))) return;
    lastEventId = exchange?.isStream ? (exchange.lastEventId ?? lastEventId) : undefined;
    if (exchange?.isStream && performance.now() - began > STABLE_MS) failures = 0;
    const waitMs = Math.max(exchange?.retryMs ?? 0, backoffMs(failures, 200, 30_000));
    await sleep(Math.min(waitMs, LONGEST_WAIT_MS), undefined, { ref: false });
  }
}
