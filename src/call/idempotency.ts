import { randomUUID } from 'node:crypto';
import { GatewayError } from '../base/errors.js';
import { type Lease, pollDelayMs, tryLease } from '../store/lease.js';
import { persist } from '../store/persist.js';
import { readVersioned } from '../store/versioned.js';
import type { Answer, Call, Layer } from './call.js';
import { abandonedByItsProcess, type Ending, endingOf, replay } from './ending.js';
import { idempotencyName, requestFingerprint } from './keys.js';

export const IDEMPOTENCY_MS = 86_400_000;

/** A stored format. It is written before the tool runs, and has no `ending` until it has. */
interface IdempotencyRecord {
  version: 1;
  fingerprint: string;
  /** Tells one run's record from the next one's. */
  run: string;
  ending?: Ending;
}

export function keyConflict(): GatewayError {
  const detail =
    'This Idempotency-Key was used with another tool, other arguments or another credential. Use a new key.';
  return new GatewayError('idempotency-conflict', detail);
}

export const idempotency: Layer = (next, { store: { records } }) => {
  async function runOnce(call: Call, key: string, fingerprint: string, lease: Lease): Promise<Answer> {
    const record: IdempotencyRecord = { version: 1, fingerprint, run: randomUUID() };
    const running = JSON.stringify(record);
    let outcome: Answer | GatewayError;
    try {
      records.assertRoom();
      if (!(await records.swap(key, undefined, running, IDEMPOTENCY_MS))) throw abandonedByItsProcess('the first call');
      outcome = await next(call);
    } catch (error) {
      outcome = GatewayError.from(error);
    }
    const freed = outcome instanceof GatewayError && outcome.outcome === 'not-run';
    const ended = freed ? undefined : JSON.stringify({ ...record, ending: endingOf(outcome) });
    await persist(() => records.swap(key, running, ended, IDEMPOTENCY_MS), lease.release);
    if (outcome instanceof GatewayError) throw outcome;
    return outcome;
  }

  function repeat(ending: Ending): Answer {
    try {
      return { ...replay(ending), replayed: true };
    } catch (caught) {
      const error = GatewayError.from(caught);
      throw error.with({ headers: { ...error.facts.headers, 'idempotency-replayed': 'true' } });
    }
  }

  async function withKey(call: Call): Promise<Answer> {
    const key = `idempotency:${idempotencyName(call)}`;
    const fingerprint = requestFingerprint(call);
    for (let looks = 0; ; looks++) {
      // The lease comes first: a record with no ending that is read under it belongs to a process that has died.
      const lease = await tryLease(records, key);
      const text = await records.get(key).catch((error) => {
        lease?.release();
        throw error;
      });
      if (lease && text === undefined) return runOnce(call, key, fingerprint, lease);
      await lease?.release();
      const record = text === undefined ? undefined : readVersioned<IdempotencyRecord>(text, 1, 'idempotency record');
      if (record && record.fingerprint !== fingerprint) throw keyConflict();
      if (record?.ending) return repeat(record.ending);
      if (lease) throw abandonedByItsProcess('the first call with this Idempotency-Key');
      await call.cancellation.sleep(pollDelayMs(looks)).catch((reason: GatewayError) => {
        throw reason.with({ outcome: 'unknown' });
      });
    }
  }

  return (call) => (call.request.idempotencyKey === undefined ? next(call) : withKey(call));
};
