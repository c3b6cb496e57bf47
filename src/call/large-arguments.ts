// Parsing and checking arguments that hold a great many values takes seconds, and none of it can be interrupted. So that
// other calls do not wait, such arguments are read on a worker thread, by the same code, and only their text comes back.
// One request is read at a time, which bounds the memory that the parsed values take. The thread ends when it is idle.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { Cancellation } from '../async/cancellation.js';
import { type Awaitable, ignore } from '../async/promises.js';
import { type ErrorCode, type ErrorFacts, GatewayError } from '../base/errors.js';
import type { Operation } from '../catalog/operation.js';
import type { Limits } from '../config/schema.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { Json } from '../json/json.js';
import { withPage } from '../results/page.js';
import { type ArgumentRules, checkedArguments, readArguments } from './arguments.js';
import type { CallRequest } from './call.js';
import { routeArguments } from './route-arguments.js';

/** Below either of these, reading takes 100 ms at the very most. One long string is cheap at any size. */
const LARGE = { bytes: 2 ** 20, values: 50_000 };
/** Starting the thread takes about 100 ms, so it waits this long for another request before it frees its memory. */
const IDLE_MS = 2000;

export interface Order extends Omit<ArgumentRules, 'input'> {
  body: Uint8Array | string;
  inputSchema: string | undefined;
  pathValues: string[];
  maxDepth: number;
  /** How much memory the parsed values may take. */
  maxParsedBytes: number;
  needsCanonical: boolean;
}

export type Reply =
  { text: string; canonical: string | undefined } | { error: { code: ErrorCode; message: string; facts: ErrorFacts } };

/** Arguments that were checked elsewhere. They are parsed here only if somebody reads their value, which is rare. */
class LargeArguments extends Json {
  #parsed: Json | undefined;

  constructor(
    text: string,
    readonly canonical: string | undefined,
  ) {
    super(undefined, text);
  }

  override get value(): unknown {
    this.#parsed ??= Json.parse(this.text);
    return this.#parsed.value;
  }
}

/** One spelling for equal arguments, from which the keys of cache entries and idempotency records are made. */
export const canonicalArguments = (args: Json): string =>
  (args instanceof LargeArguments && args.canonical) || canonicalText(exactValue(args));

/** Commas and brackets inside strings count too, which at worst sends a cheap body to the thread. */
function holdsManyValues(body: Uint8Array | string): boolean {
  if (body.length < LARGE.bytes) return false;
  const searched = typeof body === 'string' ? body : Buffer.from(body.buffer, body.byteOffset, body.length);
  let count = 0;
  for (const character of ',[{') {
    // A Buffer finds a byte far more quickly than a string.
    const mark = (typeof body === 'string' ? character : character.charCodeAt(0)) as string;
    for (let at = searched.indexOf(mark); at >= 0; at = searched.indexOf(mark, at + 1))
      if (++count > LARGE.values) return true;
  }
  return false;
}

let worker: Worker | undefined;
let lastInLine: Promise<unknown> = Promise.resolve();

async function askWorker(order: Order): Promise<Reply> {
  // Flags such as --import are meant for the main thread.
  worker ??= new Worker(new URL('./large-arguments-worker.js', import.meta.url), { execArgv: [] });
  worker.ref();
  worker.postMessage(order);
  try {
    return (await once(worker, 'message'))[0];
  } catch (error) {
    worker = undefined;
    throw error;
  }
}

async function stopWhenIdle(turn: Promise<unknown>): Promise<void> {
  await turn;
  if (lastInLine === turn) worker?.unref();
  await sleep(IDLE_MS, undefined, { ref: false });
  if (lastInLine !== turn) return;
  worker?.terminate();
  worker = undefined;
}

async function readOnWorker(order: Order, cancellation: Cancellation): Promise<Json> {
  const replying = lastInLine.then(() =>
    cancellation.reason ? Promise.reject(cancellation.reason) : askWorker(order),
  );
  lastInLine = replying.catch(ignore);
  stopWhenIdle(lastInLine);
  const reply = await cancellation.race(replying);
  if ('error' in reply) throw new GatewayError(reply.error.code, reply.error.message, reply.error.facts);
  return new LargeArguments(reply.text, reply.canonical);
}

/** Reads and checks the arguments of a request. It returns a promise only for those that are read on the thread. */
export function argumentsOf(request: CallRequest, operation: Operation, limits: Limits): Awaitable<Json> {
  const { nesting: maxDepth, memory } = limits;
  const { input, page, address } = request;
  const { tool, route } = operation;
  if (page && tool)
    return checkedArguments(withPage(readArguments(input, operation, maxDepth), tool, page), operation, maxDepth);
  if (!('body' in input && holdsManyValues(input.body))) {
    if (route) return routeArguments(route, input, address.pathValues ?? [], operation, maxDepth);
    return checkedArguments(readArguments(input, operation, maxDepth), operation, maxDepth);
  }
  const order = {
    body: input.body,
    inputSchema: operation.input?.source.text,
    tool: tool && { settings: tool.settings, config: { validateInput: tool.config.validateInput } },
    route,
    pathValues: address.pathValues ?? [],
    maxDepth,
    maxParsedBytes: memory / 2,
    needsCanonical: tool?.cache !== undefined || request.idempotencyKey !== undefined,
  };
  return readOnWorker(order, request.cancellation);
}
