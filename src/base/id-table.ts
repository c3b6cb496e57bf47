/**
 * Things that come and go with each call, by number. A Map would do, but one that V8 rehashes this often keeps its
 * former tables linked, and with them every finished call, until a full collection: a fifth of a call's whole cost.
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
