import { randomUUID } from 'node:crypto';
import { ignore } from '../async/promises.js';
import type { Records } from './store.js';

/** How long a dead process keeps others waiting. A live one renews several times within it. */
export const LEASE_MS = 5000;

export interface Lease {
  release(): Promise<void>;
}

/** A lock that ends with its holder's process. Returns `undefined` if another holds it. */
export async function tryLease(records: Records, name: string): Promise<Lease | undefined> {
  const key = `lease:${name}`;
  const token = randomUUID();
  const remove = () => records.swap(key, token, undefined, 0).then(ignore, ignore);
  if (!(await records.swap(key, undefined, token, LEASE_MS))) return undefined;
  let held = true;
  const renew = async () => {
    // A lease that ran out while the store was away is taken up again.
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

/** False only once the holder has let go or died: an outage of the store also lets a lease run out. */
export async function mayBeLeased(records: Records, name: string): Promise<boolean> {
  return (await records.get(`lease:${name}`)) !== undefined || records.settling;
}

/** How long to wait before looking again at what another process is doing: briefly at first, then less often. */
export const pollDelayMs = (looks: number): number => Math.min(200, 5 * 2 ** looks);
