// How much memory the process holds. Reading that opens a file, which fails while the process is out of descriptors, so
// each function falls back on what is known.
import { readFileSync } from 'node:fs';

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
