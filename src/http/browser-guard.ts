// A web page that the operator happens to visit must not be able to use the gateway.
import type { IncomingHttpHeaders } from 'node:http';
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { isLoopback } from '../config/config.js';
import type { Listen } from '../config/schema.js';

/**
 * DNS rebinding makes a foreign page same-origin with the gateway, and then only the Host header gives it away. A
 * gateway with keys needs no such check, because the page has no key.
 */
export function checkHost(host: string, { host: bound, allowedHosts }: Listen): void {
  const name = host.replace(/:\d*$/, '').toLowerCase();
  if (!isLoopback(bound) || isLoopback(name) || allowedHosts.includes(name)) return;
  const remedy = 'Set an API key, or add the name to listen.allowedHosts.';
  throw new GatewayError('forbidden', `With no key, the gateway does not answer to the host ${quote(name)}. ${remedy}`);
}

export function checkSite({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders, listen: Listen): void {
  if (site === 'same-origin' || site === 'none' || (site === undefined && origin === undefined)) return;
  if (origin !== undefined) {
    if (listen.corsAllowOrigins.includes(origin) || listen.corsAllowOrigins.includes('*')) return;
    if (site === undefined && URL.parse(origin)?.host === host) return;
  }
  const detail = 'A page of another site may not call the gateway. Name its origin in --cors-allow-origins.';
  throw new GatewayError('forbidden', detail);
}
