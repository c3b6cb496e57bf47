// All outgoing HTTP goes through the pools of sockets here, so that it honours the same proxy settings and limits.
import type { Dispatcher, Pool } from 'undici';
import { GatewayError } from './errors.js';
import { lazy, lazyRequire } from './lazy.js';

const undici = lazyRequire<typeof import('undici')>('undici');
/**
 * Most processes need only this class. All of undici takes four times as long to load, which is a seventh of a command's
 * start. The path is not part of its documented interface, so package.json allows only patch releases.
 */
const poolClass = lazyRequire<typeof Pool>('undici/lib/dispatcher/pool.js');

/** Calls have deadlines of their own, and a stream may be silent for hours. */
const OPTIONS = { headersTimeout: 0, bodyTimeout: 0, connect: { timeout: 10_000 } };
const METADATA_TIMEOUT_MS = 10_000;

/**
 * Each use has its own pool:
 * - A `write` that goes out just as the server closes an idle socket has an unknown outcome, and cannot be sent again.
 *   So its sockets are closed after half a second. A Keep-Alive header says nothing of a balancer on the way.
 * - A `read` can be sent again, so its sockets stay open for undici's usual four seconds.
 * - A `stream` holds its socket for good, and would slow down the search for a free one in the other pools.
 */
export type SocketUse = 'read' | 'write' | 'stream';

const POOL_OPTIONS: Record<SocketUse, Pool.Options> = {
  read: OPTIONS,
  write: { ...OPTIONS, keepAliveTimeout: 500, keepAliveMaxTimeout: 500 },
  stream: OPTIONS,
};

/** Like curl, this reads a value with no scheme as an HTTP proxy. The value may hold a password, so no error quotes it. */
function proxyFrom(variable: string): string | undefined {
  const value = (process.env[variable.toLowerCase()] || process.env[variable])?.trim();
  if (!value) return undefined;
  const url = value.includes('://') ? value : `http://${value}`;
  if (/^(https?|socks5?):$/.test(URL.parse(url)?.protocol ?? '')) return url;
  throw new GatewayError('upstream-unavailable', `${variable} is not a proxy's address, such as http://proxy:3128.`);
}

function proxyAgent(options: Pool.Options): Dispatcher | undefined {
  const [httpProxy = '', httpsProxy = ''] = ['HTTP_PROXY', 'HTTPS_PROXY'].map(proxyFrom);
  if (!httpProxy && !httpsProxy) return undefined;
  return new (undici().EnvHttpProxyAgent)({
    ...options,
    httpProxy,
    httpsProxy,
    // Many proxies refuse to tunnel to a port other than 443, so plain HTTP is forwarded.
    proxyTunnel: false,
    // The agent does not pass our options on to the pool that forwards.
    factory: (origin: string | URL, own: object) => new (poolClass())(origin, { ...options, ...own }),
  });
}

const dispatchers: Record<SocketUse, Map<string, Dispatcher>> = {
  read: new Map(),
  write: new Map(),
  stream: new Map(),
};

/** All sessions with one origin share its dispatchers. */
export function dispatcherFor(origin: string, use: SocketUse): Dispatcher {
  const known = dispatchers[use].get(origin);
  if (known) return known;
  const dispatcher = proxyAgent(POOL_OPTIONS[use]) ?? new (poolClass())(origin, POOL_OPTIONS[use]);
  dispatchers[use].set(origin, dispatcher);
  return dispatcher;
}

/** undici's `request`, on the same pools and proxy settings. */
export function request(url: string, options: Omit<Dispatcher.RequestOptions, 'origin' | 'path'>) {
  const use = options.method === 'GET' ? 'read' : 'write';
  return undici().request(url, { ...options, dispatcher: dispatcherFor(new URL(url).origin, use) });
}

const fetchDispatcher = lazy(() => proxyAgent(OPTIONS));

/** For OAuth and JWT libraries, which need the global fetch: it honours the proxy settings and has a deadline. */
export function boundedFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  // Node's fetch takes a dispatcher, though its types name those of the undici that Node itself carries.
  const dispatcher = fetchDispatcher() as unknown as RequestInit['dispatcher'];
  return fetch(url, { ...init, dispatcher, signal: AbortSignal.timeout(METADATA_TIMEOUT_MS) });
}
