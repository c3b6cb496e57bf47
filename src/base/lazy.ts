import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

export function lazy<Value>(make: () => Value): () => Value {
  let made: { value: Value } | undefined;
  return () => {
    made ??= { value: make() };
    return made.value;
  };
}

/** Loads a library on first use, so that a gateway pays start-up time and memory only for what it needs. */
export function lazyRequire<Module>(name: string): () => Module {
  return lazy(() => require(name));
}

/** Computes a value once for each key, and keeps it for as long as the key lives. The key must never change. */
export function memoised<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => known.get(key) ?? (known.set(key, compute(key)).get(key) as Value);
}
