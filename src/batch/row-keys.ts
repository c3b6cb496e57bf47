// How the rows of a batch with an Idempotency-Key are known, so that none runs twice when the batch is sent again.
//
// A row with an id is known by it and by how many rows before it have the same one, so such rows may be added, removed
// or reordered. A row with no id is known by its index, and is refused if it was first sent at another.
import type { Caller } from '../auth/caller.js';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import type { Call } from '../call/call.js';
import { firstIndexOfRow, hasFormatOneRecord } from '../call/idempotency.js';
import { canonicalText, exactValue } from '../json/exact.js';
import type { Json } from '../json/json.js';
import type { Records } from '../store/store.js';

export interface RowKey {
  idempotencyKey: string;
  /** It rejects if the row must not run. */
  check?(call: Call): Promise<void>;
}

export class RowKeys {
  /** How many rows have had each id, or each content if they have no id, by its digest. */
  #occurrences = new Map<string, number>();

  constructor(
    private readonly batchKey: string,
    private readonly records: Records,
  ) {}

  /** Call this for each row in the order of the batch. `largeArguments` are those that were taken out of `row`. */
  async keyOf(caller: Caller, index: number, row: Json, largeArguments?: Buffer): Promise<RowKey> {
    const byIndex = `${this.batchKey}\n${index}`;
    const id = row.member('id');
    if (id === undefined) {
      const name = this.#name(`${canonicalText(exactValue(row))}\n${largeArguments ? digest(largeArguments) : ''}`);
      return { idempotencyKey: byIndex, check: (call) => this.#requireSameIndex(call, name, index) };
    }
    const byId = this.#name(canonicalText(exactValue(id)));
    // In format 1 every row was known by its index.
    const wasByIndex = await hasFormatOneRecord({ caller, idempotencyKey: byIndex }, this.records);
    return { idempotencyKey: wasByIndex ? byIndex : byId };
  }

  #name(text: string): string {
    const hash = digest(text);
    const occurrence = this.#occurrences.get(hash) ?? 0;
    this.#occurrences.set(hash, occurrence + 1);
    return `${this.batchKey}\n${hash}\n${occurrence}`;
  }

  async #requireSameIndex(call: Call, name: string, index: number): Promise<void> {
    const first = await firstIndexOfRow(call, name, index, this.records);
    if (first === index) return;
    const detail = `This row was first sent at index ${first} under this Idempotency-Key, and may have run. Send the rows in their first order, or give each an id from the start.`;
    throw new GatewayError('idempotency-conflict', detail, { outcome: 'unknown' });
  }
}
