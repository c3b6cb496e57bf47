// `mcp-rest purge` drops cache entries, in the store or through a running gateway.
import { randomUUID } from 'node:crypto';
import { UsageError } from '../base/errors.js';
import { percentEncode, quote } from '../base/text.js';
import { SOLE_SERVER } from '../config/config.js';
import type { CommandLine } from './arguments.js';
import { narrowedConfig, withGateway } from './local.js';
import { say } from './output.js';
import { askGateway, requireSharedStore } from './store-access.js';

async function purgeThrough(address: string, line: CommandLine): Promise<void> {
  const path = ['/-/cache', ...line.operands.map(percentEncode)].join('/');
  const { status } = await askGateway(address, line, 'DELETE', path);
  if (status === 202) throw new Error('The gateway cannot reach its store. It will pass the purge on when it can.');
}

async function purgeStore(line: CommandLine): Promise<void> {
  const [server, tool] = line.server ? [SOLE_SERVER, line.operands[0]] : line.operands;
  const config = requireSharedStore(narrowedConfig(line, []));
  if (server !== undefined && config.servers.length === 0) {
    throw new UsageError(`Say which config ${quote(server)} is in, with --config, or name a running --gateway.`);
  }
  const named = line.server || server === undefined ? config : narrowedConfig(line, [server]);
  // A server is started only to check the name of a tool.
  const purged = await withGateway(
    named,
    async (gateway) =>
      config.servers.length === 0
        ? gateway.store.cache.drop()
        : gateway.purge({ requestId: randomUUID() }, server, tool),
    { start: tool !== undefined },
  );
  if (!purged) throw new Error('Nothing was purged, because the store cannot be written.');
}

export async function run(line: CommandLine): Promise<number> {
  const { gateway: address } = line.flags;
  const extra = line.operands[line.server ? 1 : 2];
  if (extra !== undefined) throw new UsageError(`Unexpected ${quote(extra)}. See --help.`);
  await (address === undefined ? purgeStore(line) : purgeThrough(address, line));
  say('Purged.');
  return 0;
}
