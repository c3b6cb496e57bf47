// Runs one token refresh at a time, which all calls that need a token share. While the old token is still usable, a
// slow or failing issuer fails no call.

import { ignore, settlesWithin } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';

/** After a refresh fails, its error is reused for this long, so that a struggling issuer is not asked on every call. */
const RETRY_MS = 1000;
/** A denied grant needs a person, so its error is reused for longer. A new login ends the wait. */
const LOGIN_RETRY_MS = 300_000;
/** Calls whose token is still usable wait only this long for the new one. */
const WAIT_MS = 500;

export class Refresher {
  #running: { done: Promise<void>; since: number } | undefined;
  #failure: { error: GatewayError; until: number } | undefined;

  constructor(
    private readonly refresh: () => Promise<void>,
    private readonly toGatewayError: (cause: unknown) => GatewayError,
  ) {}

  /** Starts or joins a refresh. It rejects only if the refresh fails and the old token is no longer usable. */
  async ensure(isUsable: () => boolean): Promise<void> {
    if (this.#failure && performance.now() < this.#failure.until) {
      if (isUsable()) return;
      throw this.#failure.error;
    }
    this.#running ??= { done: this.#run(), since: performance.now() };
    const { done, since } = this.#running;
    if (isUsable()) await settlesWithin(done, since + WAIT_MS - performance.now());
    if (!isUsable()) await done;
  }

  clearFailure(): void {
    this.#failure = undefined;
  }

  async ended(): Promise<void> {
    await this.#running?.done.catch(ignore);
  }

  async #run(): Promise<void> {
    try {
      await this.refresh();
    } catch (cause) {
      const error = this.toGatewayError(cause);
      this.#failure = {
        error,
        until: performance.now() + (error.code === 'login-required' ? LOGIN_RETRY_MS : RETRY_MS),
      };
      throw error;
    } finally {
      this.#running = undefined;
    }
  }
}
