// A write drops its server's entries, for every caller, before it is answered. Nothing that is read while it runs is
// stored. If its outcome is unknown it may yet take effect, so nothing is stored for one more timeout either.
import { GatewayError, type Outcome } from '../../base/errors.js';
import { quote } from '../../base/text.js';
import type { Tool } from '../../catalog/tool.js';
import type { CallResult } from '../../results/result.js';
import type { EndWrite } from '../../store/store.js';
import type { Upstream } from '../../upstream/upstream.js';
import type { Layer, SessionCall } from '../call.js';

function explanation({ name, hiddenWrite }: Tool): string {
  const why = hiddenWrite
    ? 'is marked read-only, but looks as if it changes what later calls see'
    : 'is not marked read-only';
  const remedy =
    'If it only reads, give it "readOnly": true under "tools"; if it changes nothing that is cached, "invalidateOnWrite": false.';
  return `The tool ${quote(name)} ${why}, so each call to it drops this server's cache entries. ${remedy}`;
}

export const invalidate: Layer<SessionCall> = (next, { store }) => {
  const explained = new WeakMap<Upstream, Set<string>>();

  function explainOnce(upstream: Upstream, tool: Tool): void {
    const names = explained.get(upstream) ?? new Set();
    if (names.has(tool.name) || tool.settings.readOnly === false) return;
    explained.set(upstream, names.add(tool.name));
    upstream.notice(tool.hiddenWrite || tool.plainRead ? 'warn' : 'info', explanation(tool));
  }

  async function write(call: SessionCall, tool: Tool): Promise<CallResult> {
    const { upstream, session, cancellation } = call;
    const { writes } = upstream;
    const { timeout } = tool.settings;
    // A write that cannot be sent must leave the entries alone, since they are all that callers have during an outage.
    if (!session.link.current && !session.options.pinned) await session.link.acquire(cancellation);
    let outcome: Outcome = 'ran';
    let endWrite: EndWrite | undefined;
    writes.running++;
    try {
      endWrite = await store.cache.beginWrite(tool.scope.server, timeout);
      return await next(call);
    } catch (error) {
      outcome = GatewayError.from(error).outcome;
      throw error;
    } finally {
      if (outcome === 'unknown') writes.unsettledUntil = Math.max(writes.unsettledUntil, performance.now() + timeout);
      await endWrite?.(outcome);
      writes.running--;
      if (outcome !== 'not-run' && tool.config.caches) explainOnce(upstream, tool);
    }
  }

  return (call) => {
    const { tool } = call.operation;
    const mayOutdateEntries = tool?.invalidates && (tool.config.caches || store.cache.isCached(tool.scope.server));
    return mayOutdateEntries ? write(call, tool) : next(call);
  };
};
