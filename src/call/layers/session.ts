import { type Call, type Invoke, ownerOf, type SessionCall } from '../call.js';

/** Whose questions a call may be shown. Callers who share a session by the config's choice count as one. */
export const askerOf = (call: Call): string | undefined =>
  call.upstream.config.sharedSession ? undefined : ownerOf(call);

/** Finds or opens the session that the call belongs in, and keeps it open while the layers inside run. */
export function inSession(next: Invoke<SessionCall>): Invoke {
  return async (call) => {
    const { upstream, credential, operation, ask } = call;
    // A job is kept from other callers' calls too, because a question that names no call could be one of theirs.
    const isPrivate = ask !== undefined || operation.tool?.leavesState === true;
    let session: SessionCall['session'] | undefined;
    try {
      // The session is nearly always open already, and an `await` would add to the cost of every call.
      const holding = upstream.sessions.hold(call, isPrivate, call.cancellation);
      session = holding instanceof Promise ? await holding : holding;
      if (ask) await session.ensureClean(askerOf(call));
      // In V8, a new key after a spread makes a new hidden class each time, which slows every later read of the object.
      return await next({ session, ...call });
    } catch (error) {
      return await upstream.rethrow(error, credential);
    } finally {
      session?.refs.release();
    }
  };
}
