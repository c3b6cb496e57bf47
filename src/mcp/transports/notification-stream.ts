// Before 2026-07-28, messages that belong to no request come on a GET stream that stays open.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, ignore } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import type { ConnectionHost } from '../connection.js';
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
  receive(data: string): void;
  /** Whether this failure means that the whole connection is gone. */
  endsConnection(error: GatewayError): boolean;
}

const isRefused = ({ status, isStream }: Exchange) => status > 0 && (status < 500 || status === 501) && !isStream;

/** Opens the stream again whenever it ends, for as long as the connection lasts. Never rejects. */
export async function keepListening(http: HttpClient, host: ConnectionHost, handler: StreamHandler): Promise<void> {
  let lastEventId: string | undefined;
  let everOpened = false;
  const open = () =>
    http.send({
      method: 'GET',
      headers: handler.headers(lastEventId),
      longLived: true,
      onExchange: (made) => handler.isClosed() && made.abort(),
      opened: ({ isStream }) => {
        // The tools may have changed while the stream was down.
        if (isStream && everOpened) host.toolsChanged();
        everOpened ||= isStream;
        handler.opened();
      },
      event: handler.receive,
    });

  for (let failures = 0; !handler.isClosed(); failures++) {
    const began = Date.now();
    // This rejects when the gateway cannot get a token, which may be temporary.
    const exchange = await open().catch(ignore);
    if (handler.isClosed() || (exchange?.failure && handler.endsConnection(exchange.failure))) return;
    // If the stream has never opened, an error status only means that the server offers no such stream.
    if (!everOpened && (!exchange || isRefused(exchange))) return;
    if (exchange && isRefused(exchange) && handler.endsConnection(statusFailure(exchange, host))) return;
    lastEventId = exchange?.isStream ? (exchange.lastEventId ?? lastEventId) : undefined;
    if (exchange?.isStream && Date.now() - began > STABLE_MS) failures = 0;
    const waitMs = Math.max(exchange?.retryMs ?? 0, backoffMs(failures, 200, 30_000));
    await sleep(Math.min(waitMs, LONGEST_WAIT_MS), undefined, { ref: false });
  }
}
