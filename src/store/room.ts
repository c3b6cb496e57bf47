import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';

/** The bytes of all records, those of one account, and how many accounts hold any. */
export interface RoomUsed {
  total: number;
  own: number;
  accounts: number;
}

/**
 * Records are never evicted, so a full store must refuse new work. It refuses only the accounts that hold an equal share
 * or more, counting one account that is yet to come. So no caller can fill the store for the others.
 */
export function assertWithinShare({ total, own, accounts }: RoomUsed, limit: number): void {
  if (total < limit || own < limit / (accounts + 1)) return;
  const detail = `Job and idempotency records fill ${formatSize(limit)}, and yours are more than an equal share. Delete finished jobs, wait for records to expire, or raise limits.recordsSize.`;
  throw new GatewayError('overloaded', detail, { retryAfterMs: 10_000 });
}
