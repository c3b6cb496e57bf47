import { LRUCache } from 'lru-cache';
import type { Rate } from '../base/units.js';
import type { Spend } from './store.js';

/** Callers with tokens each have a budget, so their number has no other bound. */
const MAX_BUDGETS = 100_000;

/**
 * Fixed windows that open with their first call. A count belongs to its budget and window, so it outlives a reload.
 * RateLimiterMemory will not do: it ends a window by a timer, and a timer of more than 24 days fires at once.
 */
export class LocalBudgets {
  #windows = new LRUCache<string, { spent: number; endsAt: number }>({
    maxSize: MAX_BUDGETS,
    sizeCalculation: () => 1,
  });

  spend(budget: string, { calls, windowMs }: Rate): Spend {
    const name = `${windowMs}:${budget}`;
    const now = Date.now();
    const known = this.#windows.get(name);
    const window = known && known.endsAt > now ? known : { spent: 0, endsAt: now + windowMs };
    if (window !== known) this.#windows.set(name, window);
    if (window.spent >= calls) return { granted: false, retryAfterMs: window.endsAt - now };
    window.spent++;
    return { granted: true, refund: () => void window.spent-- };
  }
}
