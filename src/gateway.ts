import { isDeepStrictEqual } from 'node:util';
import { settlesWithin } from './async/promises.js';
import { ANYONE } from './auth/caller.js';
import { Callers } from './auth/callers.js';
import { ownCredential } from './auth/own-credential.js';
import { GatewayError } from './base/errors.js';
import type { Events, Origin } from './base/events.js';
import { lazy } from './base/lazy.js';
import type { Services } from './call/call.js';
import { findTool, findUpstream } from './call/lookup.js';
import { Pipeline } from './call/pipeline.js';
import type { Config, ServerConfig } from './config/config.js';
import type { Limits } from './config/schema.js';
import { Contract } from './contract/contract.js';
import { Jobs } from './jobs/jobs.js';
import { MemoryBudget } from './memory/budget.js';
import type { Change } from './openapi/drift.js';
import { serverId } from './store/keys.js';
import { openStore } from './store/open.js';
import type { Store } from './store/store.js';
import { AuditTrail } from './telemetry/audit.js';
import type { Tracing } from './telemetry/tracing.js';
import { tracingIfConfigured } from './telemetry/tracing-loader.js';
import { STARTING_MS } from './upstream/link.js';
import { keepsEntries } from './upstream/reload.js';
import { Upstream } from './upstream/upstream.js';
import { Usage } from './usage/usage.js';

/** Settings that a running process cannot change. */
const FIXED = ['listen', 'store', 'redis', 'stateDir', 'limits'] as const;
/** Time for the calls that a shutdown cuts off to record how they ended. */
const RECORD_OUTCOMES_MS = 1500;

/** Connects the config, the store, the servers and the pipeline. It knows nothing of HTTP or the command line. */
export class Gateway implements Services {
  readonly limits: Limits;
  readonly memory: MemoryBudget;
  readonly pipeline: Pipeline;
  readonly jobs: Jobs;
  readonly usage: Usage;
  upstreams: ReadonlyMap<string, Upstream>;
  phase: 'starting' | 'ready' | 'draining' = 'starting';
  /** Servers that a reload has replaced, and that still have calls to finish. */
  #retiring = new Set<Upstream>();

  private constructor(
    public config: Config,
    public callers: Callers,
    public contract: Contract | undefined,
    readonly store: Store,
    readonly events: Events,
    readonly tracing: Tracing | undefined,
    private readonly audit: AuditTrail,
  ) {
    this.limits = config.limits;
    this.memory = new MemoryBudget(config.limits);
    this.upstreams = new Map(config.servers.map((server) => [server.name, this.#build(server, config)]));
    this.pipeline = new Pipeline(this);
    this.jobs = new Jobs(this, this.pipeline);
    this.usage = new Usage(store, events, () => this.config.servers);
    store.cache.serversWithWrites = () => this.#serversWithWrites();
  }

  static async open(config: Config, events: Events): Promise<Gateway> {
    const contract = Contract.load(config);
    const audit = new AuditTrail(events);
    audit.configure(config.audit);
    const [callers, tracing] = [await Callers.from(config.callers), await tracingIfConfigured(events)];
    for (const message of config.warnings) events.emit('notice', { level: 'warn', message });
    return new Gateway(config, callers, contract, await openStore(config, events), events, tracing, audit);
  }

  /** Whether tools stand at /{tool}, with no server in the path. */
  get soleServer(): boolean {
    return this.config.soleServer;
  }

  /** Starts all servers at once, and becomes ready without waiting long for a slow one. */
  async start(): Promise<void> {
    await settlesWithin(
      Promise.all([...this.upstreams.values()].map((upstream) => upstream.startServing())),
      STARTING_MS,
    );
    if (this.phase === 'starting') this.phase = 'ready';
  }

  /**
   * Builds what the new config needs, swaps it in at once, and closes the replaced servers when their calls have ended.
   * A server keeps its connection unless the way to reach it has changed.
   */
  async reload(wanted: Config): Promise<void> {
    const { config: old, callers } = this;
    const ignored = FIXED.filter((key) => !isDeepStrictEqual(old[key], wanted[key]));
    const newCallers = isDeepStrictEqual(old.callers, wanted.callers) ? callers : await Callers.from(wanted.callers);
    if (this.phase === 'draining') return;

    const before = this.upstreams;
    const touched = wanted.servers.filter((server) => !isDeepStrictEqual(server, before.get(server.name)?.config));
    const config = { ...wanted, ...Object.fromEntries(FIXED.map((key) => [key, old[key]])) };
    // Building can fail, so nothing is changed before it is done.
    const contract = Contract.load(config);
    const after = new Map(
      wanted.servers.map((server) => {
        const known = before.get(server.name);
        return [server.name, known?.canAdopt(server) ? known : this.#build(server, config)];
      }),
    );
    this.audit.configure(config.audit);
    [this.config, this.callers, this.contract, this.upstreams] = [config, newCallers, contract, after];
    for (const server of touched) after.get(server.name)?.adopt(server);
    for (const [name, upstream] of after) if (upstream !== before.get(name)) upstream.start();
    for (const [name, upstream] of before) if (upstream !== after.get(name)) this.#retire(upstream);
    // Going back to an earlier config must not bring back its entries: writes may not have been watched since.
    for (const server of touched) {
      const earlier = old.servers.find(({ name }) => name === server.name);
      if (!keepsEntries(earlier, server)) this.store.cache.drop(serverId(server));
    }

    this.events.emit('reload', {});
    this.events.emit('notice', { level: 'info', message: 'The config was reloaded.' });
    for (const message of config.warnings) this.events.emit('notice', { level: 'warn', message });
    if (ignored.length > 0) {
      this.events.emit('notice', { level: 'warn', message: `Changes to ${ignored.join(' and ')} need a restart.` });
    }
  }

  /** Drops the entries of this gateway's servers, of one, or of one tool. False means that other processes learn of it later. */
  async purge(origin: Origin, server?: string, tool?: string): Promise<boolean> {
    // A purge of a misspelt name must not look like one that worked. Callers' own lists may hold more tools than ours.
    const upstream = server === undefined ? undefined : findUpstream(this.upstreams, server, ANYONE);
    const catalog = upstream?.takesCallerCredentials ? undefined : upstream?.catalog;
    if (tool && catalog && !catalog.allTools.has(tool)) findTool(catalog, tool, ANYONE);
    const configs = upstream ? [upstream.config] : this.config.servers;
    const dropped = await Promise.all(configs.map((config) => this.store.cache.drop(serverId(config), tool)));
    this.events.emit('purge', { ...origin, server, tool });
    return !dropped.includes(false);
  }

  /** How the servers' tools differ from the contract, if one is in force. */
  async contractDrift(
    catalogs = [...this.upstreams.values()].flatMap(({ catalog }) => catalog ?? []),
  ): Promise<Change[]> {
    return this.contract?.drift(catalogs) ?? [];
  }

  assertOpen(): void {
    if (this.phase === 'draining')
      throw new GatewayError('overloaded', 'The gateway is shutting down.', { retryAfterMs: 1000 });
  }

  /** Takes no more calls, and resolves when those that are running have ended. */
  async drain(): Promise<void> {
    this.phase = 'draining';
    await this.pipeline.refs.idle();
    await Promise.all([...this.upstreams.values()].map(({ refs }) => refs.idle()));
  }

  /** Gives the running calls `limits.drainTimeout` to finish, and then closes. */
  stop = lazy(async (): Promise<void> => {
    await settlesWithin(this.drain(), this.limits.drainTimeout);
    await this.close();
  });

  async close(): Promise<void> {
    this.phase = 'draining';
    await Promise.all([...this.upstreams.values(), ...this.#retiring].map((upstream) => upstream.close()));
    await settlesWithin(this.pipeline.refs.idle(), RECORD_OUTCOMES_MS);
    await this.usage.close();
    await Promise.all([this.store.close(), this.audit.close(), this.tracing?.close()]);
  }

  /** A server whose tools are unknown, or differ from caller to caller, counts as one that has a write. */
  #serversWithWrites(): string[] {
    return [...this.upstreams.values()]
      .filter(
        ({ takesCallerCredentials, catalog }) =>
          takesCallerCredentials || !catalog || [...catalog.allTools.values()].some((tool) => tool.invalidates),
      )
      .map(({ config }) => serverId(config));
  }

  #build(server: ServerConfig, config: Config): Upstream {
    return new Upstream(server, this.limits, ownCredential(server, config, this.store), this.events, this);
  }

  async #retire(upstream: Upstream): Promise<void> {
    this.#retiring.add(upstream);
    await upstream.refs.idle();
    await upstream.close();
    this.#retiring.delete(upstream);
  }
}
