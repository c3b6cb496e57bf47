import { RateLimiterRedis } from 'rate-limiter-flexible';
import { ignore } from '../../async/promises.js';
import type { Rate } from '../../base/units.js';
import { LocalBudgets } from '../budgets.js';
import type { Spend } from '../store.js';
import type { RedisClient, RedisConnection } from './connection.js';

/** Budgets that replicas share. This process counts as well, so that an outage does not hand it a fresh budget. */
export class RedisBudgets {
  #local = new LocalBudgets();
  #byWindow = new Map<number, RateLimiterRedis>();

  constructor(private readonly redis: RedisConnection) {}

  async spend(budget: string, rate: Rate): Promise<Spend> {
    const shared = await this.redis.run((client) => this.#spendShared(client, budget, rate)).catch(() => undefined);
    if (shared?.granted === false) return shared;
    const local = this.#local.spend(budget, rate);
    if (!shared || !local.granted) return shared ?? local;
    return {
      granted: true,
      refund() {
        local.refund();
        shared.refund();
      },
    };
  }

  async #spendShared(client: RedisClient, budget: string, { calls, windowMs }: Rate): Promise<Spend> {
    const limiter = this.#limiterFor(client, windowMs);
    const asked = Date.now();
    const { consumedPoints, msBeforeNext } = await limiter.penalty(budget);
    const refund = () => {
      // Once the window has ended, a refund would add a call to the next window.
      if (Date.now() < asked + msBeforeNext) limiter.reward(budget).catch(ignore);
    };
    if (consumedPoints <= calls) return { granted: true, refund };
    refund();
    return { granted: false, retryAfterMs: msBeforeNext };
  }

  #limiterFor(storeClient: RedisClient, windowMs: number): RateLimiterRedis {
    let limiter = this.#byWindow.get(windowMs);
    if (!limiter) {
      // `penalty` only counts. We compare the count with the limit ourselves, so a changed limit keeps what was spent.
      const keyPrefix = `mcp-rest:rate:${windowMs}`;
      limiter = new RateLimiterRedis({ storeClient, points: 1, duration: windowMs / 1000, keyPrefix });
      this.#byWindow.set(windowMs, limiter);
    }
    return limiter;
  }
}
