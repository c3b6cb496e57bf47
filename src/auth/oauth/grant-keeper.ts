import { type Awaitable, ignore, singleFlight } from '../../async/promises.js';
import { GatewayError } from '../../base/errors.js';
import { clip } from '../../base/text.js';
import type { OAuthConfig } from '../../config/config.js';
import type { OwnCredential } from '../own-credential.js';
import { isSameIssuer } from './discovery.js';
import type { Grant } from './grant.js';
import type { GrantStore } from './grant-store.js';
import { Renewal } from './renewal.js';
import { tokenFetch } from './token-fetch.js';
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

/** Keeps a login's access token fresh, with one refresh however many calls and processes need it. */
export class GrantKeeper implements OwnCredential {
  secrets: string[] = [];
  #grant: Grant | undefined;
  #loaded = false;
  /** A refresh that could not be saved. Its refresh token is the only one that still works. */
  #unsaved: Grant | undefined;
  /** The header that the upstream last answered with 401. */
  #refused: string | undefined;
  #renewal = new Renewal(
    () => this.store.exclusively(() => this.#refresh()),
    (cause) => this.#explain(cause),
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

  watch(changed: () => void): () => Promise<void> {
    this.#changed = changed;
    const look = () => (this.#unsaved ? this.#renewal.ensure(() => false) : this.#load());
    const timer = setInterval(() => look().catch(ignore), WATCH_MS).unref();
    return () => {
      clearInterval(timer);
      // Exiting between a refresh and its saving would lose a rotating grant.
      return this.#renewal.ended();
    };
  }

  #serves(): boolean {
    const token = this.#grant?.token;
    return token !== undefined && !isExpired(token) && bearer(token) !== this.#refused;
  }

  #needsRefresh({ token, refreshToken, revoked }: Grant): boolean {
    return bearer(token) === this.#refused || (refreshToken && !revoked ? isDue(token) : isExpired(token));
  }

  async #freshHeader(): Promise<string | undefined> {
    if (!this.#grant) await this.#load().catch((error) => Promise.reject(this.#explain(error)));
    if (this.#grant && this.#needsRefresh(this.#grant)) await this.#renewal.ensure(() => this.#serves());
    if (this.#grant) return bearer(this.#grant.token);
    if (this.auth.optional) return undefined;
    throw this.#loginRequired('The gateway has not signed in to this server.');
  }

  /** A grant from before `auth.issuer` was set to another counts as none. */
  async #read(): Promise<Grant | undefined> {
    const grant = await this.store.read();
    return grant && isSameIssuer(grant.authority.issuer, this.auth.issuer ?? grant.authority.issuer)
      ? grant
      : undefined;
  }

  #load = singleFlight(async () => {
    const before = this.#grant;
    const stored = await this.#read();
    // A refresh that ended during the read has the later word.
    if (this.#grant === before) this.#adopt(stored);
  });

  #adopt(grant: Grant | undefined): void {
    const changed = this.#loaded && grant?.id !== this.#grant?.id;
    if (grant && grant.token.access !== this.#grant?.token.access) {
      const fresh = [grant.token.access, grant.refreshToken ?? '', grant.client.client_secret ?? ''];
      this.secrets = [...fresh, ...this.secrets.slice(0, 6)];
      this.#renewal.forgetFailure();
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
      this.#refused = undefined;
    }
    this.#adopt(this.#unsaved ?? stored);
    this.#unsaved = undefined;
  }

  async #exchange(grant: Grant): Promise<Grant> {
    const { authority, client, refreshToken, revoked } = grant;
    if (!refreshToken || revoked) throw this.#loginRequired('The grant has run out.');
    const { refreshAuthorization } = await oauthHelpers();
    const clientInformation =
      client.client_id === this.auth.clientId ? { ...client, client_secret: this.auth.clientSecret } : client;
    const askedAt = Date.now();
    try {
      const tokens = await refreshAuthorization(authority.url, {
        ...authority,
        clientInformation,
        refreshToken,
        fetchFn: tokenFetch(clientInformation),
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
