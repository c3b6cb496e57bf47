// Cache entries in this process's memory. The count of their bytes is true: an entry is copied as it goes in, so that it
// keeps nothing alive that is not counted, such as the whole message from which its text was sliced.
import { LRUCache } from 'lru-cache';
import { CLOCK_TOLERANCE_MS } from './clock.js';
import type { CacheEntry } from './store.js';

/** The bytes that V8 and lru-cache use for an entry, beyond its text. */
const ENTRY_OVERHEAD = 640;
/** A smaller Buffer would keep a whole slab of Node's shared pool alive, and Node sends a short string just as fast. */
export const OWN_BUFFER_BYTES = 8192;

/** V8 keeps ASCII in one byte a character, and may take two for each character of any other text. */
const sizeOf = (text: string | Buffer): number =>
  typeof text === 'string' && Buffer.byteLength(text) > text.length ? text.length * 2 : text.length;

const copyOf = (text: string): string => Buffer.from(text).toString();

/** Encodes a large body once, so that each hit does not have to, and so that it lies outside the heap. */
export function readyBody(body: string | Buffer): string | Buffer {
  if (typeof body === 'string') return body.length < OWN_BUFFER_BYTES ? copyOf(body) : Buffer.from(body);
  if (body.length < OWN_BUFFER_BYTES) return body.toString();
  return body.buffer.byteLength - body.length < ENTRY_OVERHEAD / 4 ? body : Buffer.from(body);
}

/** An entry from the future was stored before the clock was set back, and there is no telling how old it is. */
export function ageOf({ storedAt }: Pick<CacheEntry, 'storedAt'>): number {
  const age = Date.now() - storedAt;
  return age < -CLOCK_TOLERANCE_MS ? Number.POSITIVE_INFINITY : Math.max(0, age);
}

/** Whether the entry that is stored comes from a later call than the one that would replace it. */
export const isNewer = (existing: CacheEntry | undefined, entry: CacheEntry): boolean =>
  existing?.stamp === entry.stamp && existing.askedAt > entry.askedAt && Number.isFinite(ageOf(existing));

/** Readers judge an entry's age by `storedAt`, so nothing expires here. */
export class EntryCache<Entry extends CacheEntry = CacheEntry> {
  #entries: LRUCache<string, Entry>;

  constructor(maxBytes: number) {
    this.#entries = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: ({ body, result }, key) => ENTRY_OVERHEAD + sizeOf(key) + sizeOf(body) + sizeOf(result),
    });
  }

  get bytes(): number {
    return this.#entries.calculatedSize;
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  /** Says whether the entry fits. */
  set(key: string, entry: Entry): boolean {
    const copy = { ...entry, body: readyBody(entry.body), result: copyOf(entry.result) };
    const ownKey = copyOf(key);
    return this.#entries.set(ownKey, copy).has(ownKey);
  }

  delete(key: string): void {
    this.#entries.delete(key);
  }

  clear(): void {
    this.#entries.clear();
  }
}
