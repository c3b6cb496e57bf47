import { GatewayError } from '../base/errors.js';
import type { Cancellation } from './cancellation.js';

/** A bounded first-in, first-out queue of waiting calls. A call that is cancelled leaves it at once. */
export class Queue {
  #waiting = new Set<() => void>();

  constructor(
    private readonly capacity: number,
    private readonly detailWhenFull: string,
  ) {}

  get length(): number {
    return this.#waiting.size;
  }

  wait(cancellation: Cancellation): Promise<void> {
    return new Promise((resolve, reject) => {
      if (cancellation.reason) throw cancellation.reason;
      if (this.length >= this.capacity)
        throw new GatewayError('overloaded', this.detailWhenFull, { retryAfterMs: 1000 });
      const leave = (reason: GatewayError) => {
        this.#waiting.delete(admit);
        reject(reason);
      };
      const admit = () => {
        this.#waiting.delete(admit);
        cancellation.off(leave);
        resolve();
      };
      this.#waiting.add(admit);
      cancellation.on(leave);
    });
  }

  /** Lets the call that has waited longest go on, and says whether there was one. */
  admitNext(): boolean {
    if (this.length === 0) return false;
    this.#waiting.values().next().value?.();
    return true;
  }
}
