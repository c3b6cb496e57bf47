// Sends a call once more where that is safe and may help. A call that timed out or was cancelled is never sent again.
import { isDeepStrictEqual } from 'node:util';
import { GatewayError } from '../../base/errors.js';
import { RpcCode } from '../../mcp/protocol.js';
import type { Layer, SessionCall } from '../call.js';

/** A server that finds the wrong `Mcp-Param-*` headers has changed its tool. The specification has us list it again. */
async function withCurrentHeaders(call: SessionCall): Promise<SessionCall | undefined> {
  const { upstream, operation, cancellation } = call;
  const lister = upstream.catalogs.listerOf(call);
  if (!operation.tool || !lister) return undefined;
  await cancellation.race(lister.tools.refresh());
  const tool = upstream.catalogs.atHand(call, operation.tool.name)?.allTools.get(operation.tool.name);
  if (!tool || isDeepStrictEqual(tool.paramHeaders, operation.tool.paramHeaders)) return undefined;
  return { ...call, operation: { ...operation, tool } };
}

export const resend: Layer<SessionCall> = (next) => (call) =>
  next(call).catch(async (caught) => {
    const first = GatewayError.from(caught);
    const { linkFailed, upstream } = first.facts;
    const isHarmless = first.outcome === 'not-run' || (call.operation.tool?.readOnly ?? true);
    if (!isHarmless || call.cancellation.reason) throw first;
    const second = upstream?.code === RpcCode.headerMismatch ? await withCurrentHeaders(call) : linkFailed && call;
    if (!second) throw first;
    try {
      return await next(second);
    } catch (caught) {
      const again = GatewayError.from(caught);
      if (first.outcome === 'not-run' || again.outcome !== 'not-run') throw again;
      // The second try's `not-run` must not hide that the first may have run. Nor may a lost session go untold.
      throw again.code === 'session-lost' ? again.with({ outcome: first.outcome }) : first;
    }
  });
