// The lines that start-up and `check` print about each server.
import { forwardedHeaders } from '../auth/passthrough.js';
import { matcher } from '../base/patterns.js';
import { percentEncode, plural, shellQuote } from '../base/text.js';
import { formatDuration } from '../base/units.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
import type { Gateway } from '../gateway.js';
import { takesGet } from '../openapi/endpoint.js';
import { RequestType } from '../openapi/request-type.js';
import type { Upstream } from '../upstream/upstream.js';

const MAX_NAMED = 50;

function listed(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return `${names.slice(0, MAX_NAMED).join(', ')}${more}`;
}

/** Names the cached tools, and the read-only ones that a person might have expected the server's TTL to cover. */
function describeCache({ allTools, config }: Catalog): string {
  const tools = [...allTools.values()];
  const cached = tools.flatMap(({ name, cache }) => (cache ? `${name} (${formatDuration(cache.ttl)})` : []));
  const isExpected = matcher(config.cache ? (config.cache.tools ?? ['*']) : []);
  const leftOut = tools
    .filter(({ name, readOnly, cache, settings }) => readOnly && !cache && settings.cache !== false && isExpected(name))
    .map(({ name }) => name);
  const remedy = 'To cache one, give it "cache": true under "tools", or name it in cache.tools or --cache-tools.';
  return [
    cached.length > 0 ? `; cached: ${listed(cached)}` : '',
    leftOut.length > 0
      ? `; read-only but not cached, as their names do not show a read that is safe to keep: ${listed(leftOut)}. ${remedy}`
      : '',
  ].join('');
}

export function describeServer({ name, state, catalog, lastError }: Upstream): string {
  if (state === 'per-caller') return `${name}: reachable; it lists its tools only for a caller's credential`;
  const reason = lastError ? `. ${lastError.error.message}` : '';
  if (!catalog) return `${name}: ${state}, 0 tools${reason}`;
  const tools = plural(catalog.allTools.size, 'tool');
  if (state === 'starting') return `${name}: starting, ${tools} known from before${describeCache(catalog)}`;
  if (state !== 'up') return `${name}: ${state}, ${tools} known from before${reason}`;
  const { transport, revision = 'no revision' } = catalog.info;
  return `${name}: up, ${tools} (${transport}, ${revision})${describeCache(catalog)}`;
}

const needsArguments = ({ input }: Tool) =>
  Array.isArray(input?.source.fields.required) && input.source.fields.required.length > 0;

/** Only a read-only tool is suggested, and by preference one that needs no made-up argument. */
function curlLine(gateway: Gateway, url: string): string {
  const key = gateway.callers.settings ? ' -H "X-API-Key: $MCP_REST_API_KEY"' : '';
  const readers = [...gateway.upstreams.values()]
    .filter(({ state }) => state === 'up' || state === 'starting')
    .flatMap(({ catalog }) => [...(catalog?.tools.values() ?? [])])
    .filter((tool) => takesGet(tool) && !tool.hiddenWrite && !tool.requiresTask)
    // A tool such as `get-env` would print the server's secrets.
    .filter((tool) => !/env/i.test(tool.name) && gateway.contract?.serves({ tool }) !== false);
  const tool = readers.find((one) => !needsArguments(one)) ?? readers[0];
  if (!tool) return `curl${key} ${shellQuote(`${url}/openapi.json`)}`;
  const address = `${url}${gateway.soleServer ? '' : `/${percentEncode(tool.server)}`}/${percentEncode(tool.name)}`;
  const tokens = forwardedHeaders(tool.config).map(
    (header) => ` -H "${header}: ${header === 'authorization' ? 'Bearer ' : ''}$TOKEN"`,
  );
  const example = needsArguments(tool) && new RequestType({ key: '', tool }).body().example;
  const body = example ? ` -H 'Content-Type: application/json' -d ${shellQuote(JSON.stringify(example))}` : '';
  return `curl${key}${tokens.join('')} ${shellQuote(address)}${body}`;
}

export function banner(gateway: Gateway, url: string): string[] {
  return [...[...gateway.upstreams.values()].map(describeServer), `Try: ${curlLine(gateway, url)}`];
}
