// These layers protect a vendor and a budget. They lie inside the cache, so they count only calls that go upstream.
import { GatewayError } from '../../base/errors.js';
import { formatDuration, type Rate } from '../../base/units.js';
import type { CallResult } from '../../results/result.js';
import type { Layer, SessionCall } from '../call.js';

export function rateLimited(who: string, { calls, windowMs }: Rate, retryAfterMs: number): GatewayError {
  const detail = `${who} is limited to ${calls} calls in ${formatDuration(windowMs)}. Wait as Retry-After says.`;
  return new GatewayError('rate-limited', detail, { retryAfterMs });
}

export const concurrency: Layer<SessionCall> = (next) => async (call) => {
  const { slots } = call.upstream;
  const turn = slots.take(call.cancellation);
  if (turn) await turn;
  try {
    return await next(call);
  } finally {
    slots.release();
  }
};

export const spend: Layer<SessionCall> = (next, { store }) => {
  async function withinBudgets(call: SessionCall): Promise<CallResult> {
    const { server, tool } = call.operation;
    const budgets = [
      { who: 'This tool', name: `tool:${JSON.stringify([server, tool?.name])}`, rate: tool?.rateLimit },
      { who: 'This server', name: `server:${server}`, rate: call.upstream.config.rateLimit },
    ];
    const refunds: (() => void)[] = [];
    try {
      for (const { who, name, rate } of budgets) {
        if (!rate) continue;
        const spent = await store.spend(name, rate);
        if (!spent.granted) throw rateLimited(who, rate, spent.retryAfterMs);
        refunds.push(spent.refund);
      }
      return await next(call);
    } catch (caught) {
      const { outcome, facts } = GatewayError.from(caught);
      // A call that the vendor received counts, even if the vendor turned it down.
      if (outcome === 'not-run' && !facts.upstream) for (const refund of refunds) refund();
      throw caught;
    }
  }

  return (call) =>
    call.operation.tool?.rateLimit || call.upstream.config.rateLimit ? withinBudgets(call) : next(call);
};
