export type Awaitable<Value> = Value | Promise<Value>;

export const ignore = (): void => {};

export interface Deferred<Value> {
  promise: Promise<Value>;
  resolve(value: Value): void;
  reject(error: unknown): void;
}

export function deferred<Value = void>(): Deferred<Value> {
  let resolve: Deferred<Value>['resolve'] = ignore;
  let reject: Deferred<Value>['reject'] = ignore;
  const promise = new Promise<Value>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  return { promise, resolve, reject };
}

/** Waits for `work` to end either way, for `ms` at most, and says whether it did. */
export function settlesWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.max(0, ms), false);
    work.catch(ignore).then(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}

/** Callers that arrive while `work` is running share that run. */
export function singleFlight<Value>(work: () => Promise<Value>): () => Promise<Value> {
  let running: Promise<Value> | undefined;
  return () => {
    running ??= work().finally(() => {
      running = undefined;
    });
    return running;
  };
}

/** Doubles from `firstMs` up to `capMs`, less up to half at random so that replicas do not retry in step. */
export function backoffMs(failures: number, firstMs: number, capMs: number): number {
  return Math.min(capMs, firstMs * 2 ** failures) * (1 - Math.random() / 2);
}
