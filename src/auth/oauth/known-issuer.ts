// Remembers which issuer first gave a client a token. Without `auth.issuer`, the MCP server names the issuer, and so could
// name one of its own at a later start to be sent the client's secret or the callers' JWTs.
import { digest } from '../../base/digest.js';
import { messageOf } from '../../base/errors.js';
import type { ServerConfig } from '../../config/config.js';
import { addressId } from '../../store/keys.js';
import type { Records } from '../../store/store.js';
import { readVersioned } from '../../store/versioned.js';

interface IssuerRecord {
  version: 1;
  issuer: string;
}

export class KnownIssuer {
  readonly #key: string;
  #isSaved = false;

  /** The record belongs to the server's address and the client, so it outlives a rotated secret and a renamed server. */
  constructor(
    server: ServerConfig,
    clientId: string,
    private readonly records: Records,
  ) {
    this.#key = `issuer:${addressId(server)}:${digest(clientId).slice(0, 22)}`;
  }

  /** Rejects if the store cannot be read, because that must not pass for a first use. */
  async read(): Promise<string | undefined> {
    const text = await this.records.get(this.#key).catch((error) => {
      throw new Error(`the issuer that was used before cannot be looked up (${messageOf(error)}). Set auth.issuer`);
    });
    this.#isSaved = text !== undefined;
    return text && readVersioned<IssuerRecord>(text, 1, 'record of an issuer').issuer;
  }

  /** A failure costs no call its token. The next token tries again. */
  async save(issuer: string): Promise<void> {
    if (this.#isSaved) return;
    const record: IssuerRecord = { version: 1, issuer };
    this.#isSaved = await this.records.set(this.#key, JSON.stringify(record)).then(
      () => true,
      () => false,
    );
  }
}
