import type { RateLimiterAbstract, RateLimiterRes } from 'rate-limiter-flexible';
import { lazyRequire } from '../base/lazy.js';
import type { Rate } from '../base/units.js';
import { ignore } from '../base/waiting.js';
import type { Spend } from './store.js';

export const limiters = lazyRequire<typeof import('rate-limiter-flexible')>('rate-limiter-flexible');

export interface LimiterOptions {
  points: number;
  duration: number;
  keyPrefix: string;
}

/** Fixed windows that open with their first call. A count belongs to its budget and window, so it outlives a reload. */
export class Budgets {
  #byWindow = new Map<number, RateLimiterAbstract>();

  constructor(
    private readonly makeLimiter: (options: LimiterOptions) => RateLimiterAbstract = (options) =>
      new (limiters().RateLimiterMemory)(options),
  ) {}

  async spend(budget: string, { calls, windowMs }: Rate): Promise<Spend> {
    const limiter = this.#limiterFor(windowMs);
    const asked = Date.now();
    const { consumedPoints, msBeforeNext }: RateLimiterRes = await limiter.penalty(budget);
    const refund = () => {
      // After the window a refund would be a gift to the next one.
      if (Date.now() < asked + msBeforeNext) limiter.reward(budget).catch(ignore);
    };
    if (consumedPoints <= calls) return { granted: true, refund };
    refund();
    return { granted: false, retryAfterMs: msBeforeNext };
  }

  #limiterFor(windowMs: number): RateLimiterAbstract {
    let limiter = this.#byWindow.get(windowMs);
    if (!limiter) {
      // `penalty` only counts. The comparison is ours, so that a changed limit keeps what was spent.
      limiter = this.makeLimiter({ points: 1, duration: windowMs / 1000, keyPrefix: `mcp-rest:rate:${windowMs}` });
      this.#byWindow.set(windowMs, limiter);
    }
    return limiter;
  }
}
