import type { Dispatcher } from 'undici';
import { lazy, lazyRequire } from './lazy.js';

const undici = lazyRequire<typeof import('undici')>('undici');

function makeDispatcher(): Dispatcher {
  // Calls have deadlines of their own, and a stream may be silent for hours.
  const options = { headersTimeout: 0, bodyTimeout: 0, connect: { timeout: 10_000 } };
  const proxied = Object.keys(process.env).some((name) => /^https?_proxy$/i.test(name) && process.env[name]);
  return proxied ? new (undici().EnvHttpProxyAgent)(options) : new (undici().Agent)(options);
}

export const callDispatcher = lazy(makeDispatcher);

/** A pool looks through its sockets for a free one, so those that streams hold for good are kept apart. */
export const streamDispatcher = lazy(makeDispatcher);

const METADATA_TIMEOUT_MS = 10_000;

const useProxySettings = lazy(() => undici().setGlobalDispatcher(callDispatcher()));

/** For OAuth and JWT libraries, which need the global fetch: it honours the proxy settings and has a deadline. */
export function boundedFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  useProxySettings();
  return fetch(url, { ...init, signal: AbortSignal.timeout(METADATA_TIMEOUT_MS) });
}
