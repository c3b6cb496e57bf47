// Decides which session a call runs in. One rule holds throughout: what one caller leaves in a session, such as a login
// or a chosen cluster, is never seen by another. So where a gateway has several callers, the session that they share only
// reads, and a call that could leave state there gets its caller a session of its own, for all its calls from then on.
import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import { type Caller, unauthenticated } from '../auth/caller.js';
import { type Credential, forwardedHeaders } from '../auth/passthrough.js';
import { recentlyUsed } from '../base/recently-used.js';
import { SessionPool } from './pool.js';
import { type Session, type SessionOptions, stateLost, toolSessionLost } from './session.js';
import type { Upstream } from './upstream.js';

const TOOL_SESSION = 'tool-session';
const MAX_LOST = 100_000;
/** Stands in a session's key for any caller, where callers are not kept apart. */
const SOLE_CALLER = { caller: { id: '' }, headers: {} };

/** All that decides which session a call belongs in. A `Call` is one. */
export interface SessionUser {
  readonly request: { readonly caller: Pick<Caller, 'id'>; readonly headers: IncomingHttpHeaders };
  readonly credential: Credential | undefined;
}

type PooledOptions = Pick<SessionOptions, 'credential' | 'owner' | 'pinned'>;

export class Sessions {
  readonly pool: SessionPool;
  /** The keys whose state has been lost, and whose caller has not been told yet. */
  #lost = recentlyUsed<true>(MAX_LOST);

  constructor(
    private readonly upstream: Upstream,
    private readonly create: (options: PooledOptions, onIdle: () => void) => Session,
  ) {
    const { config, limits } = upstream;
    this.pool = new SessionPool({
      size: 'url' in config.endpoint ? limits.sessions : limits.children,
      queue: limits.queue,
      idleMs: limits.idleTimeout,
      stateLost: (key) => this.#lost.set(key, true),
    });
  }

  /** Takes over from the sessions of a server that a reload replaces, so that their callers learn what they have lost. */
  succeed(replaced: Sessions): void {
    const { own } = replaced.upstream;
    const ownKey = this.#keyOf({ credential: undefined, request: SOLE_CALLER });
    for (const key of replaced.#lost.keys()) this.#lost.set(key, true);
    for (const { contextLink, options } of [own, ...replaced.pool.all()])
      if (contextLink && !options.pinned) this.#lost.set(options.owner ?? ownKey, true);
  }

  /** The user's session in the pool, if it has one. This opens nothing. */
  find(user: SessionUser): Session | undefined {
    return this.pool.size === 0 ? undefined : this.pool.find(this.#keyOf(user, user.request.headers[TOOL_SESSION]));
  }

  /**
   * Names the state that the user's next call would see, which is the empty string for none. It is undefined where the
   * call must pass the cache by: in a Tool-Session, and where the caller has yet to be told that its state is lost.
   */
  stateOf(user: SessionUser): string | undefined {
    if (user.request.headers[TOOL_SESSION] !== undefined) return undefined;
    const session = this.#usualSession(user);
    const isLost = session?.hasLostContext || (this.#lost.size > 0 && this.#lost.has(this.#keyOf(user)));
    return isLost ? undefined : (session?.state?.id ?? '');
  }

  /**
   * The session for a call. `isPrivate` says that the call must not run where other callers' calls do, if the server can
   * keep anything between calls. The caller must release the session's `refs` when it is done.
   */
  hold(user: SessionUser, isPrivate: boolean, cancellation: Cancellation): Awaitable<Session> {
    const id = user.request.headers[TOOL_SESSION];
    if (id !== undefined) {
      if (user.credential) this.upstream.tokenExchange?.admit(user.credential);
      const pinned = this.pool.holdExisting(this.#keyOf(user, id));
      if (pinned) return pinned;
      throw toolSessionLost();
    }
    const { own, config } = this.upstream;
    const usual = this.#usualSession(user);
    if (this.#lost.size > 0 && this.#lost.delete(this.#keyOf(user))) throw stateLost();
    if (usual !== own) return this.holdPooled(user, cancellation);
    if (!isPrivate || !this.#separatesCallers) return this.#holdShared();
    if ('command' in config.endpoint) return this.holdPooled(user, cancellation);
    // Only a connection shows whether a remote server keeps sessions.
    const choose = ({ connection }: { connection: { stateful: boolean } }) =>
      connection.stateful ? this.holdPooled(user, cancellation) : this.#holdShared();
    return own.link.current ? choose(own.link.current) : own.link.acquire(cancellation).then(choose);
  }

  /** The user's own session, which is made if need be. The caller must release its `refs` when it is done. */
  holdPooled(user: SessionUser, cancellation: Cancellation, id?: string): Awaitable<Session> {
    const { credential } = user;
    const { config } = this.upstream;
    if (credential) this.upstream.tokenExchange?.admit(credential);
    if (credential?.id === '' && 'command' in config.endpoint) {
      const headers = forwardedHeaders(config).join(', ');
      throw unauthenticated(`This server runs with your own credential. Send it in ${headers}.`);
    }
    const create = (onIdle: () => void) =>
      this.create({ credential, owner: this.#keyOf(user), pinned: id !== undefined }, onIdle);
    return this.pool.hold(this.#keyOf(user, id), create, cancellation);
  }

  /** Opens a session that only calls with `Tool-Session` run in, and resolves to its id. */
  async openToolSession(user: SessionUser, cancellation: Cancellation): Promise<string> {
    const id = randomUUID();
    const session = await this.holdPooled(user, cancellation, id);
    try {
      await session.link.acquire(cancellation);
      return id;
    } catch (error) {
      this.pool.remove(this.#keyOf(user, id));
      return await this.upstream.rethrow(error, user.credential);
    } finally {
      session.refs.release();
    }
  }

  /** Says whether the user had this session. Calls that are running in it finish first. */
  endToolSession(user: SessionUser, id: string): boolean {
    const key = this.#keyOf(user, id);
    if (!this.pool.find(key)) return false;
    this.pool.remove(key);
    return true;
  }

  get #separatesCallers(): boolean {
    return this.upstream.hasSeveralCallers && !this.upstream.config.sharedSession;
  }

  /** A Tool-Session's id is of use only to the caller who opened it, with the same forwarded credential. */
  #keyOf({ request, credential }: SessionUser, id?: string | string[]): string {
    const caller = id !== undefined || this.#separatesCallers ? request.caller.id : '';
    return `${credential?.id}\n${id === undefined ? '' : `#${id}`}\n${caller}`;
  }

  #holdShared(): Session {
    const { own } = this.upstream;
    own.refs.retain();
    return own;
  }

  /** Before a reload added callers, the only caller's session with a credential was known by that credential alone. */
  #endUnseparated(user: SessionUser): void {
    const key = this.#keyOf({ credential: user.credential, request: SOLE_CALLER });
    const state = this.pool.find(key)?.state;
    if (!state || state.caller !== user.request.caller.id) return;
    this.pool.remove(key);
    this.#lost.set(this.#keyOf(user), true);
  }

  /** The session that the user's next call would run in. It is undefined for a credential that has none yet. */
  #usualSession(user: SessionUser): Session | undefined {
    const { own } = this.upstream;
    const session = this.find(user) ?? (user.credential ? undefined : own);
    if (user.credential && this.pool.size > 0 && this.#separatesCallers) this.#endUnseparated(user);
    const state = session?.state;
    // A reload can bring new callers to a session in which the only caller until then has left state.
    if (state && (state.caller !== user.request.caller.id || (session === own && this.#separatesCallers))) {
      session.contextLink = undefined;
      session.link.retire();
      if (session === own) own.link.connect();
      this.#lost.set(this.#keyOf({ ...user, request: { caller: { id: state.caller }, headers: {} } }), true);
    }
    return session;
  }
}
