import { GatewayError } from '../../base/errors.js';
import type { CallResult } from '../../results/result.js';
import type { Layer, SessionCall } from '../call.js';

/** A write drops its server's entries before it is answered. While it runs, the cache stands aside. */
export const invalidate: Layer<SessionCall> = (next, { store, writes }) => {
  async function write(call: SessionCall): Promise<CallResult> {
    const { server } = call.operation;
    let mayHaveRun = true;
    let resume: (() => Promise<void>) | undefined;
    writes.set(server, (writes.get(server) ?? 0) + 1);
    try {
      // Other replicas cannot see `writes`, and this one might die before it can drop what they stored.
      if (store.cache.suspend && call.session.link.current) resume = await store.cache.suspend(server);
      return await next(call);
    } catch (error) {
      mayHaveRun = GatewayError.from(error).outcome !== 'not-run';
      throw error;
    } finally {
      if (mayHaveRun) await store.cache.drop(server);
      if (resume) await resume();
      const left = (writes.get(server) ?? 1) - 1;
      if (left > 0) writes.set(server, left);
      else writes.delete(server);
    }
  }

  return (call) => (call.operation.tool?.invalidates ? write(call) : next(call));
};
