// All that an Idempotency-Key does is here. A record is written before the tool runs, and is removed only where the tool
// provably did not run. So the tool runs at most once, and every repeat learns how that run ended or that nobody knows.
//
// A caller may take `not-run` as leave to try again under a new key. So a request with a key is told `not-run` only once
// its record has been read, and shows that this same request has not run before.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import type { ServerConfig } from '../config/config.js';
import type { CallResult } from '../results/result.js';
import { addressId, environmentId } from '../store/keys.js';
import { mayBeLeased, pollDelayMs, SharedLease } from '../store/lease.js';
import { writeWithRetries } from '../store/retry.js';
import type { Records } from '../store/store.js';
import { readVersioned } from '../store/versioned.js';
import { type Call, type CallRequest, type Layer, ownerOf } from './call.js';
import { canonicalArguments } from './large-arguments.js';
import { abandonedByItsProcess, replay, type StoredOutcome, storeOutcome } from './stored-outcome.js';

const IDEMPOTENCY_MS = 86_400_000;

/** What a repeat must match. Each part is a digest. */
type Fingerprint =
  { version: 1; fingerprint: string } | { version: 2; request: string; credential: string; environment: string };

/** A stored format. It is written before the tool runs, and has no `ending` until it has. */
type IdempotencyRecord = Fingerprint & {
  /** Names the lease that shows the process which runs the call to be alive. */
  run: string;
  /** Tells this record from another that the same process writes for the same key. */
  attempt?: string;
  ending?: StoredOutcome;
};

/** A stored format. It says which job a key started. */
type JobKeyRecord = Fingerprint & { id: string };

/** A stored format. It says at which index of its batch a row with no id was first sent. */
type RowIndexRecord = { version: 1; index: number };

type Kind = 'idempotency' | 'job-key' | 'row-index';
type Keyed = Pick<CallRequest, 'caller' | 'idempotencyKey'>;

/** A key belongs to its caller and to the server's address. In format 1 it belonged to the caller alone. */
function recordKey(kind: Kind, { caller, idempotencyKey }: Keyed, config?: ServerConfig): string {
  const owner = [caller.id ?? null, idempotencyKey];
  return `${kind}:${digest(JSON.stringify(config ? [...owner, addressId(config)] : owner))}`;
}

/** Only a store that release 0.1 could share may hold a record of format 1. */
async function readFormatOne(records: Records, kind: Kind, request: Keyed): Promise<string | undefined> {
  return records.reserveFormatOneKey && records.get(recordKey(kind, request));
}

/** Reads a key's record, in either format. If it cannot be read, nobody can say that the call has not run. */
async function readRecord<Stored extends Fingerprint>(
  records: Records,
  kind: Kind,
  request: CallRequest,
  config: ServerConfig | undefined,
): Promise<Stored | undefined> {
  try {
    const [text, formatOne] = await Promise.all([
      config && records.get(recordKey(kind, request, config)),
      readFormatOne(records, kind, request),
    ]);
    const found = text ?? formatOne;
    return found === undefined ? undefined : readVersioned<Stored>(found, 2, 'idempotency record');
  } catch (error) {
    throw GatewayError.from(error).with({ outcome: 'unknown' });
  }
}

/** The digest of a JSON array of the server, the operation, anything `more`, and the arguments in canonical form. */
function requestDigest({ operation, args }: Call, ...more: string[]): string {
  return digest(
    `${JSON.stringify([operation.server, operation.name, ...more]).slice(0, -1)},${canonicalArguments(args)}]`,
  );
}

/** It leaves out the rest of the config, so that a retry across a reload is still a repeat. */
function fingerprintOf(call: Call) {
  const [credential, environment] = [call.credential?.id ?? '', environmentId(call.upstream.config)];
  return { version: 2, request: requestDigest(call), credential, environment } as const;
}

const MAY_HAVE_RUN = 'That call may have run. Check with the upstream whether it took effect before you repeat it.';

/** Throws unless the call repeats the one that the record is of. */
function assertRepeat(call: Call, record: Fingerprint): void {
  const conflict = (what: string) =>
    new GatewayError('idempotency-conflict', `This Idempotency-Key was used ${what}. ${MAY_HAVE_RUN}`, {
      outcome: 'unknown',
    });
  if (record.version === 1) {
    if (record.fingerprint !== requestDigest(call, call.credential?.id ?? '')) {
      throw conflict('with another tool, other arguments or another credential');
    }
    return;
  }
  const { request, credential, environment } = fingerprintOf(call);
  if (record.request !== request) {
    const detail = 'This Idempotency-Key was used with another tool or other arguments. Use a new key.';
    throw new GatewayError('idempotency-conflict', detail);
  }
  // The result is not replayed, because the other credential may be another person's, and the other settings another tenant's.
  if (record.credential !== credential) throw conflict('for the same call with another upstream credential');
  if (record.environment !== environment) {
    throw conflict("for the same call while the server's env, folder, headers or query were different");
  }
}

/** For a request that is refused before its record is read. `config` is that of its server, if that was found. */
export async function withRecordedOutcome(
  caught: unknown,
  request: CallRequest,
  records: Records,
  config?: ServerConfig,
): Promise<GatewayError> {
  const error = GatewayError.from(caught);
  if (request.idempotencyKey === undefined || error.outcome !== 'not-run' || error.code === 'idempotency-conflict') {
    return error;
  }
  const mayHaveRun = await readRecord(records, 'idempotency', request, config).catch(() => true);
  return mayHaveRun ? error.with({ outcome: 'unknown' }) : error;
}

async function repeat(ending: StoredOutcome, records: Records): Promise<CallResult> {
  try {
    return { ...(await replay(ending, records)), replayed: true };
  } catch (caught) {
    const error = GatewayError.from(caught);
    throw error.with({ headers: { ...error.facts.headers, 'idempotency-replayed': 'true' } });
  }
}

const accountOf = (call: Call) => `keys:${digest(ownerOf(call) ?? '').slice(0, 16)}`;

export const idempotency: Layer = (next, services) => {
  const { records } = services.store;
  const liveness = new SharedLease(records, 'run');
  const read = ({ request, upstream }: Call) =>
    readRecord<IdempotencyRecord>(records, 'idempotency', request, upstream.config);

  /** Resolves to nothing if another request has taken the key first. */
  async function runOnce(call: Call): Promise<CallResult | undefined> {
    const [key, account] = [recordKey('idempotency', call.request, call.upstream.config), accountOf(call)];
    await records.assertRoom(account);
    const reserving = records.reserveFormatOneKey?.(recordKey('idempotency', call.request), IDEMPOTENCY_MS);
    if (reserving && !(await reserving)) return undefined;
    const lease = await liveness.retain();
    const record: IdempotencyRecord = { run: lease.id, attempt: randomUUID(), ...fingerprintOf(call) };
    const running = JSON.stringify(record);
    const swap = (expected?: string, text?: string) => records.swap(key, expected, text, IDEMPOTENCY_MS, account);
    let outcome: CallResult | GatewayError;
    try {
      if (!(await swap(undefined, running))) return void (await lease.release());
      outcome = await next(call);
    } catch (error) {
      // If it was the swap that failed, a slow store may still have made it, and the record is removed below.
      outcome = GatewayError.from(error);
    }
    if (outcome instanceof GatewayError && outcome.outcome === 'not-run') {
      await writeWithRetries(() => swap(running, undefined), lease.release);
      throw outcome;
    }
    const write = async (ending: StoredOutcome) => {
      // This adds `ending` to the record's text, which spares copying and serialising the record again.
      const ended = `{"ending":${JSON.stringify(ending)},${running.slice(1)}`;
      // The second swap is for a Redis that has restarted empty during the call.
      return (await swap(running, ended)) || swap(undefined, ended);
    };
    const bodyKey = `${key}:${record.attempt}`;
    await storeOutcome(
      outcome,
      { bodyKey, ttlMs: IDEMPOTENCY_MS, account, write, afterwards: lease.release },
      services,
    );
    if (outcome instanceof GatewayError) throw outcome;
    return outcome;
  }

  /** Waits a moment for the first call, or throws if its process has died. */
  async function awaitFirstCall(call: Call, record: IdempotencyRecord, polls: number): Promise<void> {
    try {
      if (await mayBeLeased(records, `run:${record.run}`)) return await call.cancellation.sleep(pollDelayMs(polls));
    } catch (error) {
      throw GatewayError.from(error).with({ outcome: 'unknown' });
    }
    // A process keeps its lease until its last write, so the record may have ended since it was read.
    const latest = await read(call);
    if (latest?.run === record.run && !latest.ending) {
      throw abandonedByItsProcess('the first call with this Idempotency-Key');
    }
  }

  async function withKey(call: Call): Promise<CallResult> {
    for (let polls = 0; ; polls++) {
      const record = await read(call);
      if (record) {
        assertRepeat(call, record);
        if (record.ending) return repeat(record.ending, records);
        await awaitFirstCall(call, record, polls);
      } else {
        const result = await runOnce(call);
        if (result) return result;
      }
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
  const { request, upstream } = call;
  if (request.idempotencyKey === undefined) return undefined;
  const [key, account] = [recordKey('job-key', request, upstream.config), accountOf(call)];
  const mine = JSON.stringify({ ...fingerprintOf(call), id } satisfies JobKeyRecord);
  for (let polls = 0; ; polls++) {
    const claim = await readRecord<JobKeyRecord>(records, 'job-key', request, upstream.config);
    const first = claim && (await readJob(claim.id));
    if (first && first.error?.outcome !== 'not-run') {
      assertRepeat(call, claim);
      return first;
    }
    // A claim whose job is not on record yet may be only a moment old.
    if (claim && !first && polls < 5) await sleep(pollDelayMs(polls));
    else {
      await records.assertRoom(account);
      const replaced = claim?.version === 2 ? JSON.stringify(claim) : undefined;
      if (await records.swap(key, replaced, mine, IDEMPOTENCY_MS, account)) return undefined;
    }
  }
}

function outcomeUnknown(error: unknown): never {
  throw GatewayError.from(error).with({ outcome: 'unknown' });
}

export async function hasFormatOneRecord(request: Keyed, records: Records): Promise<boolean> {
  return (await readFormatOne(records, 'idempotency', request).catch(outcomeUnknown)) !== undefined;
}

/** The index at which the row called `name` was first sent. If it is new, `index` is recorded as that. */
export async function firstIndexOfRow(call: Call, name: string, index: number, records: Records): Promise<number> {
  const key = recordKey('row-index', { caller: call.request.caller, idempotencyKey: name }, call.upstream.config);
  const mine = JSON.stringify({ version: 1, index } satisfies RowIndexRecord);
  try {
    for (;;) {
      const found = await records.get(key);
      if (found !== undefined) return readVersioned<RowIndexRecord>(found, 1, 'record of a row').index;
      await records.assertRoom(accountOf(call));
      if (await records.swap(key, undefined, mine, IDEMPOTENCY_MS, accountOf(call))) return index;
    }
  } catch (error) {
    return outcomeUnknown(error);
  }
}
