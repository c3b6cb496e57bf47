// A replay starts no server and must run where no secret is set, as in a consumer's CI. So the settings that only say
// how to reach a server or a store are taken out before variables are filled in.

import { randomUUID } from 'node:crypto';
import { isObject, type JsonObject } from '../json/json.js';
import type { Path } from './setting-error.js';

function withoutConnection(server: unknown): unknown {
  if (!isObject(server)) return server;
  const { args, env, envFile, cwd, headers, auth, ...rest } = server;
  return rest;
}

/** The store is in memory, so that recorded results and real ones never meet in a cache. */
export function forReplay({ redis, secret, mcpServers, ...rest }: JsonObject): JsonObject {
  const servers = isObject(mcpServers)
    ? Object.fromEntries(Object.entries(mcpServers).map(([name, server]) => [name, withoutConnection(server)]))
    : mcpServers;
  return { ...rest, store: 'memory', mcpServers: servers };
}

/** Returns what stands in for a setting whose variable or file is missing, or undefined if a replay needs the value. */
export function placeholderAt(path: Path): string | undefined {
  const [block, , setting, last] = path;
  // A recording has no credentials, and matches any text where one stood. Any other value will be `not-recorded`.
  if (path.includes('fixed')) return 'not set';
  if (block === 'mcpServers' && setting === 'url') return 'http://replay.invalid/';
  if (block === 'mcpServers' && setting === 'command') return 'replay';
  // Nobody can guess this key, so a missing secret shuts one caller out and lets nobody in.
  return block === 'callers' && last === 'key' ? randomUUID() : undefined;
}
