import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { deferred } from '../async/promises.js';
import { RefCount } from '../async/ref-count.js';
import { forwardedCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { Call, CallRequest, Services } from '../call/call.js';
import { idempotencyName, requestFingerprint } from '../call/keys.js';
import { IDEMPOTENCY_MS, keyConflict } from '../call/layers/idempotency.js';
import type { Pipeline } from '../call/pipeline.js';
import { abandonedByItsProcess, replay } from '../call/stored-outcome.js';
import type { Json } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { mayBeLeased, pollDelayMs } from '../store/lease.js';
import { readVersioned } from '../store/versioned.js';
import { checkedAnswer } from './answers.js';
import { isFinished, type JobRecord, jobKeys, type KeyRecord, type ResultRecord } from './record.js';
import { failureOf, Runner } from './runner.js';

/** Who is asking about a job. */
export type Asker = Pick<CallRequest, 'caller' | 'headers'>;

const CANCEL_WAIT_MS = 2000;

function noSuchJob(): GatewayError {
  return new GatewayError('not-found', 'You have no such job. A job is kept for a limited time after it ends.');
}

/** Calls that outlive their request. All that is known of one is in the store, so any replica can answer for it. */
export class Jobs {
  readonly refs = new RefCount();
  #runners = new Map<string, Runner>();

  constructor(
    private readonly services: Services,
    private readonly pipeline: Pipeline,
  ) {}

  /** Resolves once the call is admitted and on record. What is refused before that is refused as for a plain call. */
  submit(request: CallRequest): Promise<JobRecord> {
    const { server, tool } = request;
    const now = new Date().toISOString();
    const id = randomUUID();
    const runner = new Runner(
      { version: 1, id, owner: '', server, tool, status: 'working', createdAt: now, updatedAt: now },
      this.services,
    );
    const accepted = deferred<JobRecord>();
    const onAdmitted = async (call: Call) => {
      const first = await this.#start(runner, call);
      accepted.resolve(first ?? runner.record);
      return first && { body: '', result: { text: '' }, omitted: undefined, replayed: true };
    };
    const { cancellation, onProgress, ask } = runner;
    this.refs.retain();
    this.pipeline
      .call({ ...request, manner: 'job', cancellation, onProgress, ask, onAdmitted })
      .catch((error: GatewayError) => {
        accepted.reject(error);
        return error;
      })
      .then((outcome) => runner.finish(outcome))
      .finally(() => {
        this.#runners.delete(id);
        this.refs.release();
      });
    return accepted.promise;
  }

  /** Another caller's job looks the same as none. */
  async get(id: string, { caller, headers }: Asker): Promise<JobRecord> {
    const record = /^[\w-]{36}$/.test(id) ? await this.#read(id) : undefined;
    const config = record && this.services.upstreams.get(record.server)?.config;
    const owner = caller.id ?? (config && forwardedCredential(config, headers, this.services.callers)?.id) ?? '';
    if (record?.owner === owner && caller.mayCall(record.server, record.tool)) return record;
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
    const text = await this.services.store.records.get(jobKeys.result(job.id));
    // Only its runner gives a job an expiry.
    if (text === undefined) throw job.expiresAt ? noSuchJob() : abandonedByItsProcess('this job');
    return replay(readVersioned<ResultRecord>(text, 1, 'job result').ending);
  }

  async cancel(job: JobRecord): Promise<JobRecord> {
    if (isFinished(job)) return job;
    await this.services.store.records.set(jobKeys.cancel(job.id), '1', this.services.limits.jobTimeout);
    await this.#runners.get(job.id)?.listen();
    let latest = job;
    for (let looks = 0, until = Date.now() + CANCEL_WAIT_MS; !isFinished(latest) && Date.now() < until; looks++) {
      await sleep(pollDelayMs(looks));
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
    const answer = await checkedAnswer(body, question);
    const key = jobKeys.answer(id, question.id);
    if (!(await store.records.swap(key, undefined, answer, limits.jobTimeout))) throw notWaiting();
    await this.#runners.get(id)?.listen();
    return { ...job, status: 'working', question: undefined };
  }

  /** Returns the job that this call's Idempotency-Key has already started, if there is one. */
  async #start(runner: Runner, call: Call): Promise<JobRecord | undefined> {
    const { store, limits } = this.services;
    const first = call.request.idempotencyKey === undefined ? undefined : await this.#claimKey(runner.record.id, call);
    if (first) return first;
    store.records.assertRoom();
    if (this.#runners.size >= limits.jobs) {
      throw new GatewayError('overloaded', `${limits.jobs} jobs are running (limits.jobs). Try again shortly.`, {
        retryAfterMs: 1000,
      });
    }
    this.#runners.set(runner.record.id, runner);
    await runner.start(call);
    return undefined;
  }

  /** This only spares a repeat a second job. That the tool runs once is the idempotency layer's doing. */
  async #claimKey(id: string, call: Call): Promise<JobRecord | undefined> {
    const { records } = this.services.store;
    const key = jobKeys.byIdempotencyKey(idempotencyName(call.request));
    const mine: KeyRecord = { version: 1, fingerprint: requestFingerprint(call), id };
    for (let looks = 0; ; looks++) {
      const text = await records.get(key);
      const claim = text === undefined ? undefined : readVersioned<KeyRecord>(text, 1, 'job key');
      const first = claim && (await this.#read(claim.id));
      if (first && first.error?.outcome !== 'not-run') {
        if (claim.fingerprint !== mine.fingerprint) throw keyConflict();
        return first;
      }
      // A claim whose job is not on record yet may be only a moment old.
      if (claim && !first && looks < 5) await sleep(pollDelayMs(looks));
      else if (await records.swap(key, text, JSON.stringify(mine), IDEMPOTENCY_MS)) return undefined;
    }
  }

  async #read(id: string): Promise<JobRecord | undefined> {
    const { records } = this.services.store;
    // The lease is read first, because a runner gives it up only after its last write.
    const alive = this.#runners.has(id) || (await mayBeLeased(records, jobKeys.record(id)));
    const text = await records.get(jobKeys.record(id));
    if (text === undefined) return undefined;
    const record = readVersioned<JobRecord>(text, 1, 'job record');
    if (isFinished(record)) return record;
    if (!alive)
      return { ...record, status: 'failed', question: undefined, error: failureOf(abandonedByItsProcess('this job')) };
    const answered = record.question && (await records.get(jobKeys.answer(id, record.question.id)));
    return answered ? { ...record, status: 'working', question: undefined } : record;
  }
}
