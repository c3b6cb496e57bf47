// Keeps the access token of a login fresh. Many issuers accept each refresh token only once, and revoke the whole grant
// if it is sent again. So a refresh runs under a lock that all processes share, reads the stored grant again first, and
// saves the new grant before its token is used.

import { type Awaitable, ignore, singleFlight } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import { clip } from '../../base/text.js';
import type { OAuthConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import { isSameIssuer, resourceFor } from './discovery.js';
import type { Grant } from './grant.js';
import { type GrantStore, UnreadableGrants } from './grant-store.js';
import { TokenDenied, tokenFetch } from './oauth-fetch.js';
import { Refresher } from './refresher.js';
import {
  bearer,
  isExpired,
  isRefreshDue,
  oauthHelpers,
  readChallenge,
  resourceAdvice,
  tokenError,
  tokenFrom,
} from './tokens.js';

const WATCH_MS = 500;

export class GrantCredential implements OwnCredential {
  secrets: string[] = [];
  #grant: Grant | undefined;
  #loaded = false;
  /** A refreshed grant that could not be saved yet. It is kept because no other refresh token still works. */
  #unsaved: Grant | undefined;
  /** The header that the upstream last answered with 401. */
  #deniedHeader: string | undefined;
  #refresher = new Refresher(
    () => this.store.exclusively(() => this.#refresh()),
    (cause) => this.#toGatewayError(cause),
  );
  #changed: () => void = ignore;

  constructor(
    private readonly auth: OAuthConfig,
    private readonly store: GrantStore,
    private readonly loginCommand: string,
  ) {}

  get identity(): string {
    return this.#grant?.id ?? '';
  }

  async load(): Promise<void> {
    if (!this.#loaded) await this.#load().catch(ignore);
  }

  header(): Awaitable<string | undefined> {
    const grant = this.#grant;
    if (grant && !this.#needsRefresh(grant)) return bearer(grant.token);
    return !grant && this.#loaded && this.auth.optional ? undefined : this.#freshHeader();
  }

  async recover(denial: GatewayError, sentHeader: string | undefined, isRetry: boolean): Promise<void> {
    if (!sentHeader) throw denial;
    const { error, scope } = await readChallenge(denial.facts.upstream?.challenge);
    if (error === 'insufficient_scope') {
      await this.#saveWantedScope(scope);
      throw this.#loginRequired(`The upstream wants more scopes${scope ? ` (${clip(scope, 200)})` : ''}.`);
    }
    if (denial.status !== 401) throw denial;
    if (isRetry) throw this.#loginRequired('The upstream refuses even a fresh token.');
    if (this.#grant && bearer(this.#grant.token) === sentHeader) this.#deniedHeader = sentHeader;
  }

  watch(changed: () => void): () => Promise<void> {
    this.#changed = changed;
    const poll = () => (this.#unsaved ? this.#refresher.ensure(() => false) : this.#load());
    const timer = setInterval(() => poll().catch(ignore), WATCH_MS).unref();
    return () => {
      clearInterval(timer);
      // Exiting between a refresh and its saving would lose a rotating grant.
      return this.#refresher.ended();
    };
  }

  #hasUsableToken(): boolean {
    const token = this.#grant?.token;
    return token !== undefined && !isExpired(token) && bearer(token) !== this.#deniedHeader;
  }

  #needsRefresh({ token, refreshToken, revoked }: Grant): boolean {
    return bearer(token) === this.#deniedHeader || (refreshToken && !revoked ? isRefreshDue(token) : isExpired(token));
  }

  async #freshHeader(): Promise<string | undefined> {
    if (!this.#grant) await this.#load().catch((error) => Promise.reject(this.#toGatewayError(error)));
    if (this.#grant && this.#needsRefresh(this.#grant)) await this.#refresher.ensure(() => this.#hasUsableToken());
    if (this.#grant) return bearer(this.#grant.token);
    if (this.auth.optional) return undefined;
    throw this.#loginRequired('The gateway has not signed in to this server.');
  }

  /** A stored grant from another issuer than `auth.issuer` is treated as absent. */
  async #read(): Promise<Grant | undefined> {
    const grant = await this.store.read();
    return grant && isSameIssuer(grant.authority.issuer, this.auth.issuer ?? grant.authority.issuer)
      ? grant
      : undefined;
  }

  #load = singleFlight(async () => {
    const before = this.#grant;
    const stored = await this.#read().catch((error) => {
      // A server that may need no sign-in is not held up by a broken state folder. If it does need one, it answers 401.
      if (this.auth.optional && !before && error instanceof UnreadableGrants) return undefined;
      throw error;
    });
    // If a refresh ended during the read, its grant is newer than the one that was read.
    if (this.#grant === before) this.#adopt(stored);
  });

  #adopt(grant: Grant | undefined): void {
    const changed = this.#loaded && grant?.id !== this.#grant?.id;
    if (grant && (changed || grant.token.access !== this.#grant?.token.access)) {
      const fresh = [grant.token.access, grant.refreshToken ?? '', grant.client.client_secret ?? ''];
      this.secrets = [...fresh, ...this.secrets.slice(0, 6)];
      this.#refresher.clearFailure();
    }
    this.#grant = grant;
    this.#loaded = true;
    if (changed) this.#changed();
  }

  /** Runs under the grant's lock. Another process may have refreshed, or a person logged in, while we waited for it. */
  async #refresh(): Promise<void> {
    const stored = await this.#read();
    if (this.#unsaved?.id !== stored?.id) this.#unsaved = undefined;
    if (stored && this.#needsRefresh(stored)) this.#unsaved ??= await this.#exchange(stored);
    if (this.#unsaved) {
      await this.store.write(this.#unsaved);
      // An issuer may answer a refresh with the same access token.
      this.#deniedHeader = undefined;
    }
    this.#adopt(this.#unsaved ?? stored);
    this.#unsaved = undefined;
  }

  async #exchange(grant: Grant): Promise<Grant> {
    if (!grant.refreshToken || grant.revoked) throw this.#loginRequired('The grant has run out.');
    const requestedAt = Date.now();
    try {
      const tokens = await this.#requestRefresh(grant, grant.refreshToken);
      return { ...grant, token: tokenFrom(tokens, requestedAt), refreshToken: tokens.refresh_token };
    } catch (error) {
      if (!(error instanceof TokenDenied)) throw error;
      // Only this code is sure to be about the grant. After any other, a corrected config may still make it work.
      if (error.code === 'invalid_grant') await this.store.write({ ...grant, revoked: true });
      const reason = `(${error.message})${resourceAdvice(error.message)}`;
      throw this.#loginRequired(`The authorization server refused to refresh the grant ${reason}.`);
    }
  }

  /** Some issuers need the scope again in a refresh and others refuse it, so a denied request is sent the other way too. */
  async #requestRefresh({ authority, client, scope, grantedScope }: Grant, refreshToken: string) {
    const { refreshAuthorization } = await oauthHelpers();
    const clientInformation =
      client.client_id === this.auth.clientId ? { ...client, client_secret: this.auth.clientSecret } : client;
    const request = {
      metadata: authority.metadata,
      resource: resourceFor(this.auth, authority.resource),
      clientInformation,
      refreshToken,
      fetchFn: tokenFetch(clientInformation),
    };
    try {
      return await refreshAuthorization(authority.url, { ...request, scope: grantedScope });
    } catch (error) {
      const otherScope = grantedScope ? undefined : scope;
      const mayBeTheScope = error instanceof TokenDenied && /^invalid_(request|scope)$/.test(error.code);
      if (!mayBeTheScope || otherScope === grantedScope) throw error;
      return refreshAuthorization(authority.url, { ...request, scope: otherScope });
    }
  }

  async #saveWantedScope(scope: string | undefined): Promise<void> {
    const { computeScopeUnion } = await oauthHelpers();
    const union = (grant: Grant | undefined) => computeScopeUnion(grant?.wantedScope, scope);
    if (union(this.#grant) === this.#grant?.wantedScope) return;
    await this.store.exclusively(async () => {
      const stored = await this.store.read();
      if (stored) await this.store.write({ ...stored, wantedScope: union(stored) });
    });
  }

  #toGatewayError(cause: unknown): GatewayError {
    const error = tokenError(cause);
    const lacksRemedy = error.code === 'login-required' && !error.message.includes(this.loginCommand);
    return lacksRemedy ? this.#loginRequired(error.message) : error;
  }

  #loginRequired(reason: string): GatewayError {
    return new GatewayError('login-required', `${reason} Run: ${this.loginCommand}`);
  }
}
