import { ignore, settlesWithin } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';

/** For this long a failed renewal answers for the next, so that a struggling issuer is not asked on every call. */
const RETRY_MS = 1000;
/** How long a renewal holds up calls whose token still serves. */
const PATIENCE_MS = 500;

/** Gets the next token, once for however many calls need it. */
export class Renewal {
  #running: { done: Promise<void>; since: number } | undefined;
  #failure: { error: GatewayError; until: number } | undefined;

  constructor(
    private readonly renew: () => Promise<void>,
    private readonly explain: (cause: unknown) => GatewayError,
  ) {}

  /** Rejects only if the renewal fails and the old token no longer `serves`. */
  async ensure(serves: () => boolean): Promise<void> {
    if (this.#failure && Date.now() < this.#failure.until) {
      if (serves()) return;
      throw this.#failure.error;
    }
    this.#running ??= { done: this.#run(), since: Date.now() };
    const { done, since } = this.#running;
    if (serves()) await settlesWithin(done, since + PATIENCE_MS - Date.now());
    if (!serves()) await done;
  }

  forgetFailure(): void {
    this.#failure = undefined;
  }

  async ended(): Promise<void> {
    await this.#running?.done.catch(ignore);
  }

  async #run(): Promise<void> {
    try {
      await this.renew();
    } catch (cause) {
      this.#failure = { error: this.explain(cause), until: Date.now() + RETRY_MS };
      throw this.#failure.error;
    } finally {
      this.#running = undefined;
    }
  }
}
