import { GatewayError } from '../../base/errors.js';
import { boundedFetch } from '../../base/network.js';
import { clip } from '../../base/text.js';
import { type Awaitable, ignore, singleFlight } from '../../base/waiting.js';
import type { OAuthConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import type { Grant } from './grant.js';
import type { GrantStore } from './grant-store.js';
import {
  bearer,
  isDue,
  isExpired,
  isFinalRefusal,
  oauthHelpers,
  readChallenge,
  tokenFailure,
  tokenFrom,
} from './tokens.js';

const WATCH_MS = 500;
const RETRY_MS = 1000;

/** Keeps a login's access token fresh, with one refresh however many calls and processes need it. */
export class GrantKeeper implements OwnCredential {
  secrets: string[] = [];
  #grant: Grant | undefined;
  #loaded = false;
  /** A refresh that could not be saved. Its refresh token is the only one that still works. */
  #unsaved: Grant | undefined;
  #refused: string | undefined;
  #failure: { error: GatewayError; until: number } | undefined;
  #changed: () => void = ignore;

  constructor(
    private readonly auth: OAuthConfig,
    private readonly store: GrantStore,
    private readonly loginCommand: string,
  ) {}

  get identity(): string {
    return this.#grant?.id ?? '';
  }

  header(): Awaitable<string | undefined> {
    const grant = this.#grant;
    if (grant && !this.#needsRefresh(grant)) return bearer(grant.token);
    return !grant && this.#loaded && this.auth.optional ? undefined : this.#freshHeader();
  }

  async recover(refusal: GatewayError, used: string | undefined, again: boolean): Promise<void> {
    if (!used) throw refusal;
    const { error, scope } = await readChallenge(refusal.facts.upstream?.challenge);
    if (error === 'insufficient_scope') {
      await this.#noteWanted(scope);
      throw this.#loginRequired(`The upstream wants more scopes${scope ? ` (${clip(scope, 200)})` : ''}.`);
    }
    if (refusal.status !== 401) throw refusal;
    if (again) throw this.#loginRequired('The upstream refuses even a fresh token.');
    if (this.#grant && bearer(this.#grant.token) === used) this.#refused = used;
  }

  watch(changed: () => void): () => void {
    this.#changed = changed;
    const timer = setInterval(() => (this.#unsaved ? this.#refresh() : this.#load()).catch(ignore), WATCH_MS).unref();
    return () => clearInterval(timer);
  }

  #needsRefresh({ token, refreshToken, revoked }: Grant): boolean {
    return bearer(token) === this.#refused || (refreshToken && !revoked ? isDue(token) : isExpired(token));
  }

  async #freshHeader(): Promise<string | undefined> {
    if (!this.#grant) await this.#load().catch((error) => Promise.reject(this.#explain(error)));
    if (!this.#grant && this.auth.optional) return undefined;
    if (!this.#grant) throw this.#loginRequired('The gateway has not signed in to this server.');
    try {
      if (this.#failure && Date.now() < this.#failure.until) throw this.#failure.error;
      if (this.#needsRefresh(this.#grant)) await this.#refresh();
    } catch (error) {
      // A token that is due for renewal still serves until it expires.
      const { token } = this.#grant;
      if (isExpired(token) || bearer(token) === this.#refused) throw error;
    }
    return bearer(this.#grant.token);
  }

  #load = singleFlight(async () => {
    const before = this.#grant;
    const stored = await this.store.read();
    // A refresh that ended during the read has the later word.
    if (this.#grant === before) this.#adopt(stored);
  });

  #adopt(grant: Grant | undefined): void {
    const changed = this.#loaded && grant?.id !== this.#grant?.id;
    if (grant && grant.token.access !== this.#grant?.token.access) {
      const fresh = [grant.token.access, grant.refreshToken ?? '', grant.client.client_secret ?? ''];
      this.secrets = [...fresh, ...this.secrets.slice(0, 6)];
      this.#failure = undefined;
    }
    this.#grant = grant;
    this.#loaded = true;
    if (changed) this.#changed();
  }

  #refresh = singleFlight(async () => {
    try {
      await this.store.exclusively(async () => {
        const stored = await this.store.read();
        if (!stored) throw this.#loginRequired('The grant is gone.');
        // Another process may have refreshed, or a person logged in, while we waited for the lock.
        const unsaved = this.#unsaved?.id === stored.id ? this.#unsaved : undefined;
        this.#unsaved = unsaved ?? (this.#needsRefresh(stored) ? await this.#exchange(stored) : undefined);
        if (this.#unsaved) await this.store.write(this.#unsaved);
        this.#adopt(this.#unsaved ?? stored);
        this.#unsaved = this.#refused = undefined;
      });
    } catch (error) {
      this.#failure = { error: this.#explain(error), until: Date.now() + RETRY_MS };
      throw this.#failure.error;
    }
  });

  async #exchange(grant: Grant): Promise<Grant> {
    const { authority, client, refreshToken, revoked } = grant;
    if (!refreshToken || revoked) throw this.#loginRequired('The grant has run out.');
    const { refreshAuthorization } = await oauthHelpers();
    const configured = client.client_id === this.auth.clientId;
    const askedAt = Date.now();
    try {
      const tokens = await refreshAuthorization(authority.url, {
        ...authority,
        clientInformation: configured ? { ...client, client_secret: this.auth.clientSecret } : client,
        refreshToken,
        fetchFn: boundedFetch,
      });
      return { ...grant, token: tokenFrom(tokens, askedAt), refreshToken: tokens.refresh_token };
    } catch (error) {
      if (!isFinalRefusal(error)) throw error;
      const { code } = error as { code: string };
      if (code === 'invalid_grant') await this.store.write({ ...grant, revoked: true });
      throw this.#loginRequired(`The authorization server refused to refresh the grant (${code}).`);
    }
  }

  async #noteWanted(scope: string | undefined): Promise<void> {
    const { computeScopeUnion } = await oauthHelpers();
    const union = (grant: Grant | undefined) => computeScopeUnion(grant?.wantedScope, scope);
    if (union(this.#grant) === this.#grant?.wantedScope) return;
    await this.store.exclusively(async () => {
      const stored = await this.store.read();
      if (stored) await this.store.write({ ...stored, wantedScope: union(stored) });
    });
  }

  #explain(cause: unknown): GatewayError {
    const error = tokenFailure(cause);
    const lacksRemedy = error.code === 'login-required' && !error.message.includes(this.loginCommand);
    return lacksRemedy ? this.#loginRequired(error.message) : error;
  }

  #loginRequired(reason: string): GatewayError {
    return new GatewayError('login-required', `${reason} Run: ${this.loginCommand}`);
  }
}
