// How a shared store tells every process that a write is running. The writer leaves a mark that says until when the
// write may take effect, and a read that began before then is not stored. The writer keeps moving that time forward, so
// the mark of a process that has died runs out by itself.
import { LEASE_MS } from './lease.js';
import type { EndWrite } from './store.js';

/** A mark stays this long after its time, so that a slow read which began before then still meets it. */
export const MARK_KEPT_MS = 86_400_000;

/** Moves the mark to `until`, or removes it, and drops the server's entries if asked. It never rejects. */
export type UpdateMark = (change: { until: number | undefined; drop: boolean }) => Promise<unknown>;

export async function markWrite(holdMs: number, update: UpdateMark): Promise<EndWrite> {
  const renew = (drop: boolean) => update({ until: Date.now() + LEASE_MS + holdMs, drop });
  // The entries are dropped before the write as well, because this process might die before it can do so afterwards.
  await renew(true);
  const timer = setInterval(renew, LEASE_MS / 5, false).unref();
  return async (outcome) => {
    clearInterval(timer);
    await update({ until: outcome === 'unknown' ? Date.now() + holdMs : undefined, drop: outcome !== 'not-run' });
  };
}
