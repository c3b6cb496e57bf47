import type { Events } from '../base/events.js';
import type { Config } from '../config/config.js';
import { watchClock } from './clock.js';
import { diskStore } from './disk.js';
import { memoryStore } from './memory.js';
import type { Store } from './store.js';

async function storeOf({ redis, store, stateDir, limits }: Config, events: Events): Promise<Store> {
  if (redis) return (await import('./redis.js')).redisStore(redis, limits, events);
  return store === 'memory' ? memoryStore(limits) : diskStore(stateDir, limits, events);
}

/** Opens the store that the config names, and loads only that store's library. */
export async function openStore(config: Config, events: Events): Promise<Store> {
  const store = await storeOf(config, events);
  // Every entry now looks younger than it is, and would be served past its TTL.
  const stopWatching = watchClock(() => store.cache.drop());
  const { close } = store;
  store.close = () => {
    stopWatching();
    return close();
  };
  return store;
}
