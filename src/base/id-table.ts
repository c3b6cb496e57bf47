/**
 * Holds items that come and go with each call, by number. A Map is slower here: when V8 rehashes one it keeps the old
 * tables linked, and those keep every finished call alive until a full garbage collection.
 */
export class IdTable<Item> {
  size = 0;
  #items: Record<number, Item> = Object.create(null);

  get(id: number): Item | undefined {
    return this.#items[id];
  }

  /** `id` must be new. */
  add(id: number, item: Item): void {
    this.#items[id] = item;
    this.size++;
  }

  delete(id: number): void {
    if (this.#items[id] === undefined) return;
    delete this.#items[id];
    this.size--;
  }

  values(): Item[] {
    return Object.values(this.#items);
  }
}
