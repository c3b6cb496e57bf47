// Before 2026-07-28, messages that belong to no request come on a GET stream that stays open.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, ignore } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import type { ConnectionHost } from '../connection.js';
import type { HttpClient } from './http-client.js';
import type { Exchange } from './http-exchange.js';
import { statusFailure } from './http-status.js';

/** A stream that lasted this long was no failure. */
const SOUND_MS = 1000;
const LONGEST_WAIT_MS = 300_000;

export interface StreamOwner {
  headers(lastEventId: string | undefined): string[];
  isOver(): boolean;
  opened(): void;
  receive(data: string): void;
  /** Whether this failure means that the whole connection is gone. */
  endsConnection(error: GatewayError): boolean;
}

const isRefused = ({ status, isStream }: Exchange) => status > 0 && (status < 500 || status === 501) && !isStream;

/** Opens the stream again whenever it ends, for as long as the connection lasts. Never rejects. */
export async function keepListening(http: HttpClient, host: ConnectionHost, owner: StreamOwner): Promise<void> {
  let lastEventId: string | undefined;
  let everOpened = false;
  const open = () =>
    http.send({
      method: 'GET',
      headers: owner.headers(lastEventId),
      standing: true,
      made: (made) => owner.isOver() && made.abort(),
      opened: ({ isStream }) => {
        // A change may have gone by while nobody listened.
        if (isStream && everOpened) host.toolsChanged();
        everOpened ||= isStream;
        owner.opened();
      },
      event: owner.receive,
    });

  for (let failures = 0; !owner.isOver(); failures++) {
    const began = Date.now();
    // It rejects when there is no token to be had, which may pass.
    const exchange = await open().catch(ignore);
    if (owner.isOver() || (exchange?.failure && owner.endsConnection(exchange.failure))) return;
    // At first a refusal only means that the server offers no such stream.
    if (!everOpened && (!exchange || isRefused(exchange))) return;
    if (exchange && isRefused(exchange) && owner.endsConnection(statusFailure(exchange, host))) return;
    lastEventId = exchange?.isStream ? (exchange.lastEventId ?? lastEventId) : undefined;
    if (exchange?.isStream && Date.now() - began > SOUND_MS) failures = 0;
    const waitMs = Math.max(exchange?.retryMs ?? 0, backoffMs(failures, 200, 30_000));
    await sleep(Math.min(waitMs, LONGEST_WAIT_MS), undefined, { ref: false });
  }
}
