// A session is the gateway's dealings with one server under one credential: a link, and the tool list read through it.
// Sessions share no connection with each other, and no error leaves one with a credential in its text.
import { randomUUID } from 'node:crypto';
import { Cancellation } from '../async/cancellation.js';
import { RefCount } from '../async/ref-count.js';
import { type Credential, withCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import { redact, redactError } from '../base/secrets.js';
import type { Tool } from '../catalog/tool.js';
import { connect } from '../mcp/connect.js';
import type { Connection, ConnectionHost } from '../mcp/connection.js';
import { Link, type OpenLink } from './link.js';
import { ToolWatch } from './tool-watch.js';
import type { Upstream } from './upstream.js';

/** Long enough for `npx` to download a server, however short the call timeout is. */
const OPEN_TIMEOUT_MS = 60_000;
const LONGEST_RETRY_MS = { remote: 5000, command: 30_000 };

export interface SessionOptions {
  /** The caller's credential, where the session forwards one. */
  credential?: Credential;
  /** Whose session it is, where it is in the pool. */
  owner?: string;
  /** It is a Tool-Session, which ends with its first connection, so that its calls never run without its state. */
  pinned?: boolean;
  /** The values that are sent in place of a caller's credential, to list the tools. */
  discovery?: Record<string, string>;
  /** Whether the session reads a tool list of its own. */
  lists: boolean;
  retriesInBackground(failure: GatewayError | undefined): boolean;
  changed?(error?: GatewayError): void;
  listed?(isNew: boolean): void;
}

export function toolSessionLost(): GatewayError {
  const detail =
    'You have no such Tool-Session here: it has ended, or another replica holds it. Open a new one and start the sequence again.';
  return new GatewayError('session-lost', detail);
}

export function stateLost(): GatewayError {
  const detail =
    'Your session with this server has ended, and any state that earlier calls left in it is gone. Set it up again; your ' +
    'next call gets a new session. If a full pool ends sessions often, raise limits.children or limits.sessions.';
  return new GatewayError('session-lost', detail);
}

/** The call for which a session is used. A `Call` is one. */
interface Purpose {
  readonly operation: { readonly tool: Tool | undefined };
  readonly request: { readonly caller: { readonly id: string | undefined } };
}

export class Session {
  /** Calls that hold this session. It is not closed or evicted while there are any. */
  readonly refs: RefCount;
  readonly link: Link;
  readonly tools: ToolWatch;
  /** The connection on which a call has chosen a context. It is kept past its end, until the caller has been told. */
  contextLink: OpenLink | undefined;
  #forwarded: Record<string, string> | undefined;

  constructor(
    private readonly host: Upstream,
    readonly options: SessionOptions,
    onIdle?: () => void,
  ) {
    const { endpoint, timeout } = host.config;
    this.refs = new RefCount(onIdle);
    this.#forwarded = options.credential?.values ?? options.discovery;
    this.link = new Link({
      open: (cancellation, lost) => this.#open(cancellation, lost),
      openWithinMs:
        'url' in endpoint ? Math.min(OPEN_TIMEOUT_MS, Math.max(timeout, 10_000)) : Math.max(timeout, OPEN_TIMEOUT_MS),
      longestRetryMs: LONGEST_RETRY_MS['url' in endpoint ? 'remote' : 'command'],
      retriesInBackground: options.retriesInBackground,
      changed: (error) => options.changed?.(error),
    });
    this.tools = new ToolWatch({
      connected: async (work) => {
        if (!this.link.current) return;
        const cancellation = new Cancellation();
        const timedOut = () => new GatewayError('upstream-timeout', 'The server did not answer in time.');
        const working = this.use(cancellation, (connection) => work(connection, cancellation));
        await cancellation.within(host.config.timeout, timedOut, working);
      },
      intern: (list) => host.catalogs.kept.intern(list),
      listed: (isNew) => options.listed?.(isNew),
      failed: (error) =>
        host.notice('warn', `The tools could not be listed again. ${GatewayError.from(error).message}`),
    });
  }

  /** What calls may have left in the present connection. It ends with the connection. */
  get state(): OpenLink['state'] {
    return this.link.current?.state;
  }

  get mayHoldState(): boolean {
    return this.options.pinned ? this.link.current !== undefined : this.state !== undefined;
  }

  get hasLostContext(): boolean {
    return this.contextLink !== undefined && this.contextLink !== this.link.current;
  }

  /** Runs `work` on the connection, which it opens if need be. `call` is absent for the gateway's own requests. */
  async use<Result>(
    cancellation: Cancellation,
    work: (connection: Connection) => Promise<Result>,
    call?: Purpose,
  ): Promise<Result> {
    if (this.options.pinned && !this.link.current) throw toolSessionLost();
    const link = this.link.current ?? (await this.link.acquire(cancellation));
    // On a new connection, the call would act on the server's default cluster or account in place of the chosen one.
    if (call && this.hasLostContext) {
      this.contextLink = undefined;
      throw stateLost();
    }
    const tool = call?.operation.tool;
    const leavesState = tool?.leavesState && link.connection.stateful;
    // The state is noted before the call is sent, so that no read which overlaps the call is taken for a clean one.
    if (leavesState) link.stateCalls++;
    if (leavesState && !this.host.config.sharedSession)
      link.state ??= { id: randomUUID(), caller: call?.request.caller.id };
    link.refs.retain();
    try {
      const result = await work(link.connection);
      link.hasServed = true;
      if (link.state && tool?.choosesContext) this.contextLink = link;
      return result;
    } catch (caught) {
      if (leavesState && cancellation.reason) link.stateCalls--;
      const error = this.#explain(GatewayError.from(caught));
      const pauseMs = error.facts.upstream?.retryAfterMs;
      if (pauseMs) this.host.pauses.begin(this.host.identityOf(this.options.credential), pauseMs);
      throw error;
    } finally {
      // What was read in another context must not be served, even where writes are set to drop no entries.
      if (link.state && tool?.choosesContext && !tool.cache) link.state.id = randomUUID();
      link.refs.release();
    }
  }

  /**
   * Replaces the connection if a question on it could not be told from that of another call. It stays where that would
   * lose state: a job whose question cannot be delivered fails loudly, but one that runs on the wrong cluster does not.
   */
  async ensureClean(owner: string | undefined): Promise<void> {
    const link = this.link.current;
    if (!link || this.options.pinned || (await link.connection.isCleanFor(owner))) return;
    if (link === this.link.current && link.stateCalls === 0) this.link.retire();
  }

  get #authorizer() {
    const { credential } = this.options;
    return (credential && this.host.tokenExchange?.authorizerFor(credential)) ?? this.host.ownCredential;
  }

  #secrets(): string[] {
    return [...this.host.config.secrets, ...Object.values(this.#forwarded ?? {}), ...(this.#authorizer?.secrets ?? [])];
  }

  async #open(cancellation: Cancellation, lost: ConnectionHost['lost']): Promise<Connection> {
    const { host, options } = this;
    const connectionHost: ConnectionHost = {
      limits: host.limits,
      memory: host.memory,
      authorizer: this.#authorizer,
      redact: (text) => redact(text, this.#secrets()),
      notice: (level, message) => host.notice(level, message),
      toolsChanged: () => options.lists && this.tools.invalidate(),
      lost: (error) => lost(this.#explain(error)),
    };
    let connection: Connection | undefined;
    try {
      connection = await this.#connect(connectionHost, cancellation);
      if (!options.lists) return connection;
      connection.watchTools();
      await this.tools.read(connection, cancellation);
      return connection;
    } catch (caught) {
      await connection?.close();
      throw this.#explain(GatewayError.from(caught));
    }
  }

  async #connect(connectionHost: ConnectionHost, cancellation: Cancellation): Promise<Connection> {
    const { config, recorder, replayer } = this.host;
    if (replayer) return replayer();
    const connection = await connect(
      withCredential(config.endpoint, this.#forwarded),
      config.tools,
      connectionHost,
      cancellation,
    );
    return (
      recorder?.watch(connection, { redact: connectionHost.redact, explain: (error) => this.#explain(error) }) ??
      connection
    );
  }

  /** Takes credentials out of an error, and blames the caller for a denial only where the credential was theirs. */
  #explain(raw: GatewayError): GatewayError {
    const error = redactError(raw, this.#secrets());
    if (error.code !== 'upstream-denied' || this.options.credential || this.host.replayer) return error;
    const { auth } = this.host.config;
    const advice =
      !auth || (auth.type === 'oauth' && auth.optional && !this.host.identityOf(undefined))
        ? 'Give the gateway a credential with "headers" (--header), forward each caller\'s with "auth": "passthrough" (--passthrough), or set "auth": "oauth" or "client_credentials"; OAuth needs mcp-rest login once.'
        : "That was the gateway's own credential, not the caller's. Check the server's auth settings.";
    return new GatewayError('upstream-error', `${error.message} ${advice}`, {
      upstream: error.facts.upstream,
      outcome: error.outcome,
      linkFailed: error.facts.linkFailed,
    });
  }
}
