import type { GatewayError } from '../base/errors.js';

type Listener = (reason: GatewayError) => void;

/**
 * Tells those who wait on behalf of a call that it is over, and why. It is cancelled at most once, and the first reason
 * stays. It stands in for AbortController, which takes several microseconds to make and so is too costly for each call.
 */
export class Cancellation {
  reason: GatewayError | undefined;
  #listeners: Listener[] = [];
  #deadline: { ms: number; reason: (ms: number) => GatewayError; timer: NodeJS.Timeout | undefined } | undefined;

  get hasDeadline(): boolean {
    return this.#deadline !== undefined;
  }

  cancel(reason: GatewayError): void {
    if (this.reason) return;
    this.reason = reason;
    for (const listener of this.#listeners.splice(0)) listener(reason);
  }

  /** A listener that is added after the cancellation is never called, so check `reason` first. */
  on(listener: Listener): void {
    this.#listeners.push(listener);
    this.#startTimer();
  }

  off(listener: Listener): void {
    const index = this.#listeners.lastIndexOf(listener);
    if (index >= 0) this.#listeners.splice(index, 1);
  }

  /** The timer starts with the first listener, so that a call that never waits, such as a cache hit, needs none. */
  setDeadline(ms: number, reason: (ms: number) => GatewayError): void {
    this.clearDeadline();
    this.#deadline = { ms, reason, timer: undefined };
    if (this.#listeners.length > 0) this.#startTimer();
  }

  clearDeadline(): void {
    clearTimeout(this.#deadline?.timer);
    this.#deadline = undefined;
  }

  /** Stops waiting for `work` on cancellation. The work itself goes on. */
  race<Value>(work: Promise<Value>): Promise<Value> {
    return new Promise((resolve, reject) => {
      if (this.reason) reject(this.reason);
      this.on(reject);
      work.then(resolve, reject).finally(() => this.off(reject));
    });
  }

  async sleep(ms: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await this.race(new Promise((resolve) => (timer = setTimeout(resolve, ms)))).finally(() => clearTimeout(timer));
  }

  /** Waits for `work`, and cancels if that takes longer than `ms`. */
  within<Value>(ms: number, reason: (ms: number) => GatewayError, work: Promise<Value>): Promise<Value> {
    this.setDeadline(ms, reason);
    return work.finally(() => this.clearDeadline());
  }

  #startTimer(): void {
    const deadline = this.#deadline;
    if (deadline) deadline.timer ??= setTimeout(() => this.cancel(deadline.reason(deadline.ms)), deadline.ms);
  }
}
