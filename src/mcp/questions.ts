import { isObject, type JsonObject } from '../base/json.js';
import { unanswerable, withoutMeta } from './failures.js';
import { metaKey } from './protocol.js';
import type { Pending } from './transport.js';

/** How long a call that was given up may still ask something. */
const LINGER_MS = 60_000;
const MAX_REMEMBERED = 1000;

const canAsk = ({ method }: Pending) => /^(tools\/call|tasks\/result|resources\/read)$/.test(method);

/**
 * Finds the call that a question belongs to. Before 2026-07-28 a question on a shared channel names no call,
 * and handing it to the wrong one would show it to another caller.
 */
export class QuestionRouter {
  #asking = new WeakSet<Pending>();
  #abandoned = new Map<number, { owner: string | undefined; name: string | undefined; until: number }>();

  constructor(private readonly pending: ReadonlyMap<number, Pending>) {}

  /** Resolves to the person's answer. A rejection is sent as an error: "decline" would be an answer of our own. */
  async put(question: JsonObject, via: Pending | undefined): Promise<string> {
    const candidates = via ? [via] : this.#candidates(question);
    for (const { requester } of candidates) requester.questioned = true;
    const [call] = candidates;
    if (!call || candidates.length > 1 || (!via && this.#mayBeAnothers(call))) {
      throw new Error('The gateway cannot tell which call this question belongs to. Run the call alone.');
    }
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

  #candidates({ _meta }: JsonObject): Pending[] {
    const calls = [...this.pending.values()].filter(canAsk);
    const task = isObject(_meta) ? _meta[metaKey('related-task')] : undefined;
    if (!isObject(task)) return calls;
    return calls.filter(({ method, name }) => method === 'tasks/result' && name === task.taskId);
  }

  #mayBeAnothers({ requester, name }: Pending): boolean {
    const now = Date.now();
    return [...this.#abandoned.values()].some(
      (earlier) => earlier.until > now && (earlier.owner !== requester.owner || earlier.name === name),
    );
  }
}
