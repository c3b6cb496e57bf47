// What a reload may keep of a server whose settings have changed.
import type { ServerConfig } from '../config/config.js';
import { canonicalText } from '../json/exact.js';

/** The settings that take effect only on a new connection. A `lines` server's list comes from its `tools` setting. */
export const linkSettings = ({ endpoint, auth, tools }: ServerConfig) =>
  canonicalText([endpoint, auth, endpoint.type === 'lines' && tools]);

/** The settings that decide which calls count as writes. */
const writeSettings = ({ caches, cache, invalidateOnWrite, tools }: ServerConfig) =>
  canonicalText([
    caches && [(cache || undefined)?.tools, invalidateOnWrite],
    Object.entries(tools).flatMap(([name, { readOnly, cache, invalidateOnWrite }]) =>
      (readOnly ?? cache ?? invalidateOnWrite) === undefined ? [] : [name, readOnly, Boolean(cache), invalidateOnWrite],
    ),
  ]);

/** Whether a reload may keep the server's entries. If it changes what counts as a write, one may have been missed. */
export const keepsEntries = (before: ServerConfig | undefined, after: ServerConfig): boolean =>
  before !== undefined &&
  linkSettings(before) === linkSettings(after) &&
  writeSettings(before) === writeSettings(after);
