import { setTimeout as sleep } from 'node:timers/promises';
import { settlesWithin } from '../async/promises.js';

const RETRY_MS = 500;
const GIVE_UP_MS = 3_600_000;
const CALLER_WAITS_MS = 1000;

/**
 * For a write that records work already done: it is tried until the store is back, and the caller is held up
 * only briefly.
 */
export async function persist(write: () => Promise<unknown>, afterwards?: () => Promise<void>): Promise<void> {
  const keepTrying = async () => {
    const giveUpAt = Date.now() + GIVE_UP_MS;
    const failed = () =>
      write().then(
        () => false,
        () => true,
      );
    while ((await failed()) && Date.now() < giveUpAt) await sleep(RETRY_MS, undefined, { ref: false });
    await afterwards?.();
  };
  await settlesWithin(keepTrying(), CALLER_WAITS_MS);
}
