// The sessions that callers have with one server. The pool never has more than its size open, counting those that are
// still closing. It evicts only idle sessions, so when all are busy a new caller waits for one to become idle. A session
// that may hold state is the last to be evicted, and the pool reports that, so that its caller can be told.
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import { GatewayError, isCredentialDenied } from '../base/errors.js';
import { stopped } from './link.js';
import type { Session } from './session.js';

export interface PoolOptions {
  size: number;
  queue: number;
  idleMs: number;
  /** A session that may have held state was evicted to make room for another, or one with a chosen context has ended. */
  stateLost(key: string): void;
}

/** Makes the session for a key that has none. The session must call `onIdle` whenever its last user releases it. */
export type CreateSession = (onIdle: () => void) => Session;

/** The calls that wait for one key's session. They need one place between them. */
interface Waiters {
  create: CreateSession;
  calls: Set<(outcome: Session | GatewayError) => void>;
}

const LONGEST_SWEEP_MS = 10_000;
const STATE_IDLE_MS = 3_600_000;

function overloaded(): GatewayError {
  const detail = 'Too many callers wait for a session of their own. Raise limits.sessions or limits.children.';
  return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
}

export class SessionPool {
  /** How many calls wait for a place. */
  waiting = 0;
  #sessions = new Map<string, Session>();
  /** When each idle session was last used, oldest first. */
  #idle = new Map<string, number>();
  /** Removed sessions count against the size until their process or connection is gone. */
  #closing = new Set<Session>();
  /** By key, oldest first. */
  #waiters = new Map<string, Waiters>();
  #sweeper: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(private readonly options: PoolOptions) {}

  get size(): number {
    return this.#sessions.size;
  }

  all(): Iterable<Session> {
    return this.#sessions.values();
  }

  /** The key's session, if it has one. This does not count as using it. */
  find(key: string): Session | undefined {
    return this.#sessions.get(key);
  }

  /** The key's session, if it has one. The caller must release its `refs` when it is done. */
  holdExisting(key: string): Session | undefined {
    const session = this.#sessions.get(key);
    this.#idle.delete(key);
    session?.refs.retain();
    return session;
  }

  /** The key's session, which is made if need be. The caller must release its `refs` when it is done. */
  hold(key: string, create: CreateSession, cancellation: Cancellation): Awaitable<Session> {
    if (this.#closed) throw stopped();
    if (!this.#sessions.has(key) && this.#hasRoom()) this.#open(key, create);
    return this.holdExisting(key) ?? this.#wait(key, create, cancellation);
  }

  /** Forgets the key's session at once, and closes it when the calls that hold it have ended. */
  async remove(key: string): Promise<void> {
    const session = this.#sessions.get(key);
    if (!session) return;
    if (session.contextLink && !session.options.pinned) this.options.stateLost(key);
    this.#sessions.delete(key);
    this.#idle.delete(key);
    this.#closing.add(session);
    await session.refs.idle();
    await session.link.close();
    this.#closing.delete(session);
    this.#admit();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#sweeper);
    for (const { calls } of this.#waiters.values()) for (const settle of calls) settle(stopped());
    await Promise.all([...this.#sessions.values(), ...this.#closing].map(({ link }) => link.close()));
  }

  #hasRoom(): boolean {
    return this.size + this.#closing.size < this.options.size;
  }

  #open(key: string, create: CreateSession): Session {
    const session = create(() => this.#markIdle(key, session));
    this.#sessions.set(key, session);
    this.#sweeper ??= setInterval(() => this.#sweep(), Math.min(this.options.idleMs / 2, LONGEST_SWEEP_MS)).unref();
    return session;
  }

  #wait(key: string, create: CreateSession, cancellation: Cancellation): Promise<Session> {
    if (cancellation.reason) throw cancellation.reason;
    const known = this.#waiters.get(key);
    const { queue } = this.options;
    // The queue's limit does not apply to a call for which a session can be evicted at once. Nor can the calls of a few
    // keys fill the queue against all the others.
    const hasPlace = this.#waiters.size < this.#idle.size + this.#closing.size;
    if (!hasPlace && (known ? this.waiting : this.#waiters.size) >= queue) throw overloaded();
    const waiters: Waiters = known ?? { create, calls: new Set() };
    this.#waiters.set(key, waiters);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Session | GatewayError) => {
        cancellation.off(settle);
        this.waiting--;
        waiters.calls.delete(settle);
        if (waiters.calls.size === 0) this.#waiters.delete(key);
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
    for (const [key, { create, calls }] of this.#waiters) {
      if (!this.#hasRoom()) return;
      const session = this.#open(key, create);
      for (const settle of calls) settle(session);
    }
  }

  #markIdle(key: string, session: Session): void {
    if (this.#sessions.get(key) !== session) return;
    const { failure } = session.link;
    // A session whose credential was denied never opened, so there is nothing to keep.
    if (failure && isCredentialDenied(failure)) this.remove(key);
    else this.#idle.set(key, performance.now());
    if (this.waiting > 0) this.#makeRoom();
  }

  #makeRoom(): void {
    while (this.#closing.size < this.#waiters.size) {
      const key = this.#leastMissed();
      if (key === undefined) return;
      if (this.#sessions.get(key)?.mayHoldState) this.options.stateLost(key);
      this.remove(key);
    }
  }

  /**
   * The idle session to evict: the oldest that holds no state. Failing that, it is the oldest of the caller who has the
   * most, so that nobody can push out the state of others by opening many sessions.
   */
  #leastMissed(): string | undefined {
    const byOwner = new Map<string | undefined, string[]>();
    for (const key of this.#idle.keys()) {
      const { mayHoldState, options } = this.#sessions.get(key) as Session;
      if (!mayHoldState) return key;
      const keys = byOwner.get(options.owner) ?? [];
      keys.push(key);
      byOwner.set(options.owner, keys);
    }
    return [...byOwner.values()].sort((one, other) => other.length - one.length)[0]?.[0];
  }

  #sweep(): void {
    const { idleMs } = this.options;
    for (const [key, since] of this.#idle) {
      const limitMs = this.#sessions.get(key)?.mayHoldState ? Math.max(idleMs, STATE_IDLE_MS) : idleMs;
      if (performance.now() - since >= limitMs) this.remove(key);
    }
  }
}
