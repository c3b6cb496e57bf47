import type { Credential } from '../auth/passthrough.js';
import type { Cancellation } from '../base/cancellation.js';
import { isRefusal } from '../base/errors.js';
import { Queue } from '../base/queue.js';
import type { Awaitable } from '../base/waiting.js';
import type { Session } from './session.js';

export interface PoolLimits {
  size: number;
  queue: number;
  idleMs: number;
}

/** Callers' own sessions with one server. Only idle ones are evicted; when all are busy, a new caller waits. */
export class SessionPool {
  #sessions = new Map<string, Session>();
  /** When each idle session was last used, oldest first. */
  #idle = new Map<string, number>();
  /** Evicted sessions count against the size until their process or connection is gone. */
  #closing = new Set<Promise<void>>();
  #waiting: Queue;
  #sweeper: NodeJS.Timeout;

  constructor(
    private readonly limits: PoolLimits,
    private readonly create: (credential: Credential, onIdle: () => void) => Session,
  ) {
    const whenFull = 'Too many callers wait for a session of their own. Raise limits.sessions or limits.children.';
    this.#waiting = new Queue(limits.queue, whenFull);
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(limits.idleMs / 2, 10_000)).unref();
  }

  get size(): number {
    return this.#sessions.size;
  }

  get waiting(): number {
    return this.#waiting.length;
  }

  /** The caller must leave the session's `usage` when it is done. */
  hold(credential: Credential, cancellation: Cancellation): Awaitable<Session> {
    const { id } = credential;
    let session = this.#sessions.get(id);
    if (!session && this.size + this.#closing.size >= this.limits.size) {
      const turn = this.#waiting.wait(cancellation);
      this.#makeRoom();
      return turn.then(() => {
        const held = this.hold(credential, cancellation);
        // If another call opened this credential's session meanwhile, the room is still free.
        if (this.size + this.#closing.size < this.limits.size) this.#waiting.admitNext();
        return held;
      });
    }
    if (!session) {
      session = this.create(credential, () => this.#rest(id));
      this.#sessions.set(id, session);
    }
    this.#idle.delete(id);
    session.usage.enter();
    return session;
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    for (const id of this.#sessions.keys()) this.#evict(id);
    await Promise.all(this.#closing);
  }

  #rest(id: string): void {
    const link = this.#sessions.get(id)?.link;
    if (!link) return;
    // A credential that never got in has nothing worth a place.
    if (link.failure && isRefusal(link.failure)) this.#evict(id);
    else this.#idle.set(id, Date.now());
    if (this.waiting > 0) this.#makeRoom();
  }

  #makeRoom(): void {
    for (const id of this.#idle.keys()) {
      if (this.#closing.size >= this.waiting) return;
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
      this.#waiting.admitNext();
      this.#makeRoom();
    });
  }
}
