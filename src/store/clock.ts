// The wall clock can be set back, by an operator or by NTP. What was stored before that must not last longer for it.

/** A time by the wall clock and by the machine's monotonic clock, which all of its processes share. */
export type Moment = [wallMs: number, uptimeMs: number];

const uptimeMs = (): number => Math.floor(Number(process.hrtime.bigint()) / 1e6);

export const thisMoment = (): Moment => [Date.now(), uptimeMs()];

/** The wall clock decides, because it also counts sleep and reboots. If it has been set back, the other one does. */
export function msSince([wall, uptime]: Moment): number {
  const elapsed = Date.now() - wall;
  if (elapsed >= 0) return elapsed;
  const now = uptimeMs();
  // A smaller uptime means that the machine has restarted since.
  return now >= uptime ? now - uptime : now;
}

/** Clocks may differ by this much, between replicas or between two readings, without counting as set back. */
export const CLOCK_TOLERANCE_MS = 1000;

/** Calls `steppedBack` soon after the wall clock has been set back. Returns the function that stops watching. */
export function watchClock(steppedBack: () => void): () => void {
  const readOffset = () => Date.now() - uptimeMs();
  let offset = readOffset();
  const timer = setInterval(() => {
    const previous = offset;
    offset = readOffset();
    if (offset < previous - CLOCK_TOLERANCE_MS) steppedBack();
  }, CLOCK_TOLERANCE_MS / 2).unref();
  return () => clearInterval(timer);
}
