import { afterEach, expect, test, vi } from 'vitest';
import { MemoryBudget } from '../../dist/memory/budget.js';

const MIB = 2 ** 20;

afterEach(() => vi.useRealTimers());

/** A budget of 100 MiB, in which one result of `mebibytes` has overdrawn the share and a second is paused behind it. */
function behindOneOf(mebibytes) {
  vi.useFakeTimers();
  const budget = new MemoryBudget({ memory: 360 * MIB, cacheSize: 0, unsentSize: MIB, queue: 10, timeout: 1000 });
  const [first, resumed] = [budget.arrival(() => {}), vi.fn()];
  expect([first.add(mebibytes * MIB), budget.arrival(resumed).add(3 * MIB)]).toEqual([true, false]);
  return { first, resumed };
}

test('a large result waits for one that is arriving, but not for one whose upstream hangs', () => {
  const { first, resumed } = behindOneOf(25);
  for (let second = 0; second < 5; second++) {
    vi.advanceTimersByTime(1000);
    first.add(MIB);
  }
  expect(resumed).not.toHaveBeenCalled();
  vi.advanceTimersByTime(2000);
  expect(resumed).toHaveBeenCalledOnce();
});

test('results that hang cannot take more than the whole budget', () => {
  const { first, resumed } = behindOneOf(50);
  vi.advanceTimersByTime(60_000);
  expect(resumed).not.toHaveBeenCalled();
  first.end();
  vi.advanceTimersByTime(1);
  expect(resumed).toHaveBeenCalledOnce();
});
