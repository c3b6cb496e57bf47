import { setFlagsFromString } from 'node:v8';

/**
 * Having seen a few calls outlive a collection during start-up, V8 would allocate all later ones in the old space.
 * That doubles the time spent collecting and adds half to the memory. Call this after start-up: once a flag has
 * changed, Node compiles its own modules without their code cache.
 */
export function tuneEngine(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}
