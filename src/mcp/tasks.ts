// Follows work that a server runs as a task to its result: 2025-11-25's tasks and the 2026-07-28 extension.
import { Cancellation } from '../async/cancellation.js';
import { backoffMs, ignore } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { clip } from '../base/text.js';
import { isObject, type Json, type JsonObject } from '../json/json.js';
import type { Requester } from './connection.js';
import { brokenReply, rpcFailure } from './failures.js';
import { answerAll } from './input-requests.js';
import { membersOf } from './protocol.js';
import type { Rpc } from './rpc.js';

const POLL_MS = { least: 20, usual: 500, most: 30_000 };
const CANCEL_MS = 5000;
/** How many polls in a row may fail. A poll is safe to repeat, and giving up would waste work that is paid for. */
const POLL_RETRIES = 6;

/** Once a server has begun the work, no later refusal proves that it did not run, or makes it safe to send again. */
export function afterWorkBegan(error: GatewayError): GatewayError {
  return error.with({ outcome: error.outcome === 'ran' ? 'ran' : 'unknown', linkFailed: false });
}

/** A link failure that carries a response from the server means that the session is lost, and the task with it. */
function isTransient({ code, facts: { linkFailed, upstream } }: GatewayError): boolean {
  return linkFailed ? !upstream : code === 'rate-limited' || (upstream?.status ?? 0) >= 500;
}

class Task {
  #id: string;
  #lastMessage: unknown;

  constructor(
    private readonly rpc: Rpc,
    public state: JsonObject,
    private readonly requester: Requester,
  ) {
    if (typeof state.taskId !== 'string') throw brokenReply('a task with no id');
    this.#id = state.taskId;
  }

  request(method: string, more = '', requester = this.requester): Promise<Json> {
    return this.rpc.request(method, membersOf({ taskId: this.#id }) + more, requester, { name: this.#id });
  }

  async poll(failures = 0): Promise<Json> {
    const { status, statusMessage, pollIntervalMs = this.state.pollInterval } = this.state;
    if (typeof statusMessage === 'string' && statusMessage !== this.#lastMessage) {
      this.requester.onProgress?.({ message: statusMessage });
    }
    this.#lastMessage = statusMessage;
    const asked = typeof pollIntervalMs === 'number' ? pollIntervalMs : POLL_MS.usual;
    const waitMs = status === 'working' ? Math.min(asked, POLL_MS.most) : 0;
    await this.requester.cancellation.sleep(Math.max(waitMs, POLL_MS.least));
    try {
      const result = await this.request('tasks/get');
      this.state = result.fields;
      return result;
    } catch (caught) {
      const error = GatewayError.from(caught);
      if (error.code === 'invalid-arguments') {
        throw new GatewayError('upstream-error', 'The upstream no longer knows the task that it began.');
      }
      if (!isTransient(error) || failures >= POLL_RETRIES || this.rpc.hasEnded) throw error;
      const askedMs = error.facts.upstream?.retryAfterMs ?? 0;
      await this.requester.cancellation.sleep(Math.max(askedMs, backoffMs(failures, 200, POLL_MS.most)));
      return this.poll(failures + 1);
    }
  }

  failure(): GatewayError {
    const { status, statusMessage = 'it gave no reason' } = this.state;
    const detail = `The upstream's task ended as ${clip(String(status), 40)}: ${clip(this.rpc.host.redact(String(statusMessage)), 2000)}`;
    return new GatewayError('upstream-error', detail);
  }

  /** Runs `untilResult`, and tells the server to stop if we give up first. */
  async follow(untilResult: () => Promise<Json>): Promise<Json> {
    const asker = { name: this.#id, requester: this.requester };
    this.rpc.questions.tasks.add(asker);
    try {
      return await untilResult();
    } catch (error) {
      if (this.state.status === 'working' || this.state.status === 'input_required') {
        const cancellation = new Cancellation();
        cancellation
          .within(CANCEL_MS, () => this.failure(), this.request('tasks/cancel', '', { cancellation }))
          .catch(ignore);
      }
      throw afterWorkBegan(GatewayError.from(error));
    } finally {
      this.rpc.questions.tasks.delete(asker);
    }
  }
}

export function followTask(rpc: Rpc, created: Json, requester: Requester): Promise<Json> {
  const task = new Task(rpc, created.fields, requester);
  const answered = new Set<string>();
  return task.follow(async () => {
    for (;;) {
      const polled = await task.poll();
      const { status, inputRequests } = task.state;
      const [result, error] = [polled.member('result'), polled.member('error')];
      if (status === 'completed' && result) return result;
      if (status === 'failed' && error) throw rpcFailure(error, rpc.host);
      if (status !== 'working' && status !== 'input_required') throw task.failure();
      const answers = await answerAll(inputRequests, requester, answered);
      if (answers) rpc.questions.questioned.add(requester);
      if (answers) await task.request('tasks/update', `,"inputResponses":${answers}`);
      else task.state = { ...task.state, status: 'working' };
    }
  });
}

export async function runLegacyTask(rpc: Rpc, members: string, requester: Requester): Promise<Json> {
  const created = await rpc.request('tools/call', `${members},"task":{}`, requester, { writes: true });
  if (!isObject(created.fields.task)) return created;
  const task = new Task(rpc, created.fields.task, requester);
  return task.follow(async () => {
    while (task.state.status === 'working') await task.poll();
    if (task.state.status === 'cancelled') throw task.failure();
    // This request also carries the task's questions, and returns when the task has ended.
    const result = await task.request('tasks/result');
    if (task.state.status === 'failed' && result.fields.isError !== true) throw task.failure();
    return result;
  });
}
