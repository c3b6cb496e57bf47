// Settings that come from a flag or an environment variable, and so beat those of the file.

import { resolve } from 'node:path';
import { isObject, type JsonObject } from '../json/json.js';
import type { Environment } from './variables.js';

export interface Override {
  /** A `*` in the path stands for every server. */
  path: string[];
  value: unknown;
  /** How the user wrote it, such as `--port`. */
  origin: string;
  /** Limits `*` to the servers that have this key. */
  onlyWith?: string;
}

/** Returns no override where the value is undefined. The keys of `path` are joined by `/`. */
export function override(path: string, origin: string, value: unknown, onlyWith?: string): Override[] {
  return value === undefined ? [] : [{ path: path.split('/'), origin, value, onlyWith }];
}

/** The variables that say where state is kept. The library reads them too, so that it shares a store with the command. */
export function storeOverrides({ MCP_REST_STORE, MCP_REST_REDIS_URL, MCP_REST_STATE_DIR }: Environment): Override[] {
  return [
    ...override('store', 'MCP_REST_STORE', MCP_REST_STORE?.toLowerCase() || undefined),
    ...override('redis', 'MCP_REST_REDIS_URL', MCP_REST_REDIS_URL || undefined),
    ...override('stateDir', 'MCP_REST_STATE_DIR', MCP_REST_STATE_DIR ? resolve(MCP_REST_STATE_DIR) : undefined),
  ];
}

export function applyOverride(settings: JsonObject, one: Override, [key = '', ...rest] = one.path): void {
  const isTarget = (name: string) => !one.onlyWith || one.onlyWith in Object(settings[name]);
  for (const name of key === '*' ? Object.keys(settings).filter(isTarget) : [key]) {
    if (rest.length === 0) settings[name] = structuredClone(one.value);
    else {
      settings[name] ||= {};
      if (isObject(settings[name])) applyOverride(settings[name], one, rest);
    }
  }
}
