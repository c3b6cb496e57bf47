// The part of a job that lives in the process which runs it. The runner alone writes the job's record. Other processes
// reach it by leaving a message in the store: a cancellation, or the answer to a question.
import { randomUUID } from 'node:crypto';
import type { Cancellation } from '../async/cancellation.js';
import { type Deferred, deferred, ignore } from '../async/promises.js';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { type Call, ownerOf, type Services } from '../call/call.js';
import { type StoredOutcome, storeOutcome } from '../call/stored-outcome.js';
import type { JsonObject } from '../json/json.js';
import type { Progress } from '../mcp/connection.js';
import type { CallResult } from '../results/result.js';
import { type Lease, tryLease } from '../store/lease.js';
import { writeWithRetries } from '../store/retry.js';
import { type JobRecord, jobKeys, jobOwner, type ResultRecord } from './record.js';

/** How often a runner saves progress, and reads the messages that other processes have left for it. */
const TICK_MS = 200;
const ENDED = new GatewayError('cancelled', 'The job has ended.');

export function failureOf({ code, status, message, outcome }: GatewayError): JobRecord['error'] {
  return { code, status, detail: message, outcome };
}

export class JobRunner {
  record: JobRecord;
  /** Jobs have an account of their own, so that a caller's jobs cannot use up the room for its keyed calls. */
  readonly account: string;
  readonly #cancellation: Cancellation;
  readonly #longestLifeMs: number;
  #lease: Lease | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #unsaved = false;
  #answer: Deferred<string> | undefined;
  #questions: Promise<unknown> = Promise.resolve();
  #asked = 0;

  constructor(
    call: Call,
    private readonly services: Services,
  ) {
    const { server, name: tool } = call.request.address;
    const now = new Date().toISOString();
    const owner = jobOwner(ownerOf(call), call.upstream.config);
    this.record = {
      version: 2,
      id: randomUUID(),
      owner,
      server,
      tool,
      status: 'working',
      createdAt: now,
      updatedAt: now,
    };
    this.account = `jobs:${digest(ownerOf(call) ?? '').slice(0, 16)}`;
    this.#cancellation = call.cancellation;
    this.#longestLifeMs = call.timeoutMs + services.limits.jobRetention;
  }

  /** The job is on record, and shown to be alive, before its tool can run. */
  async start(): Promise<void> {
    const { records } = this.services.store;
    await records.assertRoom(this.account);
    const key = jobKeys.record(this.record.id);
    this.#lease = await tryLease(records, key);
    await records.reserveFormatOneKey?.(key, this.#longestLifeMs);
    await this.#save();
    this.#ticker = setInterval(() => this.#tick().catch(ignore), TICK_MS).unref();
  }

  onProgress = (progress: Progress): void => this.#update({ progress });

  /** A tool may ask several questions at once. The job shows them one at a time. */
  ask = (question: JsonObject): Promise<string> => {
    const answered = this.#questions.then(async () => {
      this.#answer = deferred();
      this.#update({ status: 'input_required', question: { ...question, id: ++this.#asked } });
      const answer = await this.#cancellation.race(this.#answer.promise);
      this.#update({ status: 'working', question: undefined });
      return answer;
    });
    this.#questions = answered.catch(ignore);
    return answered;
  };

  /** Acts on a cancellation or an answer that is in the store. */
  async readMessages(): Promise<void> {
    const { records } = this.services.store;
    const { id, question } = this.record;
    const waiting = this.#answer;
    if (await records.get(jobKeys.cancel(id)))
      this.#cancellation.cancel(new GatewayError('cancelled', 'The job was cancelled.'));
    const answer = question && (await records.get(jobKeys.answer(id, question.id)));
    if (answer) waiting?.resolve(answer);
  }

  async finish(outcome: CallResult | GatewayError): Promise<void> {
    clearInterval(this.#ticker);
    const { store, limits } = this.services;
    const error = outcome instanceof GatewayError ? outcome : undefined;
    const status = !error ? 'completed' : error.code === 'cancelled' ? 'cancelled' : 'failed';
    const expiresAt = new Date(Date.now() + limits.jobRetention).toISOString();
    const cache = outcome instanceof GatewayError ? undefined : outcome.cache;
    const ended = {
      ...this.record,
      status,
      question: undefined,
      error: error && failureOf(error),
      expiresAt,
      updatedAt: new Date().toISOString(),
    };
    // This ends the wait for the answer to a question that is still open.
    this.#cancellation.cancel(ENDED);
    const { account } = this;
    const ttlMs = limits.jobRetention;
    const write = async (ending: StoredOutcome) => {
      const result: ResultRecord = { version: 2, ending, cache };
      await store.records.set(jobKeys.result(ended.id), JSON.stringify(result), ttlMs, account);
      await store.records.set(jobKeys.record(ended.id), JSON.stringify(ended), ttlMs, account);
    };
    const destination = { bodyKey: jobKeys.body(ended.id), ttlMs, account, write, afterwards: this.#lease?.release };
    await storeOutcome(outcome, destination, this.services);
  }

  /** Undoes `start` for a job that was refused. A slow store may have written its record, which would look like a dead job. */
  async withdraw(): Promise<void> {
    if (!this.#lease) return;
    const { records } = this.services.store;
    await writeWithRetries(() => records.remove(jobKeys.record(this.record.id)), this.#lease.release);
  }

  #update(change: Partial<JobRecord>): void {
    this.record = { ...this.record, ...change, updatedAt: new Date().toISOString() };
    this.#unsaved = true;
    if (change.status && !this.#cancellation.reason) this.#save().catch(ignore);
  }

  async #tick(): Promise<void> {
    if (this.#unsaved) await this.#save();
    if (this.services.store.shared) await this.readMessages();
  }

  async #save(): Promise<void> {
    const { records } = this.services.store;
    const saving = this.record;
    await records.set(jobKeys.record(saving.id), JSON.stringify(saving), this.#longestLifeMs, this.account);
    this.#unsaved = this.record !== saving;
  }
}
