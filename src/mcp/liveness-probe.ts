import { Cancellation } from '../async/cancellation.js';
import { ignore } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import { linkFailure } from './failures.js';

const SILENCE_MS = 10_000;
/** If callers always hang up early, no call ever times out. So this long with only hang-ups also starts a probe. */
const HANG_UPS_MS = 60_000;

/**
 * Tells a slow tool from a dead channel. A child that is stuck, or an event stream that a firewall has forgotten,
 * never closes, and every later call would time out on it.
 */
export class LivenessProbe {
  #silentSince: number | undefined;
  #silence: NodeJS.Timeout | undefined;

  /** `probe` asks for something that even a minimal server answers. */
  constructor(
    private readonly probe: (cancellation: Cancellation) => Promise<unknown>,
    private readonly stopped: (error: GatewayError) => void,
    private readonly isPaused: () => boolean = () => false,
  ) {}

  abandoned(reason: GatewayError): void {
    this.#silentSince ??= performance.now();
    const suspect = reason.code === 'upstream-timeout' || performance.now() - this.#silentSince > HANG_UPS_MS;
    if (!suspect || this.#silence) return;
    const cancellation = new Cancellation();
    this.#silence = setTimeout(() => {
      if (this.isPaused()) return void this.#silence?.refresh();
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
  responded(): void {
    if (this.#silentSince === undefined) return;
    this.#silentSince = undefined;
    clearTimeout(this.#silence);
    this.#silence = undefined;
  }
}
