import { recentlyUsed } from '../base/recently-used.js';
import { type Moment, msSince, thisMoment } from '../store/clock.js';

const MAX_PAUSES = 10_000;

/** The credentials with which a vendor has asked, by `Retry-After`, that no call be made. A pause holds in every session. */
export class Pauses {
  #pauses = recentlyUsed<{ since: Moment; ms: number }>(MAX_PAUSES);

  begin(identity: string, ms: number): void {
    if (ms > this.msLeft(identity)) this.#pauses.set(identity, { since: thisMoment(), ms });
  }

  msLeft(identity: string): number {
    const pause = this.#pauses.size > 0 ? this.#pauses.get(identity) : undefined;
    const left = pause ? pause.ms - msSince(pause.since) : 0;
    if (pause && left <= 0) this.#pauses.delete(identity);
    return Math.max(0, left);
  }
}
