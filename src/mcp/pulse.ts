import { Cancellation } from '../base/cancellation.js';
import type { GatewayError } from '../base/errors.js';
import { ignore } from '../base/waiting.js';
import { linkFailure } from './failures.js';

const SILENCE_MS = 10_000;

/**
 * Tells a slow tool from a dead channel. A child that is stuck, or an event stream that a firewall has forgotten,
 * never closes, and every later call would time out on it.
 */
export class Pulse {
  #silence: NodeJS.Timeout | undefined;

  /** `probe` asks for something that even a minimal server answers. */
  constructor(
    private readonly probe: (cancellation: Cancellation) => Promise<unknown>,
    private readonly stopped: (error: GatewayError) => void,
  ) {}

  check(): void {
    if (this.#silence) return;
    const cancellation = new Cancellation();
    this.#silence = setTimeout(() => {
      const error = linkFailure(`The server answered nothing in the ${SILENCE_MS / 1000}s after a timeout.`, false);
      cancellation.cancel(error);
      this.stopped(error);
    }, SILENCE_MS).unref();
    this.probe(cancellation).catch(ignore);
  }

  /** Any response is a sign of life. */
  heard(): void {
    if (!this.#silence) return;
    clearTimeout(this.#silence);
    this.#silence = undefined;
  }
}
