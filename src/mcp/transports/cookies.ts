import type { CookieJar } from 'tough-cookie';
import { lazyRequire } from '../../base/lazy.js';

const toughCookie = lazyRequire<typeof import('tough-cookie')>('tough-cookie');

/** Servers refuse a much longer header. This also bounds the jar. */
const MAX_HEADER_BYTES = 8192;

/** The cookies of one connection. A load balancer may use one to send each request to the node that has the session. */
export class Cookies {
  #jar: CookieJar | undefined;

  /** `configured` is a `Cookie` header from the config or the caller. */
  constructor(
    private readonly origin: string,
    private readonly configured: string | undefined,
  ) {}

  keep(path: string, setCookie: string | string[]): void {
    this.#jar ??= new (toughCookie().CookieJar)();
    for (const cookie of [setCookie].flat()) this.#jar.setCookieSync(cookie, this.origin + path, { ignoreError: true });
    const held = this.#jar.serializeSync()?.cookies ?? [];
    const bytes = held.reduce((sum, { key, value }) => sum + `${key}=${value}; `.length, 0);
    if (bytes > MAX_HEADER_BYTES) this.#jar = undefined;
  }

  /** A configured cookie is a credential, so the server cannot replace it. */
  header(path: string): string | undefined {
    if (!this.#jar) return this.configured;
    const own = this.configured?.split(';').map((pair) => pair.trim()) ?? [];
    const kept = this.#jar
      .getCookiesSync(this.origin + path)
      .filter(({ key }) => !own.some((pair) => pair.startsWith(`${key}=`)));
    return [...own, ...kept.map((cookie) => cookie.cookieString())].join('; ') || undefined;
  }
}
