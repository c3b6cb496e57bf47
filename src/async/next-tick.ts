// Works round a fault in V8 that makes process.nextTick three times slower for good, and Node calls that several times
// for each request. It happens when a full garbage collection finds no tick waiting, as it may during a start with much
// to load: V8 forgets the shape of a tick's object, and gives up optimising the code that makes one.
import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/** Keeps one tick's object alive, and so its shape. It affects the whole process, so a library must not call it. */
export function keepNextTickFast(): void {
  process.nextTick(() => kept.push(executionAsyncResource()));
}
