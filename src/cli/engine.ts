import { setFlagsFromString } from 'node:v8';

/** Two of V8's guesses about memory are wrong for a gateway, whose objects live no longer than a call. */
export function tuneEngine(): void {
  // Having seen calls outlive a collection during start-up, V8 would put all later ones straight into the old space.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // By default the old space grows to four times what is alive before it is collected.
  setFlagsFromString('--heap-growing-percent=50');
}
