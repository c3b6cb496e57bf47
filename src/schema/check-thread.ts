import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { ignore } from '../async/promises.js';
import { GatewayError, type Violation } from '../base/errors.js';

export interface CheckOrder {
  rules: string;
  text: string;
  ms: number;
}

export type Verdict = Violation[] | undefined | 'timeout';

const MAX_WAITING = { brief: 1000, long: 4 };
const COMPILE_MS = 10_000;
const HEAP_MB = 512;

type Lane = keyof typeof MAX_WAITING;

const waiting: Record<Lane, { order: CheckOrder; done(verdict: Verdict): void }[]> = { brief: [], long: [] };
let worker: Worker | undefined;
let running = false;

async function ask(order: CheckOrder): Promise<Verdict> {
  const resourceLimits = { maxOldGenerationSizeMb: HEAP_MB };
  worker ??= new Worker(new URL('./check-worker.js', import.meta.url), { resourceLimits }).on('error', ignore);
  try {
    worker.ref();
    worker.postMessage(order);
    const [verdict] = await once(worker, 'message', { signal: AbortSignal.timeout(Math.ceil(order.ms) + COMPILE_MS) });
    worker.unref();
    return verdict;
  } catch {
    worker.terminate();
    worker = undefined;
    return 'timeout';
  }
}

async function work(): Promise<void> {
  running = true;
  const take = () => waiting.brief.shift() ?? waiting.long.shift();
  for (let next = take(); next; next = take()) next.done(await ask(next.order));
  running = false;
}

/** Runs a check off the event loop. Brief tries go first, so one caller's hard values do not hold up another's easy ones. */
export function checkOnThread(lane: Lane, order: CheckOrder): Promise<Verdict> {
  return new Promise((done) => {
    if (waiting[lane].length >= MAX_WAITING[lane]) {
      if (lane === 'long') return done('timeout');
      throw new GatewayError('overloaded', 'Too many values wait for a costly schema check.', { retryAfterMs: 1000 });
    }
    waiting[lane].push({ order, done });
    if (!running) work();
  });
}
