// One press of Run. It makes the plain call that the code beside it makes, so both get the same result. Only a job can
// put a tool's question, but a job moves its caller to a session of its own and stores its result. So Run starts with a
// job only for a tool that may leave state, which gets such a session anyway and is not safe to run a second time.
// A run never sends its call again unless the gateway has said that it did not run.
import { signal } from '@preact/signals';
import { call, type Progress } from './call.js';
import { type GatewayRequest, type Problem, ProblemError, read, send, toProblem } from './gateway.js';
import type { JsonObject } from './json.js';
import type { Schema } from './openapi.js';
import type { Operation } from './operation.js';
import { type Result, readResult } from './result.js';

export interface Question {
  id: number;
  message: string;
  requestedSchema?: Schema;
  url?: string;
}

export type AnswerAction = 'accept' | 'decline' | 'cancel';

interface Job {
  id: string;
  status: 'working' | 'input_required' | 'completed' | 'failed' | 'cancelled';
  createdAt: string;
  updatedAt: string;
  progress?: Progress;
  question?: Question;
}

export type RunState =
  /** `problem` says why the job cannot be watched or cancelled just now. */
  | { is: 'running'; progress?: Progress; question?: Question; problem?: Problem }
  | { is: 'done'; result: Result }
  | { is: 'failed'; problem: Problem }
  | { is: 'cancelled' };

const FIRST_POLL_MS = 15;
const SLOWEST_POLL_MS = 400;

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** A paged tool is never run as a job at first, because a job's result does not name the next page. */
export const runsAsJob = ({ spec }: Operation): boolean => spec['x-leaves-state'] === true && !spec['x-paged'];

const running = new Set<Run>();

export function cancelAllRuns(): void {
  for (const run of running) run.cancel();
}

// Nobody could see a result once the page has gone.
addEventListener('pagehide', cancelAllRuns);

export class Run {
  readonly state = signal<RunState>({ is: 'running' });
  readonly startedAt = performance.now();
  readonly #directCall = new AbortController();
  #job: Job | undefined;
  #cancelled = false;

  constructor(
    readonly operation: Operation,
    readonly request: GatewayRequest,
    readonly asJob = runsAsJob(operation),
  ) {
    this.#perform();
  }

  async cancel(): Promise<void> {
    this.#cancelled = true;
    this.#directCall.abort();
    try {
      await this.#deleteJob();
    } catch (error) {
      if (this.state.peek().is === 'running') this.#showJob(toProblem(error));
    }
  }

  async answer({ id: questionId }: Question, action: AnswerAction, content?: JsonObject): Promise<void> {
    await send({
      ...this.#jobRequest('/input'),
      method: 'POST',
      body: JSON.stringify({ questionId, action, content }),
    });
  }

  async #perform(): Promise<void> {
    running.add(this);
    try {
      this.state.value = { is: 'done', result: await (this.asJob ? this.#runAsJob() : this.#callDirectly()) };
    } catch (error) {
      this.state.value = this.#cancelled ? { is: 'cancelled' } : { is: 'failed', problem: toProblem(error) };
    }
    running.delete(this);
    // This frees the job's room in the store. If it fails, the job expires by itself.
    this.#deleteJob().catch(() => {});
  }

  #callDirectly(): Promise<Result> {
    const onProgress = (progress: Progress) => {
      this.state.value = { is: 'running', progress };
    };
    return call(this.operation, this.request, { signal: this.#directCall.signal, onProgress });
  }

  async #runAsJob(): Promise<Result> {
    const { operation, request } = this;
    try {
      const response = await send({ ...request, headers: { ...request.headers, prefer: 'respond-async' } });
      this.#job = (await response.json()) as Job;
    } catch (error) {
      // A gateway that cannot store a job still serves plain calls.
      const { code, outcome } = toProblem(error);
      if (code === 'overloaded' && outcome === 'not-run') return this.#callDirectly();
      throw error;
    }
    if (this.#cancelled) await this.cancel();
    const { createdAt, updatedAt } = await this.#watch(this.#job);
    const response = await send(this.#jobRequest('/result'));
    return readResult(response, { operation, request, ms: Date.parse(updatedAt) - Date.parse(createdAt) });
  }

  /** Resolves to the job once it has ended. It outlasts a gateway that is away for a while. */
  async #watch(started: Job): Promise<Job> {
    let job = started;
    for (let wait = FIRST_POLL_MS; job.status === 'working' || job.status === 'input_required'; wait *= 1.5) {
      await sleep(Math.min(wait, SLOWEST_POLL_MS));
      try {
        job = this.#job = await read<Job>(this.#jobRequest());
        this.#showJob();
      } catch (error) {
        const problem = toProblem(error);
        if (problem.code && (problem.status ?? 0) < 500) throw new ProblemError({ ...problem, outcome: 'unknown' });
        this.#showJob(problem);
      }
    }
    return job;
  }

  #showJob(problem?: Problem): void {
    this.state.value = { is: 'running', progress: this.#job?.progress, question: this.#job?.question, problem };
  }

  #jobRequest(suffix = ''): GatewayRequest {
    return { path: `/-/jobs/${this.#job?.id}${suffix}`, server: this.operation.server };
  }

  async #deleteJob(): Promise<void> {
    if (this.#job) await send({ ...this.#jobRequest(), method: 'DELETE' }, { keepalive: true });
  }
}
