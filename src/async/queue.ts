import { GatewayError } from '../base/errors.js';
import type { Cancellation } from './cancellation.js';

/** A bounded line of callers who wait their turn, and who leave it when they are cancelled. */
export class Queue {
  #waiting = new Set<() => void>();

  constructor(
    private readonly capacity: number,
    private readonly whenFull: string,
  ) {}

  get length(): number {
    return this.#waiting.size;
  }

  wait(cancellation: Cancellation): Promise<void> {
    return new Promise((resolve, reject) => {
      if (cancellation.reason) throw cancellation.reason;
      if (this.length >= this.capacity) throw new GatewayError('overloaded', this.whenFull, { retryAfterMs: 1000 });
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

  /** Lets the first caller go on, and says whether there was one. */
  admitNext(): boolean {
    if (this.length === 0) return false;
    this.#waiting.values().next().value?.();
    return true;
  }
}
