import type { Dispatcher } from 'undici';
import { lazy, lazyRequire } from './lazy.js';

const undici = lazyRequire<typeof import('undici')>('undici');

/** Calls have deadlines of their own, and a stream may be silent for hours. */
const OPTIONS = { headersTimeout: 0, bodyTimeout: 0, connect: { timeout: 10_000 } };
const METADATA_TIMEOUT_MS = 10_000;

const usesProxy = () => Object.keys(process.env).some((name) => /^https?_proxy$/i.test(name) && process.env[name]);

/** Many proxies refuse to tunnel to a port other than 443, so plain HTTP is forwarded. */
const proxyAgent = () => new (undici().EnvHttpProxyAgent)({ ...OPTIONS, proxyTunnel: false });

/** One dispatcher for each origin, which all of its sessions share. */
function dispatchers(): (origin: string) => Dispatcher {
  const byOrigin = new Map<string, Dispatcher>();
  return (origin) => {
    const known = byOrigin.get(origin);
    if (known) return known;
    const dispatcher = usesProxy() ? proxyAgent() : new (undici().Pool)(origin, OPTIONS);
    byOrigin.set(origin, dispatcher);
    return dispatcher;
  };
}

export const callDispatcher = dispatchers();

/** A pool looks through its sockets for a free one, so those that streams hold for good are kept apart. */
export const streamDispatcher = dispatchers();

/** undici's `request`, on the same pools and proxy settings. */
export function request(url: string, options: Omit<Dispatcher.RequestOptions, 'origin' | 'path'>) {
  return undici().request(url, { ...options, dispatcher: callDispatcher(new URL(url).origin) });
}

const useProxySettings = lazy(() => usesProxy() && undici().setGlobalDispatcher(proxyAgent()));

/** For OAuth and JWT libraries, which need the global fetch: it honours the proxy settings and has a deadline. */
export function boundedFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  useProxySettings();
  return fetch(url, { ...init, signal: AbortSignal.timeout(METADATA_TIMEOUT_MS) });
}
