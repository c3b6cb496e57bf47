// Shares out a server's concurrency and its queue. A free slot goes to the waiting caller who has the fewest, and a full
// queue drops from the caller who has the most waiting. So no caller, however many calls it sends, can starve another.
import type { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';

/** Where there are several callers, one slot in so many is kept for those who have few, since slow calls free none. */
const RESERVE_ONE_IN = 16;
const MAX_IDLE_SHARES = 1000;

type Waiter = (refusal?: GatewayError) => void;

/** One caller's part of the slots and the queue. Its background calls wait until its others have had their turn. */
export class Share {
  running = 0;
  readonly foreground: Waiter[] = [];
  readonly background: Waiter[] = [];

  get waiting(): number {
    return this.foreground.length + this.background.length;
  }
}

const goesBefore = (one: Share, other: Share) =>
  one.running === other.running
    ? one.foreground.length > 0 && other.foreground.length === 0
    : one.running < other.running;

function queueIsFull(): GatewayError {
  const detail = "The server's queue is full. Try again shortly, or raise its concurrency or limits.queue.";
  return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
}

export class Slots {
  running = 0;
  waiting = 0;
  #shares = new Map<string | undefined, Share>();
  #pruneAt = MAX_IDLE_SHARES;
  /** The shares with calls in the queue. The one that was served longest ago is first. */
  #queued = new Set<Share>();

  constructor(
    private size: number,
    private readonly queueLength: number,
    private readonly hasSeveralCallers: () => boolean,
  ) {}

  shareOf(owner: string | undefined): Share {
    let share = this.#shares.get(owner);
    if (share) return share;
    if (this.#shares.size >= this.#pruneAt) {
      for (const [name, { running, waiting }] of this.#shares) if (running + waiting === 0) this.#shares.delete(name);
      this.#pruneAt = this.#shares.size + MAX_IDLE_SHARES;
    }
    share = new Share();
    this.#shares.set(owner, share);
    return share;
  }

  /** Returns a promise only where the call must wait. */
  take(share: Share, isBackground: boolean, cancellation: Cancellation): Promise<void> | undefined {
    if (!this.#mayRun(share)) return this.#wait(share, isBackground, cancellation);
    this.running++;
    share.running++;
    return undefined;
  }

  release(share: Share): void {
    this.running--;
    share.running--;
    if (this.waiting > 0) this.#admit();
  }

  resize(size: number): void {
    this.size = size;
    this.#admit();
  }

  #mayRun(share: Share): boolean {
    const free = this.size - this.running;
    const reserved = Math.floor(this.size / RESERVE_ONE_IN);
    return free > reserved || (free > 0 && (share.running < reserved / 2 || !this.hasSeveralCallers()));
  }

  #wait(share: Share, isBackground: boolean, cancellation: Cancellation): Promise<void> {
    return new Promise((resolve, reject) => {
      if (cancellation.reason) throw cancellation.reason;
      if (this.waiting >= this.queueLength && !this.#makeRoom(share, isBackground)) throw queueIsFull();
      const line = isBackground ? share.background : share.foreground;
      const waiter: Waiter = (refusal) => {
        cancellation.off(waiter);
        line.splice(line.indexOf(waiter), 1);
        this.waiting--;
        if (share.waiting === 0) this.#queued.delete(share);
        if (refusal) reject(refusal);
        else resolve();
      };
      line.push(waiter);
      this.waiting++;
      this.#queued.add(share);
      cancellation.on(waiter);
    });
  }

  /** Refuses the newest call of whoever has less claim to a place than the newcomer, and says whether there was one. */
  #makeRoom(newcomer: Share, isBackground: boolean): boolean {
    let longest = newcomer;
    for (const share of this.#queued) if (share.waiting > longest.waiting) longest = share;
    const fromOther =
      longest.waiting > newcomer.waiting + 1 && (longest.background.at(-1) ?? longest.foreground.at(-1));
    const dropped = fromOther || (!isBackground && newcomer.background.at(-1));
    if (dropped) dropped(queueIsFull());
    return Boolean(dropped);
  }

  #admit(): void {
    for (;;) {
      let next: Share | undefined;
      for (const share of this.#queued) if (!next || goesBefore(share, next)) next = share;
      if (!next || !this.#mayRun(next)) return;
      this.running++;
      next.running++;
      (next.foreground[0] ?? next.background[0])?.();
      if (this.#queued.delete(next)) this.#queued.add(next);
    }
  }
}
