// Budgets are fixed windows that open with their first call. A count belongs to its budget and to the window's length,
// so a reload that changes only the number of calls keeps what was spent.
import { recentlyUsed } from '../base/recently-used.js';
import type { Rate } from '../base/units.js';
import { type Moment, msSince, thisMoment } from './clock.js';
import type { Budget, Spend } from './store.js';

/** Callers with tokens each have a budget, so their number has no other bound. */
export const MAX_BUDGETS = 100_000;

/** A short window only paces calls, and may be counted in each process during an outage. A long one is a quota. */
export const isQuota = ({ windowMs }: Rate): boolean => windowMs > 60_000;

const NO_ADDRESSES = new Set<string>();

export const asBudget = (budget: Budget | string): Budget =>
  typeof budget === 'string' ? { name: budget, address: '', addresses: NO_ADDRESSES } : budget;

export const budgetKey = ({ name }: Budget, { windowMs }: Rate): string => `${windowMs}:${name}`;

export interface Count {
  address: string;
  spent: number;
  openedAt: Moment;
}

/** Charges one call to `counts`. Returns the count that was raised or, if the budget is spent, the wait in ms. */
export function charge(counts: Count[], { address, addresses }: Budget, { calls, windowMs }: Rate): Count | number {
  const open = counts.filter(({ openedAt }) => msSince(openedAt) < windowMs);
  if (open.length < counts.length) counts.splice(0, counts.length, ...open);
  const ours = open.filter((count) => count.address === address || addresses.has(count.address));
  const openedAt = ours[0]?.openedAt ?? thisMoment();
  if (ours.reduce((sum, { spent }) => sum + spent, 0) >= calls) return windowMs - msSince(openedAt);
  let own = ours.find((count) => count.address === address);
  if (!own) {
    own = { address, spent: 0, openedAt };
    counts.push(own);
  }
  own.spent++;
  return own;
}

/** Budgets that are counted in this process. */
export class LocalBudgets {
  #counts = recentlyUsed<Count[]>(MAX_BUDGETS);

  spend(budget: Budget, rate: Rate): Spend {
    const key = budgetKey(budget, rate);
    let counts = this.#counts.get(key);
    if (!counts) {
      counts = [];
      this.#counts.set(key, counts);
    }
    const charged = charge(counts, budget, rate);
    if (typeof charged === 'number') return { granted: false, retryAfterMs: charged };
    return { granted: true, refund: () => void charged.spent-- };
  }
}

/** The `spend` of a shared store. The process counts short windows too, so that an outage does not start them afresh. */
export function withLocalFallback(spendShared: (budget: Budget, rate: Rate) => Promise<Spend>) {
  const fallback = new LocalBudgets();
  return async (named: Budget | string, rate: Rate): Promise<Spend> => {
    const budget = asBudget(named);
    if (isQuota(rate)) return spendShared(budget, rate);
    const shared = await spendShared(budget, rate).catch(() => undefined);
    if (shared?.granted === false) return shared;
    const local = fallback.spend(budget, rate);
    if (!shared || !local.granted) return shared ?? local;
    return {
      granted: true,
      refund() {
        local.refund();
        shared.refund();
      },
    };
  };
}
