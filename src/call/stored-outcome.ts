// How a call ended, as it is kept in idempotency and job records. This is part of both stored formats.
import { type ErrorCode, type ErrorFacts, GatewayError } from '../base/errors.js';
import { type CallResult, resultToStore, storedResult } from '../results/result.js';

export type StoredOutcome =
  | { answer: { body: string; result: string; omitted?: string } }
  | {
      error: {
        code: ErrorCode;
        detail: string;
        facts: Pick<ErrorFacts, 'status' | 'outcome' | 'headers' | 'members' | 'retryAfterMs'>;
      };
    };

export function toStoredOutcome(outcome: CallResult | GatewayError): StoredOutcome {
  if (!(outcome instanceof GatewayError)) {
    const stored = resultToStore(outcome);
    return { answer: { ...stored, body: stored.body.toString() } };
  }
  const { status, headers, members, retryAfterMs } = outcome.facts;
  // The status of a hang-up (499) would make no sense to the caller of a later request.
  const code = outcome.code === 'cancelled' ? 'upstream-error' : outcome.code;
  return {
    error: {
      code,
      detail: outcome.message,
      facts: { status, outcome: outcome.outcome, headers, members, retryAfterMs },
    },
  };
}

/** Returns the result or throws the error. */
export function replay(ending: StoredOutcome): CallResult {
  if ('error' in ending) throw new GatewayError(ending.error.code, ending.error.detail, ending.error.facts);
  return storedResult(ending.answer);
}

export function abandonedByItsProcess(what: string): GatewayError {
  const detail = `The gateway process that ran ${what} stopped before it ended. It is not run again; check with the upstream whether it took effect.`;
  return new GatewayError('upstream-error', detail, { outcome: 'unknown' });
}
