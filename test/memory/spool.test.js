import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deferred } from '../../dist/async/promises.js';
import { MemoryBudget } from '../../dist/memory/budget.js';
import { ReadAhead } from '../../dist/memory/read-ahead.js';
import { Spool } from '../../dist/memory/spool.js';

const BYTES = Buffer.from(Array.from({ length: 700_000 }, (_, n) => n).join());
const step = fc.oneof(
  fc.record({ write: fc.oneof(fc.nat(100), fc.nat(300_000)) }),
  fc.record({ read: fc.constant(true) }),
  fc.record({ wait: fc.constant(true) }),
);

test('a spool gives back the bytes that were written, in order, and leaves nothing counted', () =>
  fc.assert(
    // The smaller limits leave little or no room on disk.
    fc.asyncProperty(fc.constantFrom(1, 40_000, 2 ** 22), fc.array(step, { maxLength: 14 }), async (limit, steps) => {
      const memory = new MemoryBudget({ memory: limit, cacheSize: 0, unsentSize: limit, queue: 0, timeout: 0 });
      const spool = new Spool(memory);
      const read = [];
      let length = 0;
      for (const { write, wait } of steps) {
        if (write !== undefined) spool.write(BYTES.subarray(length, length + write));
        else if (wait) await spool.flushed();
        else read.push(spool.read() ?? Buffer.alloc(0));
        length += write ?? 0;
      }
      spool.end();
      expect(Buffer.concat([...read, ...(await spool.toArray())]).equals(BYTES.subarray(0, length))).toBe(true);
      await nextTurn();
      expect([memory.used, memory.onDisk]).toEqual([0, 0]);
    }),
    { seed: 1, numRuns: 200 },
  ));

test('a reader that pauses gets every chunk in order and then the end, with or without room on disk', () =>
  fc.assert(
    fc.asyncProperty(fc.constantFrom(0, 2 ** 22), fc.array(step, { maxLength: 14 }), async (limit, steps) => {
      const memory = new MemoryBudget({ memory: limit, cacheSize: 0, unsentSize: limit, queue: 0, timeout: 0 });
      const [read, ended] = [[], deferred()];
      let [length, isSourcePaused] = [0, false];
      const source = { pause: () => (isSourcePaused = true), resume: () => (isSourcePaused = false) };
      const ahead = new ReadAhead(memory, source, { data: (chunk) => read.push(chunk), end: ended.resolve });
      for (const { write, wait } of steps) {
        if (write !== undefined) ahead.write(BYTES.subarray(length, length + write));
        else if (wait) ahead.pause();
        else await nextTurn(ahead.resume());
        length += write ?? 0;
      }
      ahead.resume();
      ahead.end();
      await ended.promise;
      await nextTurn();
      expect(Buffer.concat(read).equals(BYTES.subarray(0, length))).toBe(true);
      expect([isSourcePaused, memory.used, memory.onDisk]).toEqual([false, 0, 0]);
    }),
    { seed: 1, numRuns: 200 },
  ));
