// One server: the session that its callers share, their own sessions, and the catalog that each of them sees. A catalog
// comes from an open session where there is one, and otherwise from the last list that the credential was given.
import type { Cancellation } from '../async/cancellation.js';
import { type Awaitable, settlesWithin } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { ANYONE } from '../auth/caller.js';
import type { Callers } from '../auth/callers.js';
import { TokenExchange } from '../auth/oauth/token-exchange.js';
import type { OwnCredential } from '../auth/own-credential.js';
import { type Credential, isPerCaller } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { Events, Notice, ServerState } from '../base/events.js';
import { lazy } from '../base/lazy.js';
import type { Catalog, ToolList } from '../catalog/catalog.js';
import { routeFindings } from '../catalog/routes.js';
import { longestKeptMs } from '../catalog/tool.js';
import type { Config, ServerConfig } from '../config/config.js';
import type { Limits } from '../config/schema.js';
import { canonicalText } from '../json/exact.js';
import { MemoryBudget } from '../memory/budget.js';
import { Recorder } from '../recording/recorder.js';
import { Replayer } from '../recording/replayer.js';
import { endpointId, serverId } from '../store/keys.js';
import type { Store } from '../store/store.js';
import { Catalogs } from './catalogs.js';
import { KeptLists } from './kept-lists.js';
import { Pauses } from './pauses.js';
import { Session } from './session.js';
import { Sessions, type SessionUser } from './sessions.js';
import { Slots } from './slots.js';

/** A server that is slow to list again is served from its last list. */
const RELIST_WAIT_MS = 2000;
/** Where a list is kept, start-up and documents wait only this long for the server's own. */
const KEPT_LIST_WAIT_MS = 500;

/** What a server needs of a running gateway. A sign-in, which only connects, has none. */
export interface UpstreamServices {
  readonly store: Store;
  readonly config: Config;
  readonly callers: Callers;
  readonly memory: MemoryBudget;
}

/** Takes over the hold on a session that was opened to list the tools, and must release it. */
type KeepSession = (refs: RefCount) => void;

/** The settings that take effect only on a new connection. A `lines` server's list comes from its `tools` setting. */
const linkSettings = ({ endpoint, auth, tools }: ServerConfig) =>
  canonicalText([endpoint, auth, endpoint.type === 'lines' && tools]);

/** The settings that decide which calls count as writes. */
const writeSettings = ({ caches, cache, invalidateOnWrite, tools }: ServerConfig) =>
  canonicalText([
    caches && [(cache || undefined)?.tools, invalidateOnWrite],
    Object.entries(tools).flatMap(([name, { readOnly, cache, invalidateOnWrite }]) =>
      (readOnly ?? cache ?? invalidateOnWrite) === undefined ? [] : [name, readOnly, Boolean(cache), invalidateOnWrite],
    ),
  ]);

/** Whether a reload may keep the server's entries. If it changes what counts as a write, one may have been missed. */
export const keepsEntries = (before: ServerConfig | undefined, after: ServerConfig): boolean =>
  before !== undefined &&
  linkSettings(before) === linkSettings(after) &&
  writeSettings(before) === writeSettings(after);

export class Upstream {
  readonly slots: Slots;
  /** Calls that still need this server, even if a reload has replaced it. */
  readonly refs = new RefCount();
  /** The session that callers share. Where each forwards a credential, it only lists the tools. */
  readonly own: Session;
  readonly sessions: Sessions;
  readonly catalogs: Catalogs;
  readonly keptLists: KeptLists;
  /** This process's writes: how many are running, and until when one whose outcome is unknown may still take effect. */
  readonly writes = { running: 0, unsettledUntil: 0 };
  readonly tokenExchange: TokenExchange | undefined;
  readonly memory: MemoryBudget;
  readonly recorder: Recorder | undefined;
  /** Gives what stands in for every connection, where the server is replayed. */
  readonly replayer: (() => Replayer) | undefined;
  readonly pauses = new Pauses();
  lastError: { error: GatewayError; at: Date } | undefined;
  #reported: string | undefined;
  #stopWatching: (() => unknown) | undefined;

  constructor(
    public config: ServerConfig,
    readonly limits: Limits,
    readonly ownCredential: OwnCredential | undefined,
    private readonly events: Events,
    private readonly services?: UpstreamServices,
  ) {
    const { name, recording } = config;
    this.memory = services?.memory ?? new MemoryBudget(limits);
    this.recorder = recording?.mode === 'record' ? new Recorder(recording.folder, name) : undefined;
    this.replayer = recording?.mode === 'replay' ? lazy(() => new Replayer(recording.folder, name)) : undefined;
    this.tokenExchange = TokenExchange.for(config);
    this.catalogs = new Catalogs(config, limits);
    // A recording must hold the list that the server really gave.
    this.keptLists = new KeptLists(endpointId(config), recording ? undefined : services?.store.toolLists);
    this.slots = new Slots(
      config.concurrency,
      limits.queue,
      () => this.hasSeveralCallers || this.takesCallerCredentials,
    );
    this.own = new Session(this, {
      discovery: this.#discovery,
      lists: true,
      retriesInBackground: (failure) => !failure || !this.#listsOnlyForCallers(failure),
      changed: (error) => this.#report(error),
      listed: (isNew) => {
        this.#keepList(this.own);
        if (isNew) this.#reportFindings();
      },
    });
    this.sessions = new Sessions(this, (options, onIdle) => {
      const lists = !options.credential || this.#listsFor(options.credential);
      const listed = () => this.#keepList(session);
      const session: Session = new Session(
        this,
        { ...options, lists, listed, retriesInBackground: () => false },
        onIdle,
      );
      return session;
    });
  }

  get name(): string {
    return this.config.name;
  }

  get hasSeveralCallers(): boolean {
    return this.services?.callers.several ?? false;
  }

  /** Whether the server sees each caller under a credential of its own, and so may show each one other tools. */
  get takesCallerCredentials(): boolean {
    return isPerCaller(this.config);
  }

  get state(): ServerState {
    const { current, failure } = this.own.link;
    // The gateway's own want of resources says nothing of the server.
    if (!failure || failure.code === 'overloaded') return current ? 'up' : 'starting';
    if (this.#listsOnlyForCallers(failure)) return 'per-caller';
    return failure.code === 'login-required' ? 'login-required' : 'down';
  }

  /** How many calls wait for a slot or for a session. */
  get queued(): number {
    return this.slots.waiting + this.sessions.pool.waiting;
  }

  /** The catalog that the gateway could list without a caller's credential, now or before it was restarted. */
  get catalog(): Catalog | undefined {
    const list = this.own.tools.list ?? this.keptLists.peek(this.#listOwnerOf(undefined));
    return list && this.catalogs.of(list);
  }

  /** What that catalog shows to be wrong with the server's list, its settings and the routes that lead to it. */
  get findings(): Notice[] {
    const { catalog } = this;
    return catalog ? [...catalog.findings, ...routeFindings(this.services?.config.routes ?? [], catalog)] : [];
  }

  /** Resolves when the server has listed its tools or failed once. */
  start(): Promise<void> {
    this.#watchLogins();
    return this.own.link.connect();
  }

  /** Like `start`, but resolves soon where the tools are known from before, since hits and documents need no more. */
  async startServing(): Promise<void> {
    const starting = this.start();
    await ((await this.#loadKept(undefined)) ? settlesWithin(starting, KEPT_LIST_WAIT_MS) : starting);
  }

  /** For a command that the cache may serve. Where the tools are known from before, only a call connects. */
  async startOnDemand(): Promise<void> {
    this.own.link.waitsForSlowStart = true;
    this.#watchLogins();
    if (!this.takesCallerCredentials && !(await this.#loadKept(undefined))) await this.start();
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

  /** Whose results a call gets: those of the caller's forwarded credential, or of the gateway's own login. */
  identityOf(credential: Credential | undefined): string {
    return credential?.id ?? this.ownCredential?.identity ?? '';
  }

  /** Names a forwarded credential's entries in the store, so that they can be dropped together. */
  credentialScope({ id }: Credential): string {
    return endpointId(this.config) + id;
  }

  /**
   * The catalog for a call to the tool `wanted`, where it can be had at once. A list that no open session vouches for is
   * trusted only for a cached tool, because any other call opens a session anyway.
   */
  catalogAtHand(user: SessionUser, wanted: string): Catalog | undefined {
    const session = this.listerOf(user);
    const list = session?.tools.list ?? this.keptLists.peek(this.#listOwnerOf(user.credential));
    const catalog = list && this.catalogs.of(list);
    const tool = catalog?.allTools.get(wanted);
    if (!tool || !(session?.tools.list || tool.cache)) return undefined;
    if (session?.tools.stale && session.link.current) session.tools.refresh();
    return catalog;
  }

  /**
   * The catalog for a call to the tool `wanted`. During an outage it comes from the kept list, so that the call can still
   * be served from an entry or a record. If finding it takes a session, `keep` is given the hold on that.
   */
  findCatalog(user: SessionUser, wanted: string, cancellation: Cancellation, keep: KeepSession): Awaitable<Catalog> {
    return (
      this.catalogAtHand(user, wanted) ??
      this.#loadKept(user.credential).then(
        (kept) => this.catalogAtHand(user, wanted) ?? this.#orKept(this.currentCatalog(user, cancellation, keep), kept),
      )
    );
  }

  /** The catalog that the server vouches for now. If that takes a session, `keep` is given the hold on it. */
  async currentCatalog(user: SessionUser, cancellation: Cancellation, keep: KeepSession): Promise<Catalog> {
    let session = this.listerOf(user);
    if (session !== this.own && !session?.tools.list) {
      const held = await this.sessions.holdPooled(user, cancellation);
      keep(held.refs);
      session = held.options.lists ? held : this.own;
    }
    const { tools, link } = session as Session;
    if (!tools.list) {
      await link.acquire(cancellation).catch((error) => this.rethrow(error, user.credential));
      // Only now can we know that the server's list is private, and that this caller needs its own.
      if (!this.listerOf(user)) return this.currentCatalog(user, cancellation, keep);
    } else if (tools.stale && link.current) await cancellation.race(settlesWithin(tools.refresh(), RELIST_WAIT_MS));
    return this.catalogs.of(tools.list as ToolList);
  }

  /** The server's present catalog, for someone who is looking rather than calling. */
  async browse(credential: Credential | undefined, cancellation: Cancellation): Promise<Catalog> {
    const list = async (credential: Credential | undefined) => {
      let held: RefCount | undefined;
      const user = { request: { caller: ANYONE, headers: {} }, credential };
      return this.currentCatalog(user, cancellation, (refs) => (held = refs)).finally(() => held?.release());
    };
    const needsCaller = () => credential && this.state === 'per-caller';
    if (credential?.id || needsCaller()) return list(credential);
    return list(undefined).catch((error) => (needsCaller() ? list(credential) : Promise.reject(error)));
  }

  /** Like `browse`, but with the kept list while the server is down or slow to start. */
  async browseKept(credential: Credential | undefined, cancellation: Cancellation): Promise<Catalog> {
    const kept = await this.#loadKept(credential?.id ? credential : undefined);
    const browsing = this.#orKept(this.browse(credential, cancellation), kept);
    const isListed = this.own.tools.list && !credential?.id;
    return !kept || isListed || (await settlesWithin(browsing, KEPT_LIST_WAIT_MS)) ? browsing : this.catalogs.of(kept);
  }

  /** The session whose list holds for this user. It is undefined for a credential that needs its own and has none. */
  listerOf(user: SessionUser): Session | undefined {
    const session = this.sessions.find(user);
    if (session?.options.lists) return session;
    return user.credential && this.#listsFor(user.credential) ? undefined : this.own;
  }

  /** Throws the error of a request. If the upstream denied the credential, its entries are dropped first. */
  async rethrow(error: unknown, credential: Credential | undefined): Promise<never> {
    await this.#dropIfDenied(GatewayError.from(error), credential);
    throw error;
  }

  notice(level: Notice['level'], message: string): void {
    this.events.emit('notice', { level, message, server: this.name });
  }

  async close(): Promise<void> {
    await Promise.all([this.own.link.close(), this.sessions.pool.close()]);
    // This waits for a token refresh, whose rotated grant must be saved.
    await this.#stopWatching?.();
  }

  get #discovery(): Record<string, string> | undefined {
    return this.config.auth?.type === 'passthrough' ? this.config.auth.discovery : undefined;
  }

  /** Whether a credential reads a list of its own, in place of the one that the discovery credential reads for all. */
  #listsFor({ id }: Credential): boolean {
    if (!this.#discovery) return true;
    return id !== '' && (this.own.tools.list ?? this.keptLists.peek(this.#listOwnerOf(undefined)))?.isPrivate === true;
  }

  #listOwnerOf(credential: Credential | undefined): string {
    return credential && this.#listsFor(credential) ? `caller ${credential.id}` : `own ${this.identityOf(undefined)}`;
  }

  /** A list that a session's state may have shaped would be wrong for the next session, so it is not kept. */
  #keepList(session: Session): void {
    const { credential } = session.options;
    if (session.mayHoldState || !(credential || session === this.own)) return;
    this.keptLists.save(this.#listOwnerOf(credential), session.tools.list as ToolList);
  }

  async #loadKept(credential: Credential | undefined): Promise<ToolList | undefined> {
    await this.ownCredential?.load?.();
    const own = credential && !this.#discovery ? undefined : await this.keptLists.load(this.#listOwnerOf(undefined));
    return credential ? this.keptLists.load(this.#listOwnerOf(credential)) : own;
  }

  #orKept(listing: Promise<Catalog>, kept: ToolList | undefined): Promise<Catalog> {
    return listing.catch((error: GatewayError) => {
      if (!kept || error.code !== 'upstream-unavailable') throw error;
      return this.catalogs.of(kept);
    });
  }

  async #dropIfDenied({ code, facts }: GatewayError, credential: Credential | undefined): Promise<void> {
    const cache = this.services?.store.cache;
    if (!cache || !this.config.caches || (code !== 'login-required' && facts.upstream?.status !== 401)) return;
    if (!credential) await cache.drop(serverId(this.config));
    // A credential that was never given a list has no entries, and anyone can make up any number of those.
    else if (await this.#loadKept(credential))
      await cache.dropCredential(this.credentialScope(credential), longestKeptMs(this.config));
  }

  /** After a new login the upstream sees another account, so no session of the old one may be used again. */
  #watchLogins(): void {
    this.#stopWatching ??= this.ownCredential?.watch?.(() => {
      for (const { link } of this.sessions.pool.all()) link.retire();
      this.own.link.restart();
    });
  }

  /** Whether the failure shows a server that is running, but lists its tools only for a caller's credential. */
  #listsOnlyForCallers({ facts, message }: GatewayError): boolean {
    if (!this.takesCallerCredentials || this.#discovery) return false;
    const { status = 0, code } = facts.upstream ?? {};
    return (
      [400, 401, 403].includes(status) || (code !== undefined && status < 500) || message.includes('exited with code')
    );
  }

  #report(error: GatewayError | undefined): void {
    const { name: server, state } = this;
    if (error && state !== 'per-caller') this.lastError = { error, at: new Date() };
    // Each failed retry would otherwise say the same again.
    const report = `${state} ${error?.code}`;
    if (report === this.#reported) return;
    this.#reported = report;
    this.events.emit('server', { server, state, error });
    if (error && !this.takesCallerCredentials) this.#dropIfDenied(error, undefined);
  }

  #reportFindings(): void {
    const { list } = this.own.tools;
    if (!list) return;
    const report = ({ level, message }: Notice) => this.notice(level, message);
    this.findings.forEach(report);
    this.catalogs.examine(this.catalogs.of(list), report);
  }
}
