import { printable } from '../base/text.js';
import type { CommandLine } from './arguments.js';
import { describeServer } from './banner.js';
import { narrowedConfig, withGateway } from './local.js';

export function run(line: CommandLine): Promise<number> {
  return withGateway(narrowedConfig(line, line.operands), async ({ upstreams, store }) => {
    const servers = [...upstreams.values()];
    await Promise.all(servers.map(({ catalogs }) => catalogs.examined));
    const lines = [
      ...servers.map(describeServer),
      ...(store.shared ? [`Redis: ${store.reachable ? 'up' : 'down'}`] : []),
    ];
    process.stdout.write(lines.map((text) => `${printable(text)}\n`).join(''));
    const sound = servers.every(
      ({ state, catalog }) =>
        (state === 'up' || state === 'per-caller') && !catalog?.findings.some(({ level }) => level === 'error'),
    );
    return sound && store.reachable ? 0 : 1;
  });
}
