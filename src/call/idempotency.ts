// All that an Idempotency-Key does is here. A record is written before the tool runs, and is removed only where the tool
// provably did not run. So the tool runs at most once, and every repeat learns how that run ended or that nobody knows.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { canonicalText, exactValue } from '../json/exact.js';
import type { CallResult } from '../results/result.js';
import { mayBeLeased, pollDelayMs, tryLease } from '../store/lease.js';
import { persist } from '../store/persist.js';
import type { Records } from '../store/store.js';
import { readVersioned } from '../store/versioned.js';
import type { Call, CallRequest, Layer } from './call.js';
import { abandonedByItsProcess, replay, type StoredOutcome, toStoredOutcome } from './stored-outcome.js';

const IDEMPOTENCY_MS = 86_400_000;

/** A stored format. It is written before the tool runs, and has no `ending` until it has. */
interface IdempotencyRecord {
  version: 1;
  fingerprint: string;
  /** Names the lease that shows the run to be alive. */
  run: string;
  ending?: StoredOutcome;
}

/** A stored format. It says which job a key started. */
interface JobKeyRecord {
  version: 1;
  fingerprint: string;
  id: string;
}

const keyDigest = ({ caller, idempotencyKey }: CallRequest) =>
  digest(JSON.stringify([caller.id ?? null, idempotencyKey]));
const recordKey = (request: CallRequest) => `idempotency:${keyDigest(request)}`;

/** What a repeat must match. It leaves out the config, so that a retry across a reload is still a repeat. */
function requestFingerprint({ operation, credential, args }: Call): string {
  return digest(canonicalText([operation.server, operation.name, credential?.id ?? '', exactValue(args)]));
}

/** A repeat that is refused before its record is read must not say `not-run`, because the first call may have run. */
export async function withRecordedOutcome(
  caught: unknown,
  request: CallRequest,
  records: Records,
): Promise<GatewayError> {
  const error = GatewayError.from(caught);
  const invitesRetry = error.outcome === 'not-run' && (error.status === 429 || error.status >= 500);
  if (request.idempotencyKey === undefined || !invitesRetry) return error;
  return (await records.get(recordKey(request)).catch(() => undefined)) ? error.with({ outcome: 'unknown' }) : error;
}

function keyConflict(): GatewayError {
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

  async function serveRepeat(call: Call, key: string, text: string, fingerprint: string) {
    const record = readVersioned<IdempotencyRecord>(text, 1, 'idempotency record');
    if (record.fingerprint !== fingerprint) throw keyConflict();
    if (record.ending) return repeat(record.ending);
    try {
      for (let polls = 0; await mayBeLeased(records, leaseOf(record)); polls++) {
        await call.cancellation.sleep(pollDelayMs(polls));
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
      const result = await (text ? serveRepeat(call, key, text, fingerprint) : runOnce(call, key, fingerprint));
      if (result) return result;
    }
  }

  return (call) => (call.request.idempotencyKey === undefined ? next(call) : withKey(call));
};

/**
 * Gives the call's key to the job `id`, or resolves to the job that has it already. This only spares a repeat a second
 * job. The tool runs once because every job's call passes through the layer above.
 */
export async function claimKeyForJob<Job extends { error?: { outcome: string } }>(
  call: Call,
  id: string,
  records: Records,
  readJob: (id: string) => Promise<Job | undefined>,
): Promise<Job | undefined> {
  if (call.request.idempotencyKey === undefined) return undefined;
  const key = `job-key:${keyDigest(call.request)}`;
  const mine: JobKeyRecord = { version: 1, fingerprint: requestFingerprint(call), id };
  for (let polls = 0; ; polls++) {
    const text = await records.get(key);
    const claim = text === undefined ? undefined : readVersioned<JobKeyRecord>(text, 1, 'job key');
    const first = claim && (await readJob(claim.id));
    if (first && first.error?.outcome !== 'not-run') {
      if (claim.fingerprint !== mine.fingerprint) throw keyConflict();
      return first;
    }
    // A claim whose job is not on record yet may be only a moment old.
    if (claim && !first && polls < 5) await sleep(pollDelayMs(polls));
    else if (await records.swap(key, text, JSON.stringify(mine), IDEMPOTENCY_MS)) return undefined;
  }
}
