import { type Invoke, ownerOf, type SessionCall } from '../call.js';

/** Finds or opens the session for the call's credential, and keeps it open while the layers inside run. */
export function inSession(next: Invoke<SessionCall>): Invoke {
  return async (call) => {
    // The session is nearly always open already, and an `await` would add to the cost of every call.
    const holding = call.upstream.hold(call.credential, call.cancellation);
    const session = holding instanceof Promise ? await holding : holding;
    try {
      if (call.ask) await session.ensureClean(ownerOf(call));
      return await next({ ...call, session });
    } finally {
      session.refs.release();
    }
  };
}
