import { settlesWithin } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import type { Callers } from '../auth/callers.js';
import { TokenExchange } from '../auth/oauth/token-exchange.js';
import type { OwnCredential } from '../auth/own-credential.js';
import { type Credential, isPerCaller } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { Events, Notice, ServerState } from '../base/events.js';
import { lazy } from '../base/lazy.js';
import type { Catalog } from '../catalog/catalog.js';
import { routeFindings } from '../catalog/routes.js';
import { longestKeptMs } from '../catalog/tool.js';
import type { Config, ServerConfig } from '../config/config.js';
import type { Limits } from '../config/schema.js';
import { MemoryBudget } from '../memory/budget.js';
import { Recorder } from '../recording/recorder.js';
import { Replayer } from '../recording/replayer.js';
import { endpointId, serverId } from '../store/keys.js';
import type { Store } from '../store/store.js';
import { Catalogs } from './catalogs.js';
import { KeptLists } from './kept-lists.js';
import { Pauses } from './pauses.js';
import { linkSettings } from './reload.js';
import { Session } from './session.js';
import { Sessions } from './sessions.js';
import { Slots } from './slots.js';

/** What a server needs of a running gateway. A sign-in, which only connects, has none. */
export interface UpstreamServices {
  readonly store: Store;
  readonly config: Config;
  readonly callers: Callers;
  readonly memory: MemoryBudget;
  /** During a reload, these are the servers from before it. At start-up there are none yet. */
  readonly upstreams: ReadonlyMap<string, Upstream> | undefined;
}

export class Upstream {
  readonly slots: Slots;
  /** Calls that still need this server, even if a reload has replaced it. */
  readonly refs = new RefCount();
  /** The session that callers share. Where each forwards a credential, it only lists the tools. */
  readonly own: Session;
  readonly sessions: Sessions;
  readonly catalogs: Catalogs;
  /** This process's writes: how many are running, and until when one whose outcome is unknown may still take effect. */
  readonly writes = { running: 0, unsettledUntil: 0 };
  readonly tokenExchange: TokenExchange | undefined;
  readonly memory: MemoryBudget;
  readonly recorder: Recorder | undefined;
  /** Gives what stands in for every connection, where the server is replayed. */
  readonly replayer: (() => Replayer) | undefined;
  readonly pauses = new Pauses();
  lastError: { error: GatewayError; at: Date } | undefined;
  #hadSeveralCallers: boolean;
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
    this.tokenExchange = services && TokenExchange.for(config, services.store);
    // A recording must hold the list that the server really gave.
    this.catalogs = new Catalogs(
      this,
      new KeptLists(endpointId(config), recording ? undefined : services?.store.toolLists),
    );
    this.slots = new Slots(
      config.concurrency,
      limits.queue,
      () => this.hasSeveralCallers || this.takesCallerCredentials,
    );
    this.own = new Session(this, {
      discovery: this.catalogs.discovery,
      lists: true,
      retriesInBackground: (failure) => !failure || !this.#listsOnlyForCallers(failure),
      changed: (error) => this.#report(error),
      listed: (isNew) => {
        this.catalogs.keep(this.own);
        if (isNew) this.#reportFindings();
      },
    });
    this.sessions = new Sessions(this, (options, onIdle) => {
      const lists = !options.credential || this.catalogs.listsFor(options.credential);
      const listed = () => this.catalogs.keep(session);
      const session: Session = new Session(
        this,
        { ...options, lists, listed, retriesInBackground: () => false },
        onIdle,
      );
      return session;
    });
    const replaced = services?.upstreams?.get(name);
    this.#hadSeveralCallers = replaced ? replaced.#hadSeveralCallers : false;
    if (replaced) this.sessions.succeed(replaced.sessions);
  }

  get name(): string {
    return this.config.name;
  }

  /** It stays true when a reload leaves one caller, who must go on finding its own session. */
  get hasSeveralCallers(): boolean {
    this.#hadSeveralCallers ||= this.services?.callers.several ?? false;
    return this.#hadSeveralCallers;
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

  get catalog(): Catalog | undefined {
    return this.catalogs.shared;
  }

  /** What the shared catalog shows to be wrong with the server's list, its settings and the routes that lead to it. */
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
    await ((await this.catalogs.loadKept(undefined))
      ? settlesWithin(starting, this.catalogs.keptListWaitMs)
      : starting);
  }

  /** For a command that the cache may serve. Where the tools are known from before, only a call connects. */
  async startOnDemand(): Promise<void> {
    this.own.link.waitsForSlowStart = true;
    this.#watchLogins();
    if (!this.takesCallerCredentials && !(await this.catalogs.loadKept(undefined))) await this.start();
  }

  /** Whether this config can take effect without a new connection. */
  canAdopt(config: ServerConfig): boolean {
    return linkSettings(config) === linkSettings(this.config);
  }

  adopt(config: ServerConfig): void {
    this.config = config;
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

  async #dropIfDenied({ code, facts }: GatewayError, credential: Credential | undefined): Promise<void> {
    const cache = this.services?.store.cache;
    if (!cache || !this.config.caches || (code !== 'login-required' && facts.upstream?.status !== 401)) return;
    if (!credential) await cache.drop(serverId(this.config));
    // A credential that was never given a list has no entries, and anyone can make up any number of those.
    else if (await this.catalogs.loadKept(credential))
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
    if (!this.takesCallerCredentials || this.catalogs.discovery) return false;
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
