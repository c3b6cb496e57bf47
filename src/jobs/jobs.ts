// A job is a prepared call that outlives its request. All that is known of a job is in the store, so any process can
// report on it, cancel it or take an answer for it. Only the process that accepted it runs it (runner.ts). If that
// process dies, its lease expires, and the job is reported as failed with the outcome `unknown`. It is never run again.
import { setTimeout as sleep } from 'node:timers/promises';
import { Cancellation } from '../async/cancellation.js';
import { forwardedCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { Call, CallRequest, Services } from '../call/call.js';
import { claimKeyForJob, withRecordedOutcome } from '../call/idempotency.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import { abandonedByItsProcess, replay } from '../call/stored-outcome.js';
import type { ServerConfig } from '../config/config.js';
import type { Json } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { addressId } from '../store/keys.js';
import { mayBeLeased, pollDelayMs } from '../store/lease.js';
import { readVersioned } from '../store/versioned.js';
import { checkedAnswer } from './answers.js';
import { isFinished, type JobRecord, jobKeys, jobOwner, type ResultRecord } from './record.js';
import { failureOf, JobRunner } from './runner.js';

/** Who is asking about a job. */
export type JobReader = Pick<CallRequest, 'caller' | 'headers'>;

const CANCEL_WAIT_MS = 2000;

function noSuchJob(): GatewayError {
  return new GatewayError('not-found', 'You have no such job. A job is kept for a limited time after it ends.');
}

export class Jobs {
  #runners = new Map<string, JobRunner>();
  /** Each server's config as of its last job, so that a reload which removes or moves a server does not hide its jobs. */
  #lastConfigs = new Map<string, ServerConfig>();

  constructor(
    private readonly services: Services,
    private readonly pipeline: Pipeline,
  ) {}

  /** How many jobs this process is running. */
  get running(): number {
    return this.#runners.size;
  }

  /** Prepares the call and puts it on record, and leaves it running. Until then it is refused as a plain call would be. */
  async submit(request: CallRequest): Promise<JobRecord> {
    const { store, limits, memory } = this.services;
    // The job has a cancellation of its own, because its caller hangs up as soon as it is accepted.
    const cancellation = new Cancellation();
    const scope = this.pipeline.begin({ ...request, cancellation, leastTimeoutMs: limits.jobTimeout });
    const call = await this.pipeline.prepare(scope).catch((error: GatewayError) => {
      scope.end(error);
      throw error;
    });
    const runner = new JobRunner(call, this.services);
    const accepted = runner.record;
    try {
      const earlier = await claimKeyForJob(call, accepted.id, store.records, (other) => this.#read(other));
      if (earlier) {
        scope.end();
        return earlier;
      }
      // A job that began now would be paid for, and then find no room for its result.
      if (memory.isCongested) await memory.uncongested(cancellation);
      this.#assertRoom();
      this.#runners.set(accepted.id, runner);
      this.#lastConfigs.set(call.upstream.name, call.upstream.config);
      await runner.start();
      this.#run(runner, scope, call);
      return accepted;
    } catch (caught) {
      const error = await withRecordedOutcome(caught, request, store.records, call.upstream.config);
      // The caller gets its refusal without waiting for this, because the store may be slow.
      runner.withdraw().finally(() => {
        this.#runners.delete(accepted.id);
        scope.end(error);
      });
      throw error;
    }
  }

  /** Another caller's job looks the same as none, and so does one that a gateway with other servers accepted. */
  async get(id: string, reader: JobReader): Promise<JobRecord> {
    // The id becomes part of a key in the store, where "<id>:result" would name another record.
    const record = /^[\w-]{36}$/.test(id) ? await this.#read(id) : undefined;
    if (record && this.#mayRead(record, reader)) return record;
    throw noSuchJob();
  }

  /** Returns or throws as the direct call would have. */
  async result(job: JobRecord): Promise<CallResult> {
    if (!isFinished(job) || job.status === 'cancelled') {
      const detail =
        job.status === 'cancelled'
          ? 'The job was cancelled, so it has no result.'
          : `The job's status is ${job.status}. Poll it until it ends.`;
      throw new GatewayError(
        'job-unfinished',
        detail,
        job.error ? { outcome: job.error.outcome } : { outcome: 'unknown', retryAfterMs: 1000 },
      );
    }
    const { records } = this.services.store;
    const text = await records.get(jobKeys.result(job.id));
    // A runner sets `expiresAt` when the job ends. Without it, the job failed because its process died.
    if (text === undefined) throw job.expiresAt ? noSuchJob() : abandonedByItsProcess('this job');
    const { ending, cache } = readVersioned<ResultRecord>(text, 2, 'job result');
    return { ...(await replay(ending, records)), cache };
  }

  /** Cancels a job that is running. One that has ended is deleted with its result, which frees their room. */
  async cancel(job: JobRecord): Promise<JobRecord> {
    if (isFinished(job)) {
      const { records } = this.services.store;
      await Promise.all([jobKeys.body, jobKeys.result, jobKeys.record].map((key) => records.remove(key(job.id))));
      return job;
    }
    await this.services.store.records.set(jobKeys.cancel(job.id), '1', this.services.limits.jobTimeout);
    await this.#runners.get(job.id)?.readMessages();
    let latest = job;
    for (
      let polls = 0, until = performance.now() + CANCEL_WAIT_MS;
      !isFinished(latest) && performance.now() < until;
      polls++
    ) {
      await sleep(pollDelayMs(polls));
      latest = (await this.#read(job.id)) ?? latest;
    }
    return latest;
  }

  async answer(job: JobRecord, body: Json): Promise<JobRecord> {
    const { question, id } = job;
    const { questionId = question?.id } = body.fields;
    const { store, limits } = this.services;
    const notWaiting = () =>
      new GatewayError('job-unfinished', `The job is not waiting for that answer. Its status is ${job.status}.`);
    if (!question || questionId !== question.id) throw notWaiting();
    const answer = checkedAnswer(body, question);
    const key = jobKeys.answer(id, question.id);
    if (!(await store.records.swap(key, undefined, answer, limits.jobTimeout))) throw notWaiting();
    await this.#runners.get(id)?.readMessages();
    return { ...job, status: 'working', question: undefined };
  }

  #mayRead({ version, owner, server, tool }: JobRecord, { caller, headers }: JobReader): boolean {
    const { upstreams, callers } = this.services;
    if (!caller.mayCall(server, tool)) return false;
    const readerAt = (config?: ServerConfig) =>
      caller.id ?? (config && forwardedCredential(config, headers, callers)?.id);
    if (version === 1) return owner === (readerAt(upstreams.get(server)?.config) ?? '');
    const configs = [...[...upstreams.values()].map(({ config }) => config), ...this.#lastConfigs.values()];
    return configs.some(
      (config) => owner.startsWith(addressId(config)) && owner === jobOwner(readerAt(config), config),
    );
  }

  #assertRoom(): void {
    const { limits } = this.services;
    if (this.#runners.size < limits.jobs) return;
    const detail = `${limits.jobs} jobs are running (limits.jobs). Try again shortly.`;
    throw new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
  }

  async #run(runner: JobRunner, scope: CallScope, call: Call): Promise<void> {
    const { onProgress, ask } = runner;
    const outcome = await this.pipeline.run(scope, { ...call, onProgress, ask }).catch(GatewayError.from);
    try {
      await runner.finish(outcome);
    } finally {
      this.#runners.delete(runner.record.id);
      scope.end(outcome instanceof GatewayError ? outcome : undefined);
    }
  }

  async #read(id: string): Promise<JobRecord | undefined> {
    const { records } = this.services.store;
    // The lease is read first, because a runner releases it only after its last write.
    const alive = this.#runners.has(id) || (await mayBeLeased(records, jobKeys.record(id)));
    const text = await records.get(jobKeys.record(id));
    if (text === undefined) return undefined;
    const record = readVersioned<JobRecord>(text, 2, 'job record');
    if (isFinished(record)) return record;
    if (!alive)
      return { ...record, status: 'failed', question: undefined, error: failureOf(abandonedByItsProcess('this job')) };
    const answered = record.question && (await records.get(jobKeys.answer(id, record.question.id)));
    return answered ? { ...record, status: 'working', question: undefined } : record;
  }
}
