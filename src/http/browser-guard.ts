// A web page that the operator happens to visit must not be able to use the gateway.
import type { IncomingHttpHeaders } from 'node:http';
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { isLoopback } from '../config/config.js';
import type { Listen } from '../config/schema.js';

export class BrowserGuard {
  #onLoopback: boolean;
  #lastGoodHost: string | undefined;

  constructor(private readonly listen: Listen) {
    this.#onLoopback = isLoopback(listen.host);
  }

  /**
   * DNS rebinding makes a foreign page same-origin with the gateway, and then only the Host header gives it away. A
   * gateway with keys needs no such check, because the page has no key.
   */
  checkHost({ host }: IncomingHttpHeaders): void {
    if (!this.#onLoopback || host === this.#lastGoodHost || host === undefined) return;
    const name = host.replace(/:\d*$/, '').toLowerCase();
    if (!isLoopback(name) && !this.listen.allowedHosts.includes(name)) {
      const remedy = 'Set an API key, or add the name to listen.allowedHosts.';
      throw new GatewayError(
        'forbidden',
        `With no key, the gateway does not answer to the host ${quote(name)}. ${remedy}`,
      );
    }
    this.#lastGoodHost = host;
  }

  checkSite({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders): void {
    if (site === 'same-origin' || site === 'none' || (site === undefined && origin === undefined)) return;
    if (origin !== undefined) {
      const allowed = this.listen.corsAllowOrigins;
      if (allowed.includes(origin) || allowed.includes('*')) return;
      if (site === undefined && URL.parse(origin)?.host === host) return;
    }
    throw new GatewayError(
      'forbidden',
      'A page of another site may not call the gateway. Name its origin in --cors-allow-origins.',
    );
  }
}
