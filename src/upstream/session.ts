// A session is the gateway's dealings with one server under one credential: a link, and the tool list read through it.
// Sessions share nothing with each other, and no error leaves one with a credential in its text.
import { Cancellation } from '../async/cancellation.js';
import { RefCount } from '../async/ref-count.js';
import { type Credential, withCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import { redact, redactError } from '../base/secrets.js';
import { connect } from '../mcp/connect.js';
import type { Connection, ConnectionHost } from '../mcp/connection.js';
import { Link } from './link.js';
import { ToolWatch } from './tool-watch.js';
import type { Upstream } from './upstream.js';

/** Long enough for `npx` to download a server, however short the call timeout is. */
const OPEN_TIMEOUT_MS = 60_000;
const LONGEST_RETRY_MS = { remote: 5000, command: 30_000 };

export interface SessionOptions {
  /** The caller's credential, where the session forwards one. */
  credential?: Credential;
  /** The values that are sent in place of a caller's credential, to list the tools. */
  discovery?: Record<string, string>;
  /** Whether the session reads a tool list of its own. */
  lists: boolean;
  retriesInBackground(failure: GatewayError | undefined): boolean;
  changed?(error?: GatewayError): void;
  listed?(): void;
}

export class Session {
  /** Calls that hold this session. It is not closed or evicted while there are any. */
  readonly refs: RefCount;
  readonly link: Link;
  readonly tools: ToolWatch;
  /** The vendor has asked that no call be made with this credential before this time. */
  pausedUntil = 0;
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
      intern: (list) => host.catalogs.intern(list),
      changed: () => options.listed?.(),
      failed: (error) =>
        host.notice('warn', `The tools could not be listed again. ${GatewayError.from(error).message}`),
    });
  }

  async use<Result>(cancellation: Cancellation, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const link = this.link.current ?? (await this.link.acquire(cancellation));
    link.refs.retain();
    try {
      const result = await work(link.connection);
      link.hasServed = true;
      return result;
    } catch (caught) {
      const error = this.#explain(GatewayError.from(caught));
      const pauseMs = error.facts.upstream?.retryAfterMs;
      if (pauseMs) this.pausedUntil = Math.max(this.pausedUntil, Date.now() + pauseMs);
      throw error;
    } finally {
      link.refs.release();
    }
  }

  /** Replaces the connection if a question on it could not be told from that of a call which was abandoned. */
  async ensureClean(owner: string | undefined): Promise<void> {
    const link = this.link.current;
    if (!link?.connection.asksWithoutNamingCall || (await link.connection.isCleanFor(owner))) return;
    if (link === this.link.current) this.link.retire();
  }

  #secrets(): string[] {
    const { config, ownCredential } = this.host;
    return [...config.secrets, ...Object.values(this.#forwarded ?? {}), ...(ownCredential?.secrets ?? [])];
  }

  async #open(cancellation: Cancellation, lost: ConnectionHost['lost']): Promise<Connection> {
    const { host, options } = this;
    const connectionHost: ConnectionHost = {
      limits: host.limits,
      authorizer: host.ownCredential,
      redact: (text) => redact(text, this.#secrets()),
      notice: (level, message) => host.notice(level, message),
      toolsChanged: () => options.lists && this.tools.invalidate(),
      lost: (error) => lost(this.#explain(error)),
    };
    let connection: Connection | undefined;
    try {
      const endpoint = withCredential(host.config.endpoint, this.#forwarded);
      connection = await connect(endpoint, host.config.tools, connectionHost, cancellation);
      if (!options.lists) return connection;
      connection.watchTools();
      await this.tools.read(connection, cancellation);
      return connection;
    } catch (caught) {
      await connection?.close();
      const error = this.#explain(GatewayError.from(caught));
      // No call has run yet, so what the child last wrote holds nobody's data.
      const { diagnosis } = error.facts;
      throw diagnosis ? error.with({ diagnosis: undefined }, `${error.message} ${diagnosis}`) : error;
    }
  }

  /** Takes credentials out of an error, and blames the caller for a denial only where the credential was theirs. */
  #explain(raw: GatewayError): GatewayError {
    const error = redactError(raw, this.#secrets());
    if (error.code !== 'upstream-denied' || this.options.credential) return error;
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
