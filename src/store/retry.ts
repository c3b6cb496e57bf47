import { setTimeout as sleep } from 'node:timers/promises';
import { settlesWithin } from '../async/promises.js';

const RETRY_MS = 500;
const GIVE_UP_MS = 3_600_000;
const CALLER_WAITS_MS = 1000;

/**
 * Makes a write that records work already done, which must not be lost to a short outage. The write is retried in the
 * background until the store is back, and the caller waits for it only briefly. `afterwards` runs when the retries end.
 */
export async function writeWithRetries(write: () => Promise<unknown>, afterwards?: () => Promise<void>): Promise<void> {
  const keepTrying = async () => {
    const giveUpAt = performance.now() + GIVE_UP_MS;
    const failed = () =>
      write().then(
        () => false,
        () => true,
      );
    while ((await failed()) && performance.now() < giveUpAt) await sleep(RETRY_MS, undefined, { ref: false });
    await afterwards?.();
  };
  await settlesWithin(keepTrying(), CALLER_WAITS_MS);
}
