import { GatewayError, type Violation, violationError } from '../base/errors.js';
import type { CallResult } from '../results/result.js';
import type { Call, Layer } from './call.js';
import { rateLimited } from './layers/limits.js';

/** What must hold before anything is looked up or paid for: valid arguments, and a caller within its rate. */
export const admit: Layer = (next, { store }) => {
  async function admitSlowly(
    call: Call,
    check: Promise<Violation[] | undefined> | Violation[] | undefined,
  ): Promise<CallResult> {
    const { request, cancellation } = call;
    const { id, rateLimit } = request.caller;
    const violations = await cancellation.race(Promise.resolve(check));
    if (violations) throw violationError('invalid-arguments', "The arguments do not fit the tool's schema", violations);
    const spent = rateLimit && (await store.spend(`caller:${id}`, rateLimit));
    if (spent && !spent.granted) throw rateLimited('Your credential', rateLimit, spent.retryAfterMs);
    try {
      return (await request.onAdmitted?.(call)) ?? (await next(call));
    } catch (error) {
      // A row that waits out a server's limit comes through here again.
      if (request.manner === 'row' && GatewayError.from(error).code === 'rate-limited') spent?.refund();
      throw error;
    }
  }

  return (call) => {
    const { tool, request } = call;
    const check = tool.config.validateInput || tool.kind !== 'tool' ? tool.input?.violations(call.args) : undefined;
    return check || request.caller.rateLimit || request.onAdmitted ? admitSlowly(call, check) : next(call);
  };
};
