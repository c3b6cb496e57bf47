/**
 * Finds the call that a server's question belongs to. A question must never reach another call, because that would
 * show it to another caller and let their answer confirm an action that they never asked for.
 *
 * Before 2026-07-28, a question that arrives on a shared channel names no call. It is delivered only when exactly one
 * call is unresolved. A call that we abandoned counts as unresolved until the server responds to it, because a server
 * is free to ignore a cancellation. A tool can even ask after it has returned, so such a question is shown to nobody
 * once the connection has served more than one caller, or once the server has been seen to ask with no call running.
 *
 * One caller's own late question cannot be told from that of its job. To refuse both would fail every job that follows a
 * write. So a job lets a moment pass after another tool's write, in which a late question meets no call and gives the
 * server away. A question that comes later still is shown with the names of the tools that it may be from.
 */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Deferred, deferred, settlesWithin } from '../async/promises.js';
import type { IdTable } from '../base/id-table.js';
import { isObject, type JsonObject } from '../json/json.js';
import type { Requester } from './connection.js';
import { unanswerable, withoutMeta } from './failures.js';
import { isCall, metaKey } from './protocol.js';
import type { PendingRequest } from './transport.js';

/** How long a call whose question we refused has to end by itself before it is cancelled. */
const WIND_DOWN_MS = 1000;
/** How long after a write a job of another tool is held back. */
const QUIET_MS = 1000;
const MAX_ABANDONED = 1000;
/** Stands for the abandoned calls past MAX_ABANDONED. No response has this id, so they stay unresolved for good. */
const UNTRACKED = -1;

const AMBIGUOUS =
  'The gateway cannot tell which call this question belongs to. Send the call with "Prefer: respond-async" while no other call runs, or in a Tool-Session of its own (POST /{server}/-/sessions).';

const SHARED = 'The gateway cannot tell which caller this question is for. Send the call in a Tool-Session of its own.';

/** A request or a task that may raise a question. */
type Asker = Pick<PendingRequest, 'requester' | 'name'>;

export class QuestionRouter {
  /** The tasks that are being followed. They are unresolved even between two polls, when no request is pending. */
  readonly tasks = new Set<Asker>();
  /** The requesters whose result a question may have shaped. */
  readonly questioned = new WeakSet<Requester>();
  #abandoned = new Set<number>();
  /** The callers that the connection has served. Two are enough to know that it is shared. */
  #owners: (string | undefined)[] = [];
  #asksUnprompted = false;
  /** When each tool that may write last ended on this connection. */
  #writers = new Map<string, number>();
  #refused = new WeakSet<Asker>();
  #windingDown = new Map<number, Deferred<void>>();

  constructor(private readonly pending: IdTable<PendingRequest>) {}

  /**
   * Resolves to the person's answer. `via` is the request whose own stream carried the question. A rejection is sent
   * to the server as an error, because "decline" would be an answer that nobody gave.
   */
  async deliver(question: JsonObject, via: PendingRequest | undefined): Promise<string> {
    const task = isObject(question._meta) ? question._meta[metaKey('related-task')] : undefined;
    const call = via ?? (isObject(task) ? await this.#taskNamed(task.taskId) : this.#onlyUnresolvedCall());
    if (!call) throw new Error(AMBIGUOUS);
    const { ask, cancellation } = call.requester;
    const namesNoCall = !via && !isObject(task);
    const mayBeAnothers = namesNoCall && (this.#owners.length > 1 || this.#asksUnprompted);
    this.questioned.add(call.requester);
    if (!ask && !via) this.#refused.add(call);
    if (!ask) cancellation.cancel(unanswerable(mayBeAnothers ? undefined : question));
    if (!ask || cancellation.reason) throw new Error('Nobody is there to answer this question.');
    if (mayBeAnothers) throw new Error(SHARED);
    const others = namesNoCall ? [...this.#writers.keys()].filter((name) => name !== call.name) : [];
    return ask({ ...withoutMeta(question), mayBeFrom: others.length > 0 ? others : undefined });
  }

  /**
   * Records that nobody waits for a call any more, and runs `cancel` to tell the server. Most servers never respond to
   * a cancelled call, which would leave it unresolved for good. So a call whose question we refused first gets a moment
   * to fail by itself: its caller is about to send it again as a job.
   */
  async abandon(call: PendingRequest, cancel: () => void): Promise<void> {
    if (isCall(call.method)) this.#abandoned.add(this.#abandoned.size < MAX_ABANDONED ? call.id : UNTRACKED);
    this.ended(call);
    if (!this.#refused.has(call)) return cancel();
    const ended = deferred();
    this.#windingDown.set(call.id, ended);
    if (!(await settlesWithin(ended.promise, WIND_DOWN_MS))) cancel();
    this.#windingDown.delete(call.id);
    ended.resolve();
  }

  serving({ owner }: Requester): void {
    if (this.#owners.length < 2 && !this.#owners.includes(owner)) this.#owners.push(owner);
  }

  ended({ name, writes, stateless }: PendingRequest): void {
    if (writes && !stateless && name !== undefined) this.#writers.set(name, performance.now());
  }

  /** How long a job of this tool should wait before it is sent. */
  quietInMs(tool: string): number {
    const ends = [...this.#writers].flatMap(([name, at]) => (name === tool ? [] : [at + QUIET_MS - performance.now()]));
    return Math.max(0, ...ends);
  }

  /** The server has responded to a request that nobody waits for. */
  resolved(id: number): void {
    if (id !== UNTRACKED) this.#abandoned.delete(id);
    this.#windingDown.get(id)?.resolve();
  }

  /** Whether a call of this caller that ran alone from now on would get its questions. */
  async isCleanFor(owner: string | undefined): Promise<boolean> {
    await Promise.all([...this.#windingDown.values()].map(({ promise }) => promise));
    return this.#abandoned.size === 0 && !this.#asksUnprompted && this.#owners.every((served) => served === owner);
  }

  async #taskNamed(id: unknown): Promise<Asker | undefined> {
    // The result that announces the task may have come in the same chunk, and its handler has yet to run.
    await nextTurn();
    const named = [...this.tasks].filter(({ name }) => name === id);
    return named.length === 1 ? named[0] : undefined;
  }

  #onlyUnresolvedCall(): Asker | undefined {
    const calls = [...this.pending.values().filter(({ method }) => isCall(method)), ...this.tasks];
    // Any of them may have asked, and may now return whatever it does without an answer.
    for (const { requester } of calls) this.questioned.add(requester);
    // A server may ask while it opens, before any call can have left a question behind.
    if (calls.length === 0 && this.#abandoned.size === 0 && this.#owners.length > 0) this.#asksUnprompted = true;
    return calls.length === 1 && this.#abandoned.size === 0 ? calls[0] : undefined;
  }
}
