import type { Cancellation } from '../async/cancellation.js';
import { Queue } from '../async/queue.js';

/** Lets up to `size` calls run at once, and queues a bounded number of others in their order of arrival. */
export class Slots {
  running = 0;
  readonly queue: Queue;

  constructor(
    private size: number,
    queueLength: number,
  ) {
    this.queue = new Queue(
      queueLength,
      "The server's queue is full. Try again shortly, or raise its concurrency or limits.queue.",
    );
  }

  /** Returns a promise only where the call must wait. */
  take(cancellation: Cancellation): Promise<void> | undefined {
    if (this.running >= this.size) return this.queue.wait(cancellation);
    this.running++;
    return undefined;
  }

  release(): void {
    if (this.running > this.size || !this.queue.admitNext()) this.running--;
  }

  resize(size: number): void {
    this.size = size;
    while (this.running < size && this.queue.admitNext()) this.running++;
  }
}
