import { GatewayError } from '../../base/errors.js';
import type { Layer, SessionCall } from '../call.js';

/**
 * Sends a call once more after its connection broke, if it provably never ran or the tool only reads. A call that timed
 * out or was cancelled is never sent again.
 */
export const resend: Layer<SessionCall> = (next) => (call) =>
  next(call).catch(async (caught) => {
    const first = GatewayError.from(caught);
    const harmless = first.outcome === 'not-run' || (call.operation.tool?.readOnly ?? true);
    if (!first.facts.linkFailed || !harmless || call.cancellation.reason) throw first;
    try {
      return await next(call);
    } catch (again) {
      // The second try's `not-run` must not hide that the first may have run.
      throw first.outcome !== 'not-run' && GatewayError.from(again).outcome === 'not-run' ? first : again;
    }
  });
