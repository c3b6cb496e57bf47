// A link keeps one connection to a server open, and opens another with back-off when it is lost. At most one connection
// takes new calls at a time. A connection that has been replaced stays open until the calls on it have ended.
import { Cancellation } from '../async/cancellation.js';
import { backoffMs, settlesWithin } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { GatewayError, isCredentialDenied } from '../base/errors.js';
import type { Connection } from '../mcp/connection.js';

/** For this long a connection counts as starting and calls wait for it. After that they fail at once. */
export const STARTING_MS = 10_000;
const FIRST_RETRY_MS = 200;
/** A connection that lasted this long, or served a call, resets the back-off. */
const STABLE_MS = 5000;
/** This many losses in a row are reconnected at once, while calls wait. More than that is taken for a crash loop. */
const QUICK_RECONNECTS = 2;

export const stopped = () =>
  new GatewayError('upstream-unavailable', 'The server is being stopped.', { retryAfterMs: 1000 });

export interface LinkOptions {
  open(cancellation: Cancellation, lost: (error: GatewayError) => void): Promise<Connection>;
  openWithinMs: number;
  longestRetryMs: number;
  /** Whether to keep trying with no call waiting. */
  retriesInBackground(failure: GatewayError | undefined): boolean;
  changed(error?: GatewayError): void;
}

export interface OpenLink {
  readonly connection: Connection;
  /** A lost connection is closed when the last call on it has ended. */
  readonly refs: RefCount;
  readonly since: number;
  hasServed: boolean;
  /** Set once a call may have left state in the connection. No other state has the same id. */
  state?: { id: string; caller: string | undefined };
  /** How many calls may have left state that a caller relies on. One that its caller gave up on does not count. */
  stateCalls: number;
}

export class Link {
  current: OpenLink | undefined;
  /** Why the link is down. It is absent while the link is up or starting. */
  failure: GatewayError | undefined;
  /** Lets a call wait out a start of any length, as a person at a shell does for a first `npx` download. */
  waitsForSlowStart = false;
  #attempt: { since: number; cancellation: Cancellation; done: Promise<void> } | undefined;
  #failures = 0;
  #retryAt = 0;
  #retryTimer: NodeJS.Timeout | undefined;
  #draining = new Set<OpenLink>();
  #closed = false;

  constructor(private readonly options: LinkOptions) {}

  /** Resolves when the attempt to connect has succeeded or failed. */
  connect(): Promise<void> {
    if (this.current || this.#closed) return Promise.resolve();
    clearTimeout(this.#retryTimer);
    if (!this.#attempt) {
      const cancellation = new Cancellation();
      this.#attempt = { since: performance.now(), cancellation, done: this.#open(cancellation) };
    }
    return this.#attempt.done;
  }

  /** Resolves to the open connection. It waits for one that is starting, and throws at once while the server is down. */
  async acquire(cancellation: Cancellation): Promise<OpenLink> {
    if (this.#closed) throw stopped();
    const { failure } = this;
    if (failure && (this.options.retriesInBackground(failure) || performance.now() < this.#retryAt))
      throw this.#down(failure);
    const done = this.connect();
    const waitMs = (this.#attempt?.since ?? 0) + STARTING_MS - performance.now();
    await cancellation
      .race<unknown>(this.waitsForSlowStart ? done : settlesWithin(done, waitMs))
      .catch((reason: GatewayError) => {
        if (reason.code !== 'upstream-timeout') throw reason;
      });
    if (this.current) return this.current;
    if (this.failure) throw this.#down(this.failure);
    throw new GatewayError('upstream-unavailable', 'The server is still starting.', { retryAfterMs: 1000 });
  }

  /** Replaces the connection, as after a new login. Running calls finish on the old one. */
  async restart(): Promise<void> {
    await this.#attempt?.done;
    this.retire();
    this.failure = undefined;
    this.#failures = 0;
    await this.connect();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retryTimer);
    this.#attempt?.cancellation.cancel(stopped());
    await this.#attempt?.done;
    this.retire();
    await Promise.all([...this.#draining].map(({ connection }) => connection.close()));
  }

  async #open(cancellation: Cancellation): Promise<void> {
    const { open, openWithinMs } = this.options;
    const timedOut = () =>
      new GatewayError('upstream-unavailable', `The server did not answer in ${openWithinMs / 1000}s.`);
    let link: OpenLink | undefined;
    let lostEarly: GatewayError | undefined;
    const lost = (error: GatewayError) => {
      if (!link) lostEarly = error;
      else if (link === this.current) this.#lost(link, error);
    };
    try {
      const connection = await cancellation.within(openWithinMs, timedOut, open(cancellation, lost));
      link = { connection, refs: new RefCount(), since: performance.now(), hasServed: false, stateCalls: 0 };
      [this.current, this.failure, this.#attempt] = [link, undefined, undefined];
      this.options.changed();
      if (lostEarly) lost(lostEarly);
    } catch (error) {
      this.#attempt = undefined;
      this.#backOff(GatewayError.from(error));
    }
  }

  #lost(link: OpenLink, error: GatewayError): void {
    this.retire();
    if (link.hasServed || performance.now() - link.since > STABLE_MS) this.#failures = 0;
    if (this.#failures >= QUICK_RECONNECTS) return this.#backOff(error);
    this.#failures++;
    this.options.changed(error);
    if (this.options.retriesInBackground(undefined)) this.connect();
  }

  #backOff(failure: GatewayError): void {
    if (this.#closed) return;
    const askedMs = failure.code === 'rate-limited' ? (failure.facts.retryAfterMs ?? 0) : 0;
    const waitMs = Math.max(askedMs, backoffMs(this.#failures++, FIRST_RETRY_MS, this.options.longestRetryMs));
    this.failure = failure;
    this.#retryAt = performance.now() + waitMs;
    if (this.options.retriesInBackground(failure)) this.#retryTimer = setTimeout(() => this.connect(), waitMs).unref();
    this.options.changed(failure);
  }

  /** Sends no more calls on the present connection, and closes it once those that are running have ended. */
  retire(): void {
    const link = this.current;
    this.current = undefined;
    if (!link) return;
    this.#draining.add(link);
    link.refs
      .idle()
      .then(() => link.connection.close())
      .then(() => this.#draining.delete(link));
  }

  /** A denied credential, a rate limit and our own overload keep their codes. Any other failure is an outage. */
  #down(failure: GatewayError): GatewayError {
    const { code, message, facts } = failure;
    const retryAfterMs = Math.max(0, Math.ceil(this.#retryAt - performance.now()));
    const unsent = { outcome: 'not-run', linkFailed: false } as const;
    if (code === 'rate-limited') return failure.with({ ...unsent, retryAfterMs });
    if (code === 'overloaded' || isCredentialDenied(failure)) return failure.with(unsent);
    return new GatewayError('upstream-unavailable', `The server is down. ${message}`, {
      retryAfterMs,
      diagnosis: facts.diagnosis,
    });
  }
}
