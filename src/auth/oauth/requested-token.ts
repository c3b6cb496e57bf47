// A token that needs no person, and so is simply requested again when it runs out: the gateway's own, or the one that it
// gets in exchange for a caller's. It lives only in memory, because any process can get one of its own at any time.

import type { Awaitable } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import type { OwnCredential } from '../own-credential.js';
import { Refresher } from './refresher.js';
import type { TokenClient } from './token-client.js';
import { bearer, isExpired, isRefreshDue, oauthHelpers, readChallenge, type Token, tokenError } from './tokens.js';

export class RequestedToken implements OwnCredential {
  readonly identity = '';
  secrets: string[] = [];
  #token: Token | undefined;
  /** The scopes that the server has asked for in its challenges. */
  #wantedScope: string | undefined;
  #refresher: Refresher;

  /** `grant` holds the parameters of the grant type. */
  constructor(
    private readonly client: TokenClient,
    private grant: Record<string, string>,
    toGatewayError = tokenError,
  ) {
    this.#refresher = new Refresher(() => this.#refresh(), toGatewayError);
  }

  header(): Awaitable<string | undefined> {
    const token = this.#token;
    if (token && !isRefreshDue(token)) return bearer(token);
    return this.client.needsChallenge ? undefined : this.#freshHeader();
  }

  async recover(denial: GatewayError, sentHeader: string | undefined, isRetry: boolean): Promise<void> {
    const challenge = denial.facts.upstream?.challenge ?? '';
    const { error, scope } = await readChallenge(challenge);
    if (isRetry || (denial.status !== 401 && error !== 'insufficient_scope')) throw denial;
    // A 403 asks for scopes on behalf of this token alone, so the client, which other tokens share, is not told of it.
    if (error !== 'insufficient_scope' || !sentHeader) this.client.noteChallenge(challenge);
    if (!sentHeader) this.#refresher.clearFailure();
    this.#wantedScope = (await oauthHelpers()).computeScopeUnion(this.#wantedScope, scope);
    if (this.#token && bearer(this.#token) === sentHeader) this.#token = undefined;
  }

  /** The current token stays in use. The next one is requested with these parameters. */
  replaceGrant(grant: Record<string, string>): void {
    this.grant = grant;
    this.#refresher.clearFailure();
  }

  async #freshHeader(): Promise<string | undefined> {
    await this.#refresher.ensure(() => this.#token !== undefined && !isExpired(this.#token));
    return this.#token && bearer(this.#token);
  }

  async #refresh(): Promise<void> {
    this.#token = await this.client.request(this.grant, this.#wantedScope);
    if (this.#token) this.secrets = [this.#token.access, ...this.secrets.slice(0, 2)];
  }
}
