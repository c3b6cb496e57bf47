import { type Deferred, deferred, ignore } from './promises.js';

/** Counts the users of something that must stay open until the last of them has released it. */
export class RefCount {
  count = 0;
  #idle: Deferred<void> | undefined;

  constructor(private readonly onIdle: () => void = ignore) {}

  retain(): void {
    this.count++;
  }

  release(): void {
    if (--this.count > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
    this.onIdle();
  }

  async idle(): Promise<void> {
    if (this.count === 0) return;
    this.#idle ??= deferred();
    await this.#idle.promise;
  }
}
