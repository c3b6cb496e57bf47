import type { Events } from '../base/events.js';
import type { Config } from '../config/config.js';
import { memoryStore } from './memory.js';
import type { Store } from './store.js';

/** Opens the store that the config names, and loads only that store's library. */
export async function openStore({ redis, limits }: Config, events: Events): Promise<Store> {
  return redis ? (await import('./redis.js')).redisStore(redis, limits, events) : memoryStore(limits);
}
