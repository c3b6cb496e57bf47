import { setImmediate as nextTurn } from 'node:timers/promises';
import type { IdTable } from '../base/id-table.js';
import { isObject, type JsonObject } from '../json/json.js';
import { unanswerable, withoutMeta } from './failures.js';
import { metaKey } from './protocol.js';
import type { Pending } from './transport.js';

/** How long a call that was given up may still ask something. */
const LINGER_MS = 60_000;
/** One that was held up by a question asks no other, unless it ignores its cancellation and tries again. */
const RETRY_MS = 1000;
const MAX_REMEMBERED = 1000;

const canAsk = ({ method }: Pending) => method === 'tools/call' || method === 'resources/read';

/** A request or a task that may draw a question. */
type Asker = Pick<Pending, 'requester' | 'name'>;

interface Abandoned {
  owner: string | undefined;
  name: string | undefined;
  until: number;
  /** Its question was refused, and it has not been seen to ask again. */
  refused: boolean;
}

/**
 * Finds the call that a question belongs to. Before 2026-07-28 a question on a shared channel names no call,
 * and handing it to the wrong one would show it to another caller.
 */
export class QuestionRouter {
  /** The tasks that are being followed. Between two polls, no request stands for them. */
  readonly tasks = new Set<Asker>();
  #asking = new WeakSet<Asker>();
  #abandoned = new Map<number, Abandoned>();

  constructor(private readonly pending: IdTable<Pending>) {}

  /** Resolves to the person's answer. A rejection is sent as an error: "decline" would be an answer of our own. */
  async put(question: JsonObject, via: Pending | undefined): Promise<string> {
    const task = isObject(question._meta) ? question._meta[metaKey('related-task')] : undefined;
    const call = via ?? (isObject(task) ? await this.#task(task.taskId) : this.#onlyCall());
    if (!call) throw new Error('The gateway cannot tell which call this question belongs to. Run the call alone.');
    call.requester.questioned = true;
    const { ask, cancellation } = call.requester;
    this.#asking.add(call);
    if (!ask) cancellation.cancel(unanswerable(question));
    if (!ask || cancellation.reason) throw new Error('Nobody is there to answer this question.');
    const answer = await ask(withoutMeta(question));
    this.#asking.delete(call);
    return answer;
  }

  abandoned(call: Pending): void {
    if (!canAsk(call)) return;
    const refused = this.#asking.has(call);
    const until = Date.now() + (refused ? RETRY_MS : LINGER_MS);
    this.#abandoned.set(call.id, { owner: call.requester.owner, name: call.name, until, refused });
    if (this.#abandoned.size > MAX_REMEMBERED) this.finished(this.#abandoned.keys().next().value as number);
  }

  finished(id: number): void {
    this.#abandoned.delete(id);
  }

  /** How long a call should hold back, so that its own questions can be told from another caller's second try. */
  holdBackMs(call: Asker): number {
    return Math.max(0, ...this.#rivalsOf(call).map(({ until, refused }) => (refused ? until - Date.now() : 0)));
  }

  async #task(id: unknown): Promise<Asker | undefined> {
    // The result that announces the task may have come in the same chunk.
    await nextTurn();
    const named = [...this.tasks].filter(({ name }) => name === id);
    return named.length === 1 ? named[0] : undefined;
  }

  #onlyCall(): Asker | undefined {
    const calls = [...this.pending.values().filter(canAsk), ...this.tasks];
    for (const { requester } of calls) requester.questioned = true;
    const [call, other] = calls;
    const rivals = call ? this.#rivalsOf(call) : [];
    if (call && !other && rivals.length === 0) return call;
    this.#keepInMind(call === undefined);
    if (!call || other) return undefined;
    // The question is most likely this call's own, so a plain call gets its 409, but not the words.
    const { ask, cancellation } = call.requester;
    if (!ask && rivals.every(({ refused }) => refused)) {
      this.#asking.add(call);
      cancellation.cancel(unanswerable(undefined));
    }
    return undefined;
  }

  /** A question that we cannot place may be from a call that was given up. With none in flight, it surely is. */
  #keepInMind(surely: boolean): void {
    for (const earlier of this.#lingering()) {
      earlier.until = Math.max(earlier.until, Date.now() + (surely ? LINGER_MS : RETRY_MS));
      earlier.refused &&= !surely;
    }
  }

  #rivalsOf({ requester, name }: Asker): Abandoned[] {
    return this.#lingering().filter(
      (earlier) => earlier.owner !== requester.owner || (!earlier.refused && earlier.name === name),
    );
  }

  #lingering(): Abandoned[] {
    const now = Date.now();
    return [...this.#abandoned.values()].filter(({ until }) => until > now);
  }
}
