// The sessions that callers have with one server. The pool never has more than its size open, counting those that are
// still closing. It evicts only idle sessions, so when all are busy a new caller waits for one to become idle.
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import type { Credential } from '../auth/passthrough.js';
import { GatewayError, isCredentialDenied } from '../base/errors.js';
import { stopped } from './link.js';
import type { Session } from './session.js';

export interface PoolLimits {
  size: number;
  queue: number;
  idleMs: number;
}

/** The calls that wait for one credential's session. They need one place between them. */
interface Waiters {
  credential: Credential;
  calls: Set<(outcome: Session | GatewayError) => void>;
}

const LONGEST_SWEEP_MS = 10_000;

function overloaded(): GatewayError {
  const detail = 'Too many callers wait for a session of their own. Raise limits.sessions or limits.children.';
  return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
}

export class SessionPool {
  /** Calls that wait for a place. */
  waiting = 0;
  #sessions = new Map<string, Session>();
  /** When each idle session was last used, oldest first. */
  #idle = new Map<string, number>();
  /** Evicted sessions count against the size until their process or connection is gone. */
  #closing = new Set<Promise<void>>();
  /** By credential, oldest first. */
  #waiters = new Map<string, Waiters>();
  #sweeper: NodeJS.Timeout;
  #closed = false;

  constructor(
    private readonly limits: PoolLimits,
    private readonly create: (credential: Credential, onIdle: () => void) => Session,
  ) {
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(limits.idleMs / 2, LONGEST_SWEEP_MS)).unref();
  }

  get size(): number {
    return this.#sessions.size;
  }

  /** The credential's session, if it has one. This does not count as using it. */
  find(id: string): Session | undefined {
    return this.#sessions.get(id);
  }

  /** The caller must release the session's `refs` when it is done. */
  hold(credential: Credential, cancellation: Cancellation): Awaitable<Session> {
    if (this.#closed) throw stopped();
    const session = this.#sessions.get(credential.id) ?? (this.#hasRoom() && this.#open(credential));
    if (!session) return this.#wait(credential, cancellation);
    this.#idle.delete(credential.id);
    session.refs.retain();
    return session;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#sweeper);
    for (const { calls } of this.#waiters.values()) for (const settle of calls) settle(stopped());
    for (const id of this.#sessions.keys()) this.#evict(id);
    await Promise.all(this.#closing);
  }

  #hasRoom(): boolean {
    return this.size + this.#closing.size < this.limits.size;
  }

  #open(credential: Credential): Session {
    const session = this.create(credential, () => this.#markIdle(credential.id));
    this.#sessions.set(credential.id, session);
    return session;
  }

  #wait(credential: Credential, cancellation: Cancellation): Promise<Session> {
    if (cancellation.reason) throw cancellation.reason;
    // The queue's limit does not apply to a call for which a session can be evicted at once.
    if (this.waiting >= this.limits.queue && this.#waiters.size >= this.#idle.size + this.#closing.size)
      throw overloaded();
    const waiters: Waiters = this.#waiters.get(credential.id) ?? { credential, calls: new Set() };
    this.#waiters.set(credential.id, waiters);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Session | GatewayError) => {
        cancellation.off(settle);
        this.waiting--;
        waiters.calls.delete(settle);
        if (waiters.calls.size === 0) this.#waiters.delete(credential.id);
        if (outcome instanceof GatewayError) return reject(outcome);
        outcome.refs.retain();
        resolve(outcome);
      };
      cancellation.on(settle);
      this.waiting++;
      waiters.calls.add(settle);
      this.#makeRoom();
    });
  }

  #admit(): void {
    for (const { credential, calls } of this.#waiters.values()) {
      if (!this.#hasRoom()) return;
      const session = this.#open(credential);
      for (const settle of calls) settle(session);
    }
  }

  #markIdle(id: string): void {
    const link = this.#sessions.get(id)?.link;
    if (!link) return;
    // A session whose credential was denied never opened, so there is nothing to keep.
    if (link.failure && isCredentialDenied(link.failure)) this.#evict(id);
    else this.#idle.set(id, Date.now());
    if (this.waiting > 0) this.#makeRoom();
  }

  #makeRoom(): void {
    for (const id of this.#idle.keys()) {
      if (this.#closing.size >= this.#waiters.size) return;
      this.#evict(id);
    }
  }

  #sweep(): void {
    for (const [id, since] of this.#idle) if (Date.now() - since >= this.limits.idleMs) this.#evict(id);
  }

  #evict(id: string): void {
    const closed = (this.#sessions.get(id) as Session).link.close();
    this.#sessions.delete(id);
    this.#idle.delete(id);
    this.#closing.add(closed);
    closed.then(() => {
      this.#closing.delete(closed);
      this.#admit();
    });
  }
}
