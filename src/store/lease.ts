// A lease is a lock that ends with its holder's process: a short-lived record that the holder keeps renewing. Other
// processes use it both to take turns and to tell whether the process that began some work is still alive.
import { randomUUID } from 'node:crypto';
import { ignore } from '../async/promises.js';
import type { Records } from './store.js';

/** How long a dead process keeps others waiting. A live one renews several times within it. */
export const LEASE_MS = 5000;

export interface Lease {
  release(): Promise<void>;
}

/** Returns `undefined` if another holder has the lease. */
export async function tryLease(records: Records, name: string): Promise<Lease | undefined> {
  const key = `lease:${name}`;
  const token = randomUUID();
  const remove = () => records.swap(key, token, undefined, 0).then(ignore, ignore);
  if (!(await records.swap(key, undefined, token, LEASE_MS))) return undefined;
  let held = true;
  const renew = async () => {
    // If the lease expired while the store was unreachable, its holder takes it again.
    if (!(await records.swap(key, token, token, LEASE_MS)) && held) await records.swap(key, undefined, token, LEASE_MS);
  };
  const timer = setInterval(() => renew().catch(ignore), LEASE_MS / 5).unref();
  return {
    release() {
      held = false;
      clearInterval(timer);
      return remove();
    },
  };
}

/**
 * One lease for all of a process's work of one kind, which spares each piece of work two writes to the store. It is kept
 * while any of that work holds it, and for a moment longer.
 */
export class SharedLease {
  #current: { id: string; taken: Promise<Lease | undefined>; holders: number; idle?: NodeJS.Timeout } | undefined;

  constructor(
    private readonly records: Records,
    private readonly kind: string,
  ) {}

  /** The lease's name is `<kind>:<id>`. */
  async retain(): Promise<Lease & { id: string }> {
    const current = this.#current ?? this.#take();
    current.holders++;
    clearTimeout(current.idle);
    const lease = await current.taken.catch((error) => {
      if (this.#current === current) this.#current = undefined;
      throw error;
    });
    const end = () => {
      this.#current = undefined;
      lease?.release();
    };
    return {
      id: current.id,
      async release() {
        if (--current.holders === 0) current.idle = setTimeout(end, LEASE_MS).unref();
      },
    };
  }

  #take() {
    const id = randomUUID();
    this.#current = { id, taken: tryLease(this.records, `${this.kind}:${id}`), holders: 0 };
    return this.#current;
  }
}

/** False only if the holder has released the lease or died. Just after an outage, a live holder's lease may have expired. */
export async function mayBeLeased(records: Records, name: string): Promise<boolean> {
  return (await records.get(`lease:${name}`)) !== undefined || records.justRecovered;
}

/** The wait before the next poll of another process's work. It is short at first, and then grows. */
export const pollDelayMs = (polls: number): number => Math.min(200, 5 * 2 ** polls);
