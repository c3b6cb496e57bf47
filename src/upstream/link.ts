import { Cancellation } from '../async/cancellation.js';
import { backoffMs, settlesWithin } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { GatewayError, isCredentialDenied } from '../base/errors.js';
import type { Connection } from '../mcp/connection.js';

/** For this long a connection counts as starting and calls wait for it. After that they fail at once. */
export const STARTING_MS = 10_000;
const FIRST_RETRY_MS = 200;
/** A connection that lasted this long, or answered a call, has proved the server sound. */
const STABLE_MS = 5000;
/** Losses in a row that are mended at once, with calls waiting. Past that it is a crash loop. */
const QUICK_RECONNECTS = 2;

export const stopped = () =>
  new GatewayError('upstream-unavailable', 'The server is being stopped.', { retryAfterMs: 1000 });

export interface LinkPlan {
  open(cancellation: Cancellation, lost: (error: GatewayError) => void): Promise<Connection>;
  openWithinMs: number;
  longestRetryMs: number;
  /** Whether to keep trying with no call waiting. */
  retriesAlone(failure: GatewayError | undefined): boolean;
  changed(error?: GatewayError): void;
}

export interface OpenLink {
  readonly connection: Connection;
  /** A lost connection is closed when the last call on it has ended. */
  readonly refs: RefCount;
  readonly since: number;
  proved: boolean;
}

/** One connection's life: it is opened, lost, and opened again with back-off. */
export class Link {
  current: OpenLink | undefined;
  /** Why it is down. Absent while it is up or starting. */
  failure: GatewayError | undefined;
  #attempt: { since: number; cancellation: Cancellation; done: Promise<void> } | undefined;
  #failures = 0;
  #retryAt = 0;
  #retryTimer: NodeJS.Timeout | undefined;
  #draining = new Set<OpenLink>();
  #closed = false;

  constructor(private readonly plan: LinkPlan) {}

  /** Resolves when the attempt has ended, either way. */
  connect(): Promise<void> {
    if (this.current || this.#closed) return Promise.resolve();
    clearTimeout(this.#retryTimer);
    if (!this.#attempt) {
      const cancellation = new Cancellation();
      this.#attempt = { since: Date.now(), cancellation, done: this.#open(cancellation) };
    }
    return this.#attempt.done;
  }

  async acquire(cancellation: Cancellation): Promise<OpenLink> {
    if (this.#closed) throw stopped();
    const { failure } = this;
    if (failure && (this.plan.retriesAlone(failure) || Date.now() < this.#retryAt)) throw this.#down(failure);
    const done = this.connect();
    const patienceMs = (this.#attempt?.since ?? 0) + STARTING_MS - Date.now();
    await cancellation.race(settlesWithin(done, patienceMs)).catch((reason: GatewayError) => {
      if (reason.code !== 'upstream-timeout') throw reason;
    });
    if (this.current) return this.current;
    if (this.failure) throw this.#down(this.failure);
    throw new GatewayError('upstream-unavailable', 'The server is still starting.', { retryAfterMs: 1000 });
  }

  /** Starts afresh, as after a new login. Running calls finish on the old connection. */
  async restart(): Promise<void> {
    await this.#attempt?.done;
    this.#retire();
    this.failure = undefined;
    this.#failures = 0;
    await this.connect();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retryTimer);
    this.#attempt?.cancellation.cancel(stopped());
    await this.#attempt?.done;
    this.#retire();
    await Promise.all([...this.#draining].map(({ connection }) => connection.close()));
  }

  async #open(cancellation: Cancellation): Promise<void> {
    const { open, openWithinMs } = this.plan;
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
      link = { connection, refs: new RefCount(), since: Date.now(), proved: false };
      [this.current, this.failure, this.#attempt] = [link, undefined, undefined];
      this.plan.changed();
      if (lostEarly) lost(lostEarly);
    } catch (error) {
      this.#attempt = undefined;
      this.#backOff(GatewayError.from(error));
    }
  }

  #lost(link: OpenLink, error: GatewayError): void {
    this.#retire();
    if (link.proved || Date.now() - link.since > STABLE_MS) this.#failures = 0;
    if (this.#failures >= QUICK_RECONNECTS) return this.#backOff(error);
    this.#failures++;
    this.plan.changed(error);
    if (this.plan.retriesAlone(undefined)) this.connect();
  }

  #backOff(failure: GatewayError): void {
    if (this.#closed) return;
    const askedMs = failure.code === 'rate-limited' ? (failure.facts.retryAfterMs ?? 0) : 0;
    const waitMs = Math.max(askedMs, backoffMs(this.#failures++, FIRST_RETRY_MS, this.plan.longestRetryMs));
    this.failure = failure;
    this.#retryAt = Date.now() + waitMs;
    if (this.plan.retriesAlone(failure)) this.#retryTimer = setTimeout(() => this.connect(), waitMs).unref();
    this.plan.changed(failure);
  }

  #retire(): void {
    const link = this.current;
    this.current = undefined;
    if (!link) return;
    this.#draining.add(link);
    link.refs
      .idle()
      .then(() => link.connection.close())
      .then(() => this.#draining.delete(link));
  }

  /** A refused credential or a rate limit keeps its own code. Any other reason is an outage to the caller. */
  #down(failure: GatewayError): GatewayError {
    const { code, message, facts } = failure;
    const retryAfterMs = Math.max(0, this.#retryAt - Date.now());
    const unsent = { outcome: 'not-run', linkFailed: false } as const;
    if (code === 'rate-limited') return failure.with({ ...unsent, retryAfterMs });
    if (isCredentialDenied(failure)) return failure.with(unsent);
    return new GatewayError('upstream-unavailable', `The server is down. ${message}`, {
      retryAfterMs,
      diagnosis: facts.diagnosis,
    });
  }
}
