// Options for startGateway that let a test move a gateway's clock or weigh its memory.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './cleanup.js';
import { until } from './gateway.js';

const preload = (name) => ['--import', new URL(`../fixtures/${name}.js`, import.meta.url).href];

export const MINUTE = 60_000;

export function movableClock() {
  const file = join(scratchFolder(), 'offset');
  const clock = {
    offset: 0,
    options: { nodeArgs: preload('clock'), env: { CLOCK_FILE: file } },
    advance(ms) {
      clock.offset += ms;
      writeFileSync(`${file}.next`, String(clock.offset));
      renameSync(`${file}.next`, file);
    },
  };
  clock.advance(0);
  return clock;
}

export const WEIGHABLE = { nodeArgs: ['--expose-gc', ...preload('memory-probe')] };

export async function retainedMiB(gateway) {
  const seen = gateway.stdout.length;
  gateway.child.kill('SIGUSR2');
  return (await until(() => /retained (\d+)\n/.exec(gateway.stdout.slice(seen))))[1] / 2 ** 20;
}
