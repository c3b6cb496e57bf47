// Parsing and checking arguments that hold a great many values takes seconds, and none of it can be interrupted. So that
// other calls do not wait, such arguments are read on a worker thread, by the same code, and only their text comes back.
// One request is read at a time, and its parsed values count against the memory budget.
import { setImmediate as otherWork } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import type { Awaitable } from '../async/promises.js';
import { WorkerThread } from '../async/worker-thread.js';
import { GatewayError } from '../base/errors.js';
import type { Operation } from '../catalog/operation.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { Json } from '../json/json.js';
import { eachMember, skipSpace, skipValue } from '../json/scan.js';
import { oldGenerationBytes } from '../memory/resident.js';
import { withPage } from '../results/page.js';
import { type ArgumentRules, checkedArguments, readArguments } from './arguments.js';
import type { CallRequest, Services } from './call.js';
import { argumentsBy } from './route-arguments.js';

/** Below either of these, reading takes 100 ms at the very most. One long string is cheap at any size. */
const LARGE = { bytes: 2 ** 20, values: 50_000 };
/** A pull reads its arguments again for each page, on the main thread, so their parsed values may take only this much. */
const MAX_PARSED_FOR_PULL = 8 * 2 ** 20;

export interface Order extends Omit<ArgumentRules, 'input'> {
  body: Uint8Array | string;
  inputSchema: string | undefined;
  pathValues: string[];
  maxDepth: number;
  needsCanonical: boolean;
}

export interface Reply {
  text: string;
  canonical: string | undefined;
}

/** Arguments that were checked elsewhere. They are parsed here only if somebody reads their value, which is rare. */
class LargeArguments extends Json {
  #parsed: Json | undefined;

  constructor(
    text: string,
    readonly canonical?: string,
  ) {
    super(undefined, text);
  }

  override get value(): unknown {
    this.#parsed ??= Json.parse(this.text);
    return this.#parsed.value;
  }

  override member(name: string): Json | undefined {
    const { text } = this;
    const opening = skipSpace(text, 0);
    let found: Json | undefined;
    if (text[opening] !== '{') return undefined;
    eachMember(text, opening, (other, start) => {
      const end = skipValue(text, start);
      if (other === name) found = new LargeArguments(text.slice(start, end));
      return end;
    });
    return found;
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

/** Roughly what V8 needs for a value, for an object or array, and for a name that no other object has. */
const BYTES_BY_MARK = new Uint8Array(256);
for (const [mark, bytes] of Object.entries({ ',': 24, '{': 64, '[': 64, ':': 100 }))
  BYTES_BY_MARK[mark.charCodeAt(0)] = bytes;
const [QUOTE, BACKSLASH] = Buffer.from('"\\');

/** Running out of heap in JSON.parse ends the whole process, even on a worker thread, so the need is judged first. */
async function memoryNeededFor(body: Uint8Array | string, room: number, remedy: string): Promise<number> {
  const bytes = typeof body === 'string' ? Buffer.from(body) : body;
  let needed = 0;
  for (let at = 0, inString = false; at < bytes.length; await otherWork()) {
    for (const end = Math.min(bytes.length, at + LARGE.bytes); at < end; at++) {
      const byte = bytes[at] as number;
      if (byte === BACKSLASH) at++;
      else if (byte === QUOTE) inString = !inString;
      else if (!inString) needed += BYTES_BY_MARK[byte] as number;
    }
  }
  if (needed <= room) return needed;
  const cause = `The arguments hold so many values that reading them would take about ${Math.round(needed / 2 ** 20)} MiB.`;
  throw new GatewayError('too-large', `${cause} ${remedy}`);
}

const thread = new WorkerThread<Order, Reply>(new URL('./large-arguments-worker.js', import.meta.url));

async function readOnWorker(order: Order, cancellation: Cancellation, { limits, memory }: Services): Promise<Json> {
  const room = Math.min(limits.memory / 2, oldGenerationBytes() * 0.7);
  const remedy = "Send fewer in one call, or raise limits.memory and Node's heap.";
  const needed = await memoryNeededFor(order.body, room, remedy);
  const replying = thread.inTurn((ask) => {
    if (cancellation.reason) throw cancellation.reason;
    memory.countParsed(needed);
    return ask(order).finally(() => memory.countParsed(-needed));
  });
  const reply = await cancellation.race(replying);
  return new LargeArguments(reply.text, reply.canonical);
}

/** Reads and checks the arguments of a request. It returns a promise only for those that are read on the thread. */
export function argumentsOf(request: CallRequest, operation: Operation, services: Services): Awaitable<Json> {
  const { limits, contract } = services;
  const { nesting: maxDepth } = limits;
  const { input, page } = request;
  const { pathValues = [] } = request.address;
  const { tool, route } = operation;
  const contractDefaults = contract?.defaultsOf(operation);
  const rules = contractDefaults ? { ...operation, contractDefaults } : operation;
  const largeBody = 'body' in input && holdsManyValues(input.body) ? input.body : undefined;
  if (page && tool) {
    const read = () => checkedArguments(withPage(readArguments(input, rules, maxDepth), tool, page), rules, maxDepth);
    return largeBody
      ? memoryNeededFor(largeBody, MAX_PARSED_FOR_PULL, 'Split them among several pulls.').then(read)
      : read();
  }
  if (!largeBody) return argumentsBy(rules, input, pathValues, maxDepth);
  const order = {
    body: largeBody,
    inputSchema: operation.input?.source.text,
    tool: tool && { settings: tool.settings, config: { validateInput: tool.config.validateInput } },
    route,
    contractDefaults,
    pathValues,
    maxDepth,
    needsCanonical: tool?.cache !== undefined || request.idempotencyKey !== undefined,
  };
  return readOnWorker(order, request.cancellation, services);
}
