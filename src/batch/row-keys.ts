// How the rows of a batch with an Idempotency-Key are known, so that none runs twice when the batch is sent again.
//
// A row with an id is known by it and by how many rows before it have the same one, so such rows may be added, removed
// or reordered. A row with no id is known only by its index. If rows have shifted, each of them meets another's record,
// but the last has a new index and would run again. So a row that follows such a conflict may be replayed but not run.
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { canonicalText, exactValue } from '../json/exact.js';
import type { Json } from '../json/json.js';

export class RowKeys {
  /** How many rows have had each id, by its digest. */
  #occurrences = new Map<string, number>();
  /** What the latest row with no id met. */
  #latest: 'nothing yet' | 'its record' | 'a conflict' | 'no record' = 'nothing yet';

  constructor(private readonly batchKey: string) {}

  /** While the batch may be a repeat, each row with no id must learn what the one before it met. */
  get mustRunInTurn(): boolean {
    return this.#latest !== 'no record';
  }

  keyOf(index: number, id: Json | undefined): string {
    if (id === undefined) return `${this.batchKey}\n${index}`;
    if (this.#latest === 'nothing yet') this.#latest = 'no record';
    const name = digest(canonicalText(exactValue(id)));
    const occurrence = this.#occurrences.get(name) ?? 0;
    this.#occurrences.set(name, occurrence + 1);
    return `${this.batchKey}\n${name}\n${occurrence}`;
  }

  mayRun(id: Json | undefined): boolean {
    return id !== undefined || this.#latest !== 'a conflict';
  }

  /** Notes how a row with no id ended. */
  note(wasReplayed: boolean, error?: GatewayError): void {
    if (error?.code === 'idempotency-conflict') this.#latest = 'a conflict';
    else if (wasReplayed || error?.facts.headers?.['idempotency-replayed']) this.#latest = 'its record';
    // A row that was refused never looked for its record.
    else if (error?.outcome !== 'not-run' && this.#latest !== 'a conflict') this.#latest = 'no record';
  }
}

export function mayHaveShifted(): GatewayError {
  const detail =
    'The row before this one differs from the one that was first sent under this Idempotency-Key, so this row may have run at another index. Give each row an id.';
  return new GatewayError('idempotency-conflict', detail, { outcome: 'unknown' });
}
