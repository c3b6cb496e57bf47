// One budget for all the bytes in flight: requests that are being served, results that are arriving from upstreams, and
// buffered bytes, which are responses that wait for their readers and uploads that are not yet whole.
//
// Each kind meets a shortage in its own way, and none of them ever throws away a result that has been paid for:
// - A request waits before it is read into memory, and is refused if it waits too long. Requests and results each have
//   half of the budget, so the results that requests wait for always have room.
// - A result that is arriving is paused (see read-ahead.ts). One at a time may overdraw the share, so that half-arrived
//   results cannot block each other for ever. If its upstream stalls, the next one may too, while memory lasts.
// - Buffered bytes move to a temporary file (see spool.ts). If they cannot, new calls wait before they run.
import type { Cancellation } from '../async/cancellation.js';
import { ignore } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { GatewayError } from '../base/errors.js';
import { oldGenerationBytes } from './resident.js';

/** A request up to this size is not counted. What it takes is part of the cost of a connection or of a queued call. */
export const SMALL_REQUEST_BYTES = 16_384;
/** A message from an upstream is never paused before it has this many bytes, so small results always get through. */
const SMALL_RESULT_BYTES = 131_072;
/** Messages that are larger than this leave a part of the results' share free, so that smaller ones need not queue behind them. */
const MEDIUM_RESULT_BYTES = 2 ** 21;
/** A message that overdraws the share has stalled if it grows by less than a small result in this time. */
const STALL_MS = 2000;
/** A request is held as bytes, as text, as a parsed value, and as the text and bytes of the message to the upstream. */
const REQUEST_COPIES = 5;
/** A result is held as it arrived, and as the body that is made from it. */
const RESULT_COPIES = 2;
/** What the process needs for its code, its young generation and its connections before it holds any data. */
const OVERHEAD_BYTES = 160 * 2 ** 20;
/** The temporary files together may take this many times `limits.memory`. */
const DISK_PER_MEMORY = 8;

export interface MemoryLimits {
  memory: number;
  cacheSize: number;
  unsentSize: number;
  queue: number;
  timeout: number;
}

/** The memory that a request holds. It starts with one user, and is given back when the last has released it. */
export class Reservation extends RefCount {
  #bytes = 0;

  constructor(
    bytes: number,
    private readonly onResize: (from: number, to: number) => void,
  ) {
    super(() => this.resize(0));
    this.retain();
    this.resize(bytes);
  }

  resize(bytes: number): void {
    const before = this.#bytes;
    this.#bytes = bytes;
    this.onResize(before, bytes);
  }
}

/** One message that is arriving from an upstream. */
export interface Arrival {
  /** Counts a chunk. If it returns false, stop reading until `resume` is called. */
  add(bytes: number): boolean;
  /** Call this when the message has been handed on or given up. The arrival can then count the next message. */
  end(): void;
}

function overloaded(): GatewayError {
  const detail = 'The gateway has no memory to spare for this request. Try again shortly, or raise limits.memory.';
  return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
}

export class MemoryBudget {
  readonly capacity: number;
  readonly held = { requests: 0, results: 0, buffered: 0 };
  /** The bytes in the spools' temporary files. */
  onDisk = 0;
  readonly #requestShare: number;
  readonly #bufferShare: number;
  /** How much of the requests' share is taken. */
  #claimed = 0;
  /** Each tries to go on, and leaves the set if it can. */
  readonly #waiting = new Set<() => void>();
  /** The one that has been paused longest is first. */
  readonly #paused = new Map<Arrival, { size: number; resume(): void }>();
  #overdrawn: Arrival | undefined;
  /** It runs while a message overdraws, and starts again whenever that message has grown. */
  #stallTimer: NodeJS.Timeout | undefined;
  #isTight = false;
  #resultsInWork = 0;

  constructor(private readonly limits: MemoryLimits) {
    const { memory, cacheSize, unsentSize } = limits;
    // Only half of what is left can be used, because memory stays resident until the garbage collector has run.
    this.capacity = Math.floor(Math.max(memory / 8, (memory - OVERHEAD_BYTES - cacheSize) / 2));
    this.#requestShare = Math.min(this.capacity / 2, oldGenerationBytes() / 3);
    this.#bufferShare = Math.min(this.capacity / 4, unsentSize);
  }

  get used(): number {
    return this.held.requests + this.held.results + this.held.buffered;
  }

  /** How many requests and results are waiting for memory. */
  get waiting(): number {
    return this.#waiting.size + this.#paused.size;
  }

  /** Whether buffered bytes crowd out the rest, because they cannot be moved to disk as fast as they come. */
  get isCongested(): boolean {
    return this.held.buffered > this.capacity / 2;
  }

  get hasRoomOnDisk(): boolean {
    return this.onDisk < DISK_PER_MEMORY * this.limits.memory;
  }

  /** While the process is near its limit, whatever the reason, large messages pass one at a time and wait on disk. */
  setTight(isTight: boolean): void {
    const hasEased = this.#isTight && !isTight;
    this.#isTight = isTight;
    if (hasEased) this.#wake();
  }

  /** Waits until a request of `bytes` fits. It rejects with `overloaded` after `waitMs`, or if too many are waiting. */
  reserve(bytes: number, cancellation: Cancellation, waitMs = this.limits.timeout): Promise<Reservation> {
    // However large a request is, it leaves some of the share to smaller ones.
    const claim = this.#claimOf(bytes);
    const spare = this.#requestShare / 8;
    const fits = () =>
      this.#claimed + claim + Math.min(claim, spare) <= this.#requestShare &&
      (!this.#isTight || this.#claimed <= spare || claim <= spare / 8);
    const take = () => new Reservation(bytes, (from, to) => this.#resize(from, to));
    return this.#when(fits, take, cancellation, waitMs);
  }

  /** Waits until the congestion is over. A call that started during it would be paid for and then find no room. */
  uncongested(cancellation: Cancellation, waitMs = this.limits.timeout): Promise<void> {
    return this.#when(() => !this.isCongested, ignore, cancellation, waitMs);
  }

  /** Starts counting what arrives on one connection or exchange. */
  arrival(resume: () => void): Arrival {
    let size = 0;
    const arrival: Arrival = {
      add: (bytes) => {
        const hasGrown = (size % SMALL_RESULT_BYTES) + bytes >= SMALL_RESULT_BYTES;
        if (hasGrown && this.#overdrawn === arrival) this.#stallTimer?.refresh();
        size += bytes;
        this.held.results += bytes * RESULT_COPIES;
        if (this.#paused.has(arrival)) return false;
        if (size <= SMALL_RESULT_BYTES || this.#mayRead(arrival, size)) return true;
        this.#paused.set(arrival, { size, resume });
        return false;
      },
      end: () => {
        this.held.results -= size * RESULT_COPIES;
        size = 0;
        if (this.#overdrawn === arrival) this.#letOverdraw(undefined);
        if (this.waiting === 0) return;
        if (this.#paused.delete(arrival)) resume();
        // By the next turn, the response that is made from this message has been counted.
        setImmediate(() => this.#wake());
      },
    };
    return arrival;
  }

  /** Whether `bytes` more may be buffered in memory, and need not go to a file. */
  hasRoomToBuffer(bytes: number): boolean {
    if (this.#isTight) return false;
    return this.held.buffered + bytes <= this.#bufferShare || (this.used === 0 && bytes <= this.capacity / 2);
  }

  /** Counts buffered bytes, whether or not there is room for them. A negative number releases them. */
  countBuffered(bytes: number): void {
    this.held.buffered += bytes;
    if (bytes < 0 && this.waiting > 0) this.#wake();
  }

  /** Counts what the parsed values of large arguments take, whether or not there is room. A negative number releases it. */
  countParsed(bytes: number): void {
    this.held.requests += bytes;
    this.#claimed += bytes;
    if (bytes < 0) this.#wake();
  }

  /** Counts a result that has arrived while `work` is done on it. Meanwhile none may overdraw, or they would pile up behind it. */
  async holdingResult<Value>(bytes: number, work: () => Promise<Value>): Promise<Value> {
    this.held.results += bytes * RESULT_COPIES;
    this.#resultsInWork++;
    try {
      return await work();
    } finally {
      this.held.results -= bytes * RESULT_COPIES;
      this.#resultsInWork--;
      setImmediate(() => this.#wake());
    }
  }

  #mayRead(arrival: Arrival, size: number): boolean {
    const share = this.capacity * (size > MEDIUM_RESULT_BYTES ? 3 / 8 : 1 / 2);
    if (this.held.results <= share && !this.#isTight) return true;
    if (!this.isCongested && !this.#overdrawn && this.#resultsInWork === 0) this.#letOverdraw(arrival);
    return this.#overdrawn === arrival;
  }

  #letOverdraw(arrival: Arrival | undefined): void {
    clearTimeout(this.#stallTimer);
    this.#overdrawn = arrival;
    this.#stallTimer = arrival && setTimeout(() => this.#passOverStalled(), STALL_MS).unref();
  }

  #passOverStalled(): void {
    if (this.#isTight || this.held.results >= this.capacity) return void this.#stallTimer?.refresh();
    this.#letOverdraw(undefined);
    this.#wake();
  }

  #claimOf(bytes: number): number {
    return Math.min(bytes * REQUEST_COPIES, Math.floor(this.#requestShare * 0.75));
  }

  #resize(from: number, to: number): void {
    this.held.requests += (to - from) * REQUEST_COPIES;
    this.#claimed += this.#claimOf(to) - this.#claimOf(from);
    if (to < from) this.#wake();
  }

  #when<Value>(isReady: () => boolean, take: () => Value, cancellation: Cancellation, waitMs: number): Promise<Value> {
    return new Promise((resolve, reject) => {
      if (cancellation.reason) throw cancellation.reason;
      if (isReady()) return resolve(take());
      if (waitMs < Infinity && this.#waiting.size >= this.limits.queue) throw overloaded();
      const leave = (reason?: GatewayError) => {
        this.#waiting.delete(tryAgain);
        cancellation.off(leave);
        clearTimeout(timer);
        if (reason) reject(reason);
        else resolve(take());
      };
      const tryAgain = () => isReady() && leave();
      const timer = waitMs < Infinity ? setTimeout(() => leave(overloaded()), waitMs) : undefined;
      this.#waiting.add(tryAgain);
      cancellation.on(leave);
    });
  }

  #wake(): void {
    for (const [arrival, { size, resume }] of this.#paused) {
      if (!this.#mayRead(arrival, size)) continue;
      this.#paused.delete(arrival);
      resume();
    }
    for (const tryAgain of this.#waiting) tryAgain();
  }
}
