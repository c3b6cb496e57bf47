// Runs work that takes seconds and cannot be interrupted, so that other calls need not wait for it. One order is worked on
// at a time. The thread starts with the first order, and ends when it is idle, which frees its memory.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { parentPort, Worker } from 'node:worker_threads';
import { type ErrorCode, type ErrorFacts, GatewayError } from '../base/errors.js';
import { type Awaitable, ignore } from './promises.js';

/** Starting the thread takes about 100 ms, so it waits this long for another order. */
const IDLE_MS = 2000;
/** Flags such as --import are meant for the main thread. A large young generation would only add to the peak. */
const WORKER_OPTIONS = { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 12 } };

/** V8 would keep a heap that has grown past this, and the garbage in it, so its thread is replaced. */
const MAX_KEPT_HEAP_BYTES = 2 ** 26;

/** An error loses its class on the way between threads, so it travels as its parts. */
type ValueOrError<Value> = { value: Value } | { error: { code: ErrorCode; message: string; facts: ErrorFacts } };

/** Bytes of a message that go to the other thread without being copied. Any other Buffer in it is copied, and stays usable. */
export class MovedBytes extends Uint8Array<ArrayBuffer> {}

const movedIn = (message: object): ArrayBuffer[] =>
  Object.values(message).flatMap((member) => (member instanceof MovedBytes ? [member.buffer] : []));

export class WorkerThread<Order extends object, Value> {
  #worker: Worker | undefined;
  #lastInLine: Promise<unknown> = Promise.resolve();

  /** The module at `url` must call `serveOrders`. */
  constructor(private readonly url: URL) {}

  /** Calls `work` when the thread is free. It sends its order with `ask`, and may do what must wait until then. */
  inTurn(work: (ask: (order: Order) => Promise<Value>) => Promise<Value>): Promise<Value> {
    const working = this.#lastInLine.then(() => work((order) => this.#ask(order)));
    this.#lastInLine = working.then(ignore, ignore);
    this.#stopWhenIdle(this.#lastInLine);
    return working;
  }

  async #ask(order: Order): Promise<Value> {
    this.#worker ??= new Worker(this.url, WORKER_OPTIONS);
    this.#worker.ref();
    this.#worker.postMessage(order, movedIn(order));
    const [{ ending, heapBytes }] = (await once(this.#worker, 'message').catch((error) => {
      this.#worker = undefined;
      throw error;
    })) as [{ ending: ValueOrError<Value>; heapBytes: number }];
    if (heapBytes > MAX_KEPT_HEAP_BYTES) await this.#stop();
    if ('value' in ending) return ending.value;
    throw new GatewayError(ending.error.code, ending.error.message, ending.error.facts);
  }

  async #stop(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.terminate();
  }

  async #stopWhenIdle(turn: Promise<unknown>): Promise<void> {
    await turn;
    if (this.#lastInLine === turn) this.#worker?.unref();
    await sleep(IDLE_MS, undefined, { ref: false });
    if (this.#lastInLine === turn) await this.#stop();
  }
}

/** For the thread's own module. Any error but a GatewayError ends the thread, and fails the order. */
export function serveOrders<Order, Value extends object>(serve: (order: Order) => Awaitable<Value>): void {
  const reply = (ending: ValueOrError<Value>) => {
    const { total_heap_size: heap, external_memory: external } = getHeapStatistics();
    parentPort?.postMessage({ ending, heapBytes: heap + external }, 'value' in ending ? movedIn(ending.value) : []);
  };
  parentPort?.on('message', async (order: Order) => {
    try {
      reply({ value: await serve(order) });
    } catch (error) {
      if (!(error instanceof GatewayError)) throw error;
      reply({ error: { code: error.code, message: error.message, facts: error.facts } });
    }
  });
}
