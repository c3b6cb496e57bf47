// Shares out one rate limit among the callers who compete for it. The store counts the calls of each period, first come
// first served. This holds back, from a caller who is past an equal share, what the others are likely to ask for before the
// period ends. A caller alone, and one within its share, may use all that is left.
import type { Rate } from '../../base/units.js';

/** A caller's single calls and its background calls count as two users, so that the second can yield to the first. */
export interface RateUser {
  owner: string | undefined;
  isBackground: boolean;
}

interface Demand extends RateUser {
  askedBefore: number;
  asked: number;
  granted: number;
}

/** What is held for a user allows for it to ask this much more than in the period before. */
const HEADROOM = 1.5;

export class RateShares {
  /** The users of this period and the one before. */
  #demands = new Map<string, Demand>();
  #endsAt = 0;

  /** Notes that the user wants a call, and returns how many of the period's calls may be spent with it. */
  ask(user: RateUser, { calls, windowMs }: Rate): number {
    this.#turnPeriod(windowMs);
    const own = this.#demandOf(user);
    own.asked++;
    const share = this.#equalShare(calls);
    if (own.granted < share || share === 0) return calls;
    let held = 0;
    for (const other of this.#demands.values()) {
      if (other.owner === own.owner && (other === own || other.isBackground)) continue;
      const expected = other.askedBefore === 0 ? 0 : Math.ceil(other.askedBefore * HEADROOM) + 1;
      held += Math.max(0, Math.min(share, Math.max(expected, other.asked)) - other.granted);
    }
    return calls - held;
  }

  granted(user: RateUser): void {
    this.#demandOf(user).granted++;
  }

  /** Takes the period's end from the store, and says whether others have used up the user's share. */
  refused(user: RateUser, { calls }: Rate, retryAfterMs: number): boolean {
    this.#endsAt = performance.now() + retryAfterMs;
    return this.#demands.size > 1 && this.#demandOf(user).granted < this.#equalShare(calls);
  }

  #equalShare(calls: number): number {
    return Math.floor(calls / this.#demands.size);
  }

  #demandOf({ owner, isBackground }: RateUser): Demand {
    const name = `${isBackground} ${owner}`;
    const demand = this.#demands.get(name) ?? { owner, isBackground, askedBefore: 0, asked: 0, granted: 0 };
    this.#demands.set(name, demand);
    return demand;
  }

  #turnPeriod(windowMs: number): void {
    const now = performance.now();
    if (now < this.#endsAt) return;
    const followsLast = now - this.#endsAt < windowMs;
    this.#endsAt = now + windowMs;
    for (const [name, demand] of this.#demands) {
      if (followsLast && demand.asked > 0) Object.assign(demand, { askedBefore: demand.asked, asked: 0, granted: 0 });
      else this.#demands.delete(name);
    }
  }
}
