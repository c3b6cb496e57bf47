import { setImmediate as nextTurn } from 'node:timers/promises';
import type { IdTable } from '../base/id-table.js';
import { isObject, type JsonObject } from '../base/json.js';
import { unanswerable, withoutMeta } from './failures.js';
import { metaKey } from './protocol.js';
import type { Pending } from './transport.js';

/** How long a call that was given up may still ask something. */
const LINGER_MS = 60_000;
const MAX_REMEMBERED = 1000;

const canAsk = ({ method }: Pending) => method === 'tools/call' || method === 'resources/read';

/** A request or a task that may draw a question. */
type Asker = Pick<Pending, 'requester' | 'name'>;

/**
 * Finds the call that a question belongs to. Before 2026-07-28 a question on a shared channel names no call,
 * and handing it to the wrong one would show it to another caller.
 */
export class QuestionRouter {
  /** The tasks that are being followed. Between two polls, no request stands for them. */
  readonly tasks = new Set<Asker>();
  #asking = new WeakSet<Asker>();
  #abandoned = new Map<number, { owner: string | undefined; name: string | undefined; until: number }>();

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
    // A call that is held up by its question will not ask another.
    if (!canAsk(call) || this.#asking.has(call)) return;
    this.#abandoned.set(call.id, { owner: call.requester.owner, name: call.name, until: Date.now() + LINGER_MS });
    if (this.#abandoned.size > MAX_REMEMBERED) this.finished(this.#abandoned.keys().next().value as number);
  }

  finished(id: number): void {
    this.#abandoned.delete(id);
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
    return calls.length === 1 ? calls.find((call) => !this.#mayBeAnothers(call)) : undefined;
  }

  #mayBeAnothers({ requester, name }: Asker): boolean {
    const now = Date.now();
    return [...this.#abandoned.values()].some(
      (earlier) => earlier.until > now && (earlier.owner !== requester.owner || earlier.name === name),
    );
  }
}
