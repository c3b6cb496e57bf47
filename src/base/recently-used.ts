import { LRUCache } from 'lru-cache';

/** A map that keeps the entries which were used last. It counts them by size, because `max` allocates every slot at once. */
export const recentlyUsed = <Value extends {}>(most: number): LRUCache<string, Value> =>
  new LRUCache({ maxSize: most, sizeCalculation: () => 1 });
