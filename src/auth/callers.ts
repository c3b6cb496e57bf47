// Decides who is calling, from an API key or a JWT. It also recognises the gateway's own credentials in any header, so
// that passthrough never forwards one to an upstream.

import type { IncomingHttpHeaders } from 'node:http';
import type { Awaitable } from '../async/promises.js';
import { digest } from '../base/digest.js';
import type { CallerSettings } from '../config/schema.js';
import { ANYONE, allowedPatterns, type Caller, callerWith, unauthenticated } from './caller.js';
import { JwtCallers } from './jwt.js';

export const withoutBearer = (value: string): string => value.replace(/^bearer +/i, '');

export class Callers {
  /** Whether more than one caller may call tools. */
  readonly several: boolean;
  /** Keys are looked up by their SHA-256, so that the time a lookup takes does not show how near a guess was. */
  #byKey: Map<string, Caller>;

  private constructor(
    readonly settings: CallerSettings | undefined,
    private readonly jwt: JwtCallers | undefined,
  ) {
    const keys = Object.entries(settings?.keys ?? {});
    this.several = jwt !== undefined || keys.filter(([, rights]) => allowedPatterns(rights).length > 0).length > 1;
    this.#byKey = new Map(keys.map(([name, rights]) => [digest(rights.key), callerWith(`key:${name}`, [rights])]));
  }

  static async from(settings: CallerSettings | undefined): Promise<Callers> {
    return new Callers(settings, settings?.jwt && (await JwtCallers.from(settings.jwt)));
  }

  authenticate(headers: IncomingHttpHeaders): Awaitable<Caller> {
    if (!this.settings) return ANYONE;
    const presented = [headers['x-api-key'], headers.authorization].flatMap((value) => value ?? []).map(withoutBearer);
    for (const credential of presented) {
      const caller = this.#byKey.get(digest(credential)) ?? this.jwt?.cached(credential);
      if (caller) return caller;
      if (this.jwt?.isAddressedToUs(credential)) return this.jwt.verify(credential);
    }
    const lead =
      presented.length > 0 ? 'The gateway does not know this credential.' : 'The gateway needs a credential.';
    throw unauthenticated(`${lead} Send yours as "X-API-Key: …" or "Authorization: Bearer …".`);
  }

  /** Whether the header holds one of our keys, or a token that is addressed to the gateway, even an invalid one. */
  isGatewayCredential(headerValue: string): boolean {
    if (!this.settings) return false;
    // Commas join repeated headers, and may also be part of a key.
    const words = headerValue
      .split(/,?\s+/)
      .flatMap((word) => (word.includes(',') ? [word, ...word.split(',')] : word));
    return words.some((word) => this.#byKey.has(digest(word)) || this.jwt?.isAddressedToUs(word));
  }
}
