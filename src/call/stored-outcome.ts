// How a call ended, as it is kept in idempotency and job records. This is part of both stored formats.
import { type ErrorCode, type ErrorFacts, GatewayError } from '../base/errors.js';
import { type CallResult, resultToStore, storedResult } from '../results/result.js';
import { writeWithRetries } from '../store/retry.js';
import type { Records } from '../store/store.js';
import type { Services } from './call.js';

/** A longer body is a record of its own, as bytes, so that it is never decoded, escaped or parsed. */
const INLINE_BODY_BYTES = 65_536;
/** While a body is being stored, it is held by its result, by the store's library and by the transaction. */
const COPIES_WHILE_STORED = 3;

export type StoredOutcome =
  | { answer: { body: string | { key: string; bytes: number }; result: string; omitted?: string | undefined } }
  | {
      error: {
        code: ErrorCode;
        detail: string;
        facts: Pick<ErrorFacts, 'status' | 'outcome' | 'headers' | 'members' | 'retryAfterMs'>;
      };
    };

export interface OutcomeDestination {
  /** The key of the record for a long body. */
  bodyKey: string;
  ttlMs: number;
  account: string;
  /** Writes the record that holds the outcome. It may be called more than once. */
  write(ending: StoredOutcome): Promise<unknown>;
  afterwards: (() => Promise<void>) | undefined;
}

function storedError(error: GatewayError): StoredOutcome {
  const { status, headers, members, retryAfterMs } = error.facts;
  // The status of a hang-up (499) would make no sense to the caller of a later request.
  const code = error.code === 'cancelled' ? 'upstream-error' : error.code;
  return {
    error: { code, detail: error.message, facts: { status, outcome: error.outcome, headers, members, retryAfterMs } },
  };
}

/** Stores an outcome, outlasting an outage of the store. Until then, a long body counts against the memory budget. */
export function storeOutcome(
  outcome: CallResult | GatewayError,
  { bodyKey, ttlMs, account, write, afterwards }: OutcomeDestination,
  { store, memory }: Services,
): Promise<void> {
  if (outcome instanceof GatewayError) return writeWithRetries(() => write(storedError(outcome)), afterwards);
  const { body, result, omitted } = resultToStore(outcome);
  if (body.length <= INLINE_BODY_BYTES) {
    return writeWithRetries(() => write({ answer: { body: body.toString(), result, omitted } }), afterwards);
  }
  const held = COPIES_WHILE_STORED * (body.length + result.length);
  memory.countBuffered(held);
  return writeWithRetries(
    async () => {
      await store.records.set(bodyKey, body, ttlMs, account);
      await write({ answer: { body: { key: bodyKey, bytes: body.length }, result, omitted } });
    },
    async () => {
      memory.countBuffered(-held);
      await afterwards?.();
    },
  );
}

/** Resolves to the result, or rejects with the error. */
export async function replay(ending: StoredOutcome, records: Records): Promise<CallResult> {
  if ('error' in ending) throw new GatewayError(ending.error.code, ending.error.detail, ending.error.facts);
  const { body: stored, result, omitted } = ending.answer;
  if (typeof stored === 'string') return storedResult({ body: stored, result, omitted });
  const body = await records.getBytes(stored.key, stored.bytes).catch((error) => {
    throw GatewayError.from(error).with({ outcome: 'ran' });
  });
  if (!body) throw new GatewayError('not-found', 'The tool ran, and its result is no longer kept.', { outcome: 'ran' });
  return storedResult({ body, result, omitted });
}

export function abandonedByItsProcess(what: string): GatewayError {
  const detail = `The gateway process that ran ${what} stopped before it ended. It is not run again; check with the upstream whether it took effect.`;
  return new GatewayError('upstream-error', detail, { outcome: 'unknown' });
}
