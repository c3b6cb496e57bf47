import type { Database, RootDatabase } from 'lmdb';

/**
 * Named sums that nearly every write changes. Many writes share a transaction, so the sums are kept in memory while it
 * runs, and saved once at its end. A sum of zero has no row.
 */
export class Totals {
  #saved: Database<number, string>;
  #changed = new Map<string, number>();

  constructor(root: RootDatabase, name: string) {
    this.#saved = root.openDB(name, { encoding: 'ordered-binary' });
  }

  /** How many sums are not zero, as of the last `save`. */
  get size(): number {
    return (this.#saved.getStats() as { entryCount: number }).entryCount;
  }

  get(name: string): number {
    return this.#changed.get(name) ?? this.#saved.get(name) ?? 0;
  }

  /** Only in a write. Returns the new sum. */
  add(name: string, amount: number): number {
    const sum = this.get(name) + amount;
    this.#changed.set(name, sum);
    return sum;
  }

  save(): void {
    const changed = [...this.#changed];
    this.#changed.clear();
    for (const [name, sum] of changed) {
      if (sum > 0) this.#saved.putSync(name, sum);
      else this.#saved.removeSync(name);
    }
  }
}
