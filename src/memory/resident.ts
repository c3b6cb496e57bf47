// How much memory the process holds. Reading that opens a file, which fails while the process is out of descriptors, so
// each function falls back on what is known.
import { readFileSync } from 'node:fs';
import { getHeapStatistics } from 'node:v8';

let lastResident = 0;

export function residentBytes(): number {
  try {
    lastResident = process.memoryUsage.rss();
  } catch {}
  return lastResident;
}

/** Resident memory, less mapped files where the system tells them apart. */
export function ownBytes(): number {
  try {
    return Number(/RssAnon:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'latin1'))?.[1]) * 1024 || residentBytes();
  } catch {
    return residentBytes();
  }
}

/** V8's limit includes its young generation, in which nothing large stays. That is four times as large since Node 23. */
export function oldGenerationBytes(): number {
  const young = (Number.parseInt(process.versions.node, 10) >= 23 ? 192 : 48) * 2 ** 20;
  const limit = getHeapStatistics().heap_size_limit;
  return Math.max(limit - young, limit / 4);
}
