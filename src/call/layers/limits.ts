// These layers protect a vendor and a budget. They lie inside the cache, so they count only calls that go upstream.

import { GatewayError } from '../../base/errors.js';
import { recentlyUsed } from '../../base/recently-used.js';
import { formatDuration, type Rate } from '../../base/units.js';
import type { CallResult } from '../../results/result.js';
import { callerBudget, serverBudget } from '../../store/keys.js';
import type { Spend } from '../../store/store.js';
import { type Call, type Layer, ownerOf, type SessionCall } from '../call.js';
import { RateShares } from './rate-shares.js';

/** A longer period is a quota. It is first come, first served, and a caller's `budget` is the way to divide it. */
const LONGEST_SHARED_PERIOD_MS = 60_000;
/** A caller whose share others have used waits for the next period, if that begins this soon. */
const LONGEST_WAIT_MS = 2000;
const MAX_SHARED_LIMITS = 10_000;

export function rateLimited(who: string, { calls, windowMs }: Rate, retryAfterMs: number): GatewayError {
  const detail = `${who} is limited to ${calls} calls in ${formatDuration(windowMs)}. Wait as Retry-After says.`;
  return new GatewayError('rate-limited', detail, { retryAfterMs });
}

export const concurrency: Layer<SessionCall> = (next) => async (call) => {
  const { slots } = call.upstream;
  const share = slots.shareOf(ownerOf(call));
  const turn = slots.take(share, call.request.background === true, call.cancellation);
  if (turn) await turn;
  try {
    return await next(call);
  } finally {
    slots.release(share);
  }
};

export const spend: Layer<SessionCall> = (next, services) => {
  const { store } = services;
  const shares = recentlyUsed<RateShares>(MAX_SHARED_LIMITS);

  async function spendFairly(call: Call, budget: string, rate: Rate, mayWait = true): Promise<Spend> {
    if (rate.windowMs > LONGEST_SHARED_PERIOD_MS) return store.spend(budget, rate);
    const limit = shares.get(budget) ?? new RateShares();
    shares.set(budget, limit);
    const user = { owner: ownerOf(call), isBackground: call.request.background === true };
    const spent = await store.spend(budget, { ...rate, calls: limit.ask(user, rate) });
    if (spent.granted) limit.granted(user);
    else if (limit.refused(user, rate, spent.retryAfterMs) && mayWait && spent.retryAfterMs <= LONGEST_WAIT_MS) {
      await call.cancellation.sleep(spent.retryAfterMs + 2);
      return spendFairly(call, budget, rate, false);
    }
    return spent;
  }

  async function withinBudgets(call: SessionCall): Promise<CallResult> {
    const { caller } = call.request;
    const { config } = call.upstream;
    const { tool } = call.operation;
    const refunds: (() => void)[] = [];
    const keep = (who: string, rate: Rate, spent: Spend) => {
      if (!spent.granted) throw rateLimited(who, rate, spent.retryAfterMs);
      refunds.push(spent.refund);
    };
    try {
      if (caller.budget) {
        const budget = callerBudget('budget', caller.id, config, services.config.servers);
        keep('Your budget for upstream calls', caller.budget, await store.spend(budget, caller.budget));
      }
      if (tool?.rateLimit)
        keep('This tool', tool.rateLimit, await spendFairly(call, serverBudget(config, tool.name), tool.rateLimit));
      if (config.rateLimit)
        keep('This server', config.rateLimit, await spendFairly(call, serverBudget(config), config.rateLimit));
      return await next(call);
    } catch (caught) {
      const { outcome, facts } = GatewayError.from(caught);
      // A call that the vendor received counts, even if the vendor turned it down.
      if (outcome === 'not-run' && !facts.upstream) for (const refund of refunds) refund();
      throw caught;
    }
  }

  return (call) => {
    const isLimited = call.operation.tool?.rateLimit || call.upstream.config.rateLimit || call.request.caller.budget;
    return isLimited ? withinBudgets(call) : next(call);
  };
};
