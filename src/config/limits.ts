// Fills in the limits whose defaults depend on the machine.

import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import type { Config } from './config.js';
import type { FileSettings, Limits } from './schema.js';

const MIB = 2 ** 20;

const wholeMiB = (bytes: number) => Math.max(1, Math.floor(bytes / MIB)) * MIB;

/** The other half of a container is left for the servers that run in it as children. */
function defaultMemory(): number {
  // With no limit, Node reports nothing, 0 or a huge number, depending on its version and the kind of cgroup.
  const container = process.constrainedMemory();
  return container && container < totalmem() ? wholeMiB(container / 2) : 1024 * MIB;
}

export function resolveLimits(written: FileSettings['limits'], store: Config['store']): Limits {
  const memory = written.memory ?? defaultMemory();
  const room = Math.min(memory, getHeapStatistics().heap_size_limit);
  return {
    ...written,
    memory,
    cacheSize: written.cacheSize ?? wholeMiB(room / 4),
    recordsSize: written.recordsSize ?? (store === 'memory' ? wholeMiB(room / 4) : 4096 * MIB),
    unsentSize: written.unsentSize ?? wholeMiB(memory / 16),
  };
}
