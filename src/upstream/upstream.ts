import type { Cancellation } from '../async/cancellation.js';
import { type Awaitable, settlesWithin } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { unauthenticated } from '../auth/caller.js';
import type { OwnCredential } from '../auth/own-credential.js';
import { type Credential, forwardedHeaders } from '../auth/passthrough.js';
import type { GatewayError } from '../base/errors.js';
import type { Events, Notice, ServerState } from '../base/events.js';
import type { Catalog, ToolList } from '../catalog/catalog.js';
import type { ServerConfig } from '../config/config.js';
import type { Limits } from '../config/schema.js';
import { canonicalText } from '../json/exact.js';
import { Catalogs } from './catalogs.js';
import { SessionPool } from './pool.js';
import { Session } from './session.js';
import { Slots } from './slots.js';

/** A server that is slow to list again is served from its last list. */
const RELIST_WAIT_MS = 2000;

/** The settings that take effect only on a new connection. A `lines` server's list comes from its `tools` setting. */
const linkSettings = ({ endpoint, auth, tools }: ServerConfig) =>
  canonicalText([endpoint, auth, endpoint.type === 'lines' && tools]);

/** One server: the gateway's own session with it, its callers' sessions, and the catalog that each one sees. */
export class Upstream {
  readonly slots: Slots;
  /** Calls that still need this server, even if a reload has replaced it. */
  readonly refs = new RefCount();
  readonly pool: SessionPool | undefined;
  readonly own: Session;
  lastError: { error: GatewayError; at: Date } | undefined;
  readonly catalogs: Catalogs;
  #reported: string | undefined;
  #stopWatching: (() => unknown) | undefined;

  constructor(
    public config: ServerConfig,
    readonly limits: Limits,
    readonly ownCredential: OwnCredential | undefined,
    private readonly events: Events,
  ) {
    const passthrough = config.auth?.type === 'passthrough' ? config.auth : undefined;
    this.catalogs = new Catalogs(config, limits);
    this.slots = new Slots(config.concurrency, limits.queue);
    this.own = new Session(this, {
      discovery: passthrough?.discovery,
      lists: true,
      retriesInBackground: (failure) => !failure || !this.#listsOnlyForCallers(failure),
      changed: (error) => this.#report(error),
      listed: () => this.#reportFindings(),
    });
    const size = 'url' in config.endpoint ? limits.sessions : limits.children;
    this.pool =
      passthrough &&
      new SessionPool({ size, queue: limits.queue, idleMs: limits.idleTimeout }, (credential, onIdle) => {
        const lists = this.#listsFor(credential);
        const listed = () => this.catalogs.lastLists.set(credential.id, session.tools.list);
        const session: Session = new Session(
          this,
          { credential, lists, listed, retriesInBackground: () => false },
          onIdle,
        );
        return session;
      });
  }

  get name(): string {
    return this.config.name;
  }

  get state(): ServerState {
    const { current, failure } = this.own.link;
    if (!failure) return current ? 'up' : 'starting';
    if (this.#listsOnlyForCallers(failure)) return 'per-caller';
    return failure.code === 'login-required' ? 'login-required' : 'down';
  }

  /** Calls that wait for a slot or for a session. */
  get queued(): number {
    return this.slots.queue.length + (this.pool?.waiting ?? 0);
  }

  /** The catalog that the gateway could list without a caller's credential. */
  get catalog(): Catalog | undefined {
    return this.own.tools.list && this.catalogs.of(this.own.tools.list);
  }

  /** Resolves when the server has listed its tools or failed once. */
  start(): Promise<void> {
    this.#stopWatching ??= this.ownCredential?.watch?.(() => this.own.link.restart());
    return this.own.link.connect();
  }

  /** Whether this config can take effect without a new connection. */
  canAdopt(config: ServerConfig): boolean {
    return linkSettings(config) === linkSettings(this.config);
  }

  adopt(config: ServerConfig): void {
    this.config = config;
    this.catalogs.adopt(config);
    this.slots.resize(config.concurrency);
    this.#reportFindings();
  }

  /** Whose results a call gets, for the cache: the caller's forwarded credential, or the gateway's own login. */
  identityOf(credential: Credential | undefined): string {
    return credential?.id ?? this.ownCredential?.identity ?? '';
  }

  /**
   * The catalog for a call to the tool `wanted`, where it can be had without opening a session. A list that has outlived
   * its session is trusted only for a cached tool, because any other call opens a session anyway.
   */
  knownCatalog(credential: Credential | undefined, wanted: string): Catalog | undefined {
    const session = credential && this.#listsFor(credential) ? this.pool?.find(credential.id) : this.own;
    const list = session ? session.tools.list : credential && this.catalogs.lastLists.get(credential.id);
    const catalog = list && this.catalogs.of(list);
    const tool = catalog?.tools.get(wanted);
    if (!tool || !(session || tool.cache)) return undefined;
    if (session?.tools.stale && session.link.current) session.tools.refresh();
    return catalog;
  }

  /** The session for a caller's credential. The caller must release its `refs` when it is done. */
  hold(credential: Credential | undefined, cancellation: Cancellation): Awaitable<Session> {
    if (!this.pool || !credential) {
      this.own.refs.retain();
      return this.own;
    }
    if (credential.id === '' && 'command' in this.config.endpoint) {
      throw unauthenticated(
        `This server runs with your own credential. Send it in ${forwardedHeaders(this.config).join(', ')}.`,
      );
    }
    return this.pool.hold(credential, cancellation);
  }

  /** A stale list is read again first, unless it holds the tool that is `wanted`: then the call goes on beside that. */
  catalogFor(session: Session, cancellation: Cancellation, wanted?: string): Awaitable<Catalog> {
    const { tools, link } = session.options.lists ? session : this.own;
    const current = () => this.catalogs.of(tools.list as ToolList);
    if (!tools.list) return link.acquire(cancellation).then(current, (error) => this.#lastCatalog(session, error));
    if (!tools.stale || !link.current) return current();
    const refreshed = tools.refresh();
    if (wanted !== undefined && current().tools.has(wanted)) return current();
    return cancellation.race(settlesWithin(refreshed, RELIST_WAIT_MS)).then(current);
  }

  /** The catalog for someone who is looking rather than calling. With no credential, that is the gateway's own. */
  async browse(credential: Credential | undefined, cancellation: Cancellation): Promise<Catalog> {
    const needsCaller = () => credential && this.state === 'per-caller';
    if (!credential?.id && !needsCaller()) {
      try {
        return await this.catalogFor(this.own, cancellation);
      } catch (error) {
        if (!needsCaller()) throw error;
      }
    }
    const session = await this.hold(credential, cancellation);
    try {
      return await this.catalogFor(session, cancellation);
    } finally {
      session.refs.release();
    }
  }

  notice(level: Notice['level'], message: string): void {
    this.events.emit('notice', { level, message, server: this.name });
  }

  async close(): Promise<void> {
    await Promise.all([this.own.link.close(), this.pool?.close()]);
    // This waits for a token refresh, whose rotated grant must be saved.
    await this.#stopWatching?.();
  }

  /** Whether a caller gets the list that its own credential yields, and not the gateway's. */
  #listsFor({ id }: Credential): boolean {
    const { auth } = this.config;
    return auth?.type === 'passthrough' && (!auth.discovery || (this.own.tools.private && id !== ''));
  }

  /** Whether the failure shows a server that is running, but lists its tools only for a caller's credential. */
  #listsOnlyForCallers({ facts, message }: GatewayError): boolean {
    const { auth } = this.config;
    if (auth?.type !== 'passthrough' || auth.discovery) return false;
    const { status = 0, code } = facts.upstream ?? {};
    return (
      [400, 401, 403].includes(status) || (code !== undefined && status < 500) || message.includes('exited with code')
    );
  }

  /** With the list that it had before, a caller can still get its cached and recorded results during an outage. */
  #lastCatalog(session: Session, error: GatewayError): Catalog {
    const { credential } = session.options;
    const list = error.code === 'upstream-unavailable' && credential && this.catalogs.lastLists.get(credential.id);
    if (!list) throw error;
    return this.catalogs.of(list);
  }

  #report(error: GatewayError | undefined): void {
    const { name: server, state } = this;
    if (error && state !== 'per-caller') this.lastError = { error, at: new Date() };
    // Each failed retry would otherwise say the same again.
    const report = `${state} ${error?.code}`;
    if (report !== this.#reported) this.events.emit('server', { server, state, error });
    this.#reported = report;
  }

  #reportFindings(): void {
    if (this.catalog) this.catalogs.examine(this.catalog, ({ level, message }) => this.notice(level, message));
  }
}
