import { randomUUID } from 'node:crypto';
import { GatewayError } from '../../base/errors.js';
import type { CallResult } from '../../results/result.js';
import { mayBeLeased, pollDelayMs, tryLease } from '../../store/lease.js';
import { persist } from '../../store/persist.js';
import type { Records } from '../../store/store.js';
import { readVersioned } from '../../store/versioned.js';
import type { Call, CallRequest, Layer } from '../call.js';
import { idempotencyName, requestFingerprint } from '../keys.js';
import { abandonedByItsProcess, replay, type StoredOutcome, toStoredOutcome } from '../stored-outcome.js';

export const IDEMPOTENCY_MS = 86_400_000;

/** A stored format. It is written before the tool runs, and has no `ending` until it has. */
interface IdempotencyRecord {
  version: 1;
  fingerprint: string;
  /** Names the lease that shows the run to be alive. */
  run: string;
  ending?: StoredOutcome;
}

const recordKey = (request: CallRequest) => `idempotency:${idempotencyName(request)}`;

/** A repeat that is turned away before its record is read must not say `not-run` of a call that may have run. */
export async function mindingFirstCall(
  error: GatewayError,
  request: CallRequest,
  records: Records,
): Promise<GatewayError> {
  const turnedAway = error.outcome === 'not-run' && (error.status === 429 || error.status >= 500);
  const known = turnedAway && (await records.get(recordKey(request)).catch(() => undefined));
  return known ? error.with({ outcome: 'unknown' }) : error;
}

export function keyConflict(): GatewayError {
  const detail =
    'This Idempotency-Key was used with another tool, other arguments or another credential. Use a new key.';
  return new GatewayError('idempotency-conflict', detail);
}

const leaseOf = ({ run }: IdempotencyRecord) => `run:${run}`;

function repeat(ending: StoredOutcome): CallResult {
  try {
    return { ...replay(ending), replayed: true };
  } catch (caught) {
    const error = GatewayError.from(caught);
    throw error.with({ headers: { ...error.facts.headers, 'idempotency-replayed': 'true' } });
  }
}

export const idempotency: Layer = (next, { store: { records } }) => {
  /** Resolves to nothing if another request has taken the key first. */
  async function runOnce(call: Call, key: string, fingerprint: string): Promise<CallResult | undefined> {
    records.assertRoom();
    const record: IdempotencyRecord = { version: 1, fingerprint, run: randomUUID() };
    const running = JSON.stringify(record);
    const lease = await tryLease(records, leaseOf(record));
    let outcome: CallResult | GatewayError | undefined;
    try {
      if (await records.swap(key, undefined, running, IDEMPOTENCY_MS)) outcome = await next(call);
    } catch (error) {
      outcome = GatewayError.from(error);
    }
    const ran = outcome instanceof GatewayError && outcome.outcome === 'not-run' ? undefined : outcome;
    const ended = ran && JSON.stringify({ ...record, ending: toStoredOutcome(ran) });
    const replace = (expected?: string) => records.swap(key, expected, ended, IDEMPOTENCY_MS);
    // The second swap is for a Redis that has restarted empty during the call.
    await persist(async () => (await replace(running)) || (ended && replace()), lease?.release);
    if (outcome instanceof GatewayError) throw outcome;
    return outcome;
  }

  async function answerRepeat(call: Call, key: string, text: string, fingerprint: string) {
    const record = readVersioned<IdempotencyRecord>(text, 1, 'idempotency record');
    if (record.fingerprint !== fingerprint) throw keyConflict();
    if (record.ending) return repeat(record.ending);
    try {
      for (let looks = 0; await mayBeLeased(records, leaseOf(record)); looks++) {
        await call.cancellation.sleep(pollDelayMs(looks));
        if ((await records.get(key)) !== text) return undefined;
      }
      // A run gives up its lease only after its last write.
      if ((await records.get(key)) !== text) return undefined;
    } catch (error) {
      throw GatewayError.from(error).with({ outcome: 'unknown' });
    }
    throw abandonedByItsProcess('the first call with this Idempotency-Key');
  }

  async function withKey(call: Call): Promise<CallResult> {
    const key = recordKey(call.request);
    const fingerprint = requestFingerprint(call);
    for (;;) {
      const text = await records.get(key);
      const answer = await (text ? answerRepeat(call, key, text, fingerprint) : runOnce(call, key, fingerprint));
      if (answer) return answer;
    }
  }

  return (call) => (call.request.idempotencyKey === undefined ? next(call) : withKey(call));
};
