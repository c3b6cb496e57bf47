import { LRUCache } from 'lru-cache';
import type { CacheEntry } from './store.js';

/** The bytes that V8 and lru-cache use for an entry, beyond its text. */
const ENTRY_OVERHEAD = 512;

/** V8 keeps a string in two bytes a character unless all of it is Latin-1. */
const sizeOf = (text: string | Buffer): number =>
  typeof text === 'string' && /[\u0100-\uffff]/.test(text) ? text.length * 2 : text.length;

/** Entries in this process, bounded in bytes. Readers judge age by `storedAt`, so no clock is read here. */
export function entryCache(maxBytes: number): LRUCache<string, CacheEntry> {
  return new LRUCache({
    maxSize: maxBytes,
    sizeCalculation: ({ body, result }, key) => ENTRY_OVERHEAD + sizeOf(key) + sizeOf(body) + sizeOf(result),
  });
}

/** A smaller Buffer would keep a whole slab of Node's shared pool alive, and Node sends a short string just as fast. */
const OWN_BUFFER_BYTES = 8192;

/** Encodes a large body once, so that each hit does not have to. */
export function readyBody(body: string | Buffer): string | Buffer {
  return typeof body === 'string' && body.length >= OWN_BUFFER_BYTES ? Buffer.from(body) : body;
}
