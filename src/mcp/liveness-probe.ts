import { Cancellation } from '../async/cancellation.js';
import { ignore } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import { linkFailure } from './failures.js';

const SILENCE_MS = 10_000;
/** Callers that are less patient than the timeout hide it. A server may ignore their calls for this long. */
const HANG_UPS_MS = 60_000;

/**
 * Tells a slow tool from a dead channel. A child that is stuck, or an event stream that a firewall has forgotten,
 * never closes, and every later call would time out on it.
 */
export class LivenessProbe {
  #unheardSince: number | undefined;
  #silence: NodeJS.Timeout | undefined;

  /** `probe` asks for something that even a minimal server answers. */
  constructor(
    private readonly probe: (cancellation: Cancellation) => Promise<unknown>,
    private readonly stopped: (error: GatewayError) => void,
  ) {}

  abandoned(reason: GatewayError): void {
    this.#unheardSince ??= Date.now();
    const suspect = reason.code === 'upstream-timeout' || Date.now() - this.#unheardSince > HANG_UPS_MS;
    if (!suspect || this.#silence) return;
    const cancellation = new Cancellation();
    this.#silence = setTimeout(() => {
      const error = linkFailure(
        `The server left a call unanswered, and then answered nothing for ${SILENCE_MS / 1000}s.`,
        false,
      );
      cancellation.cancel(error);
      this.stopped(error);
    }, SILENCE_MS).unref();
    this.probe(cancellation).catch(ignore);
  }

  /** Any response is a sign of life. */
  heard(): void {
    if (this.#unheardSince === undefined) return;
    this.#unheardSince = undefined;
    clearTimeout(this.#silence);
    this.#silence = undefined;
  }
}
