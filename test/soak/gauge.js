// Loaded into the gateway. On SIGUSR2 it prints what the process still holds after collecting garbage.
import { readdirSync } from 'node:fs';

process.on('SIGUSR2', () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  const descriptors = readdirSync('/dev/fd').length;
  process.stdout.write(`${JSON.stringify({ held: heapUsed + external, rss, descriptors })}\n`);
});
