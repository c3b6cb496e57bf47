// What is stored of a job, and under which keys. These are stored formats: a change needs a new version.
import type { Outcome } from '../base/errors.js';
import type { StoredOutcome } from '../call/stored-outcome.js';
import type { ServerConfig } from '../config/config.js';
import type { JsonObject } from '../json/json.js';
import type { Progress } from '../mcp/connection.js';
import type { CacheReport } from '../results/result.js';
import { addressId } from '../store/keys.js';

export type JobStatus = 'working' | 'input_required' | 'completed' | 'failed' | 'cancelled';

export interface JobRecord {
  version: 1 | 2;
  id: string;
  /** What `jobOwner` gives. */
  owner: string;
  server: string;
  tool: string;
  status: JobStatus;
  createdAt: string;
  updatedAt: string;
  /** When a finished job and its result are forgotten. */
  expiresAt?: string;
  progress?: Progress;
  /** The elicitation's parameters, and an `id` that counts the job's questions. */
  question?: JsonObject & { id: number };
  error?: { code: string; status: number; detail: string; outcome: Outcome };
}

export interface ResultRecord {
  version: 1 | 2;
  /** How the call ended. */
  ending: StoredOutcome;
  cache?: CacheReport | undefined;
}

/**
 * A job belongs to its server's address, and to the caller's gateway identity or, with none, the digest of its forwarded
 * credential. In format 1 it belonged to the caller alone.
 */
export const jobOwner = (caller: string | undefined, config: ServerConfig): string =>
  `${addressId(config)} ${caller ?? ''}`;

export const isFinished = ({ status }: JobRecord): boolean => status !== 'working' && status !== 'input_required';

export const jobKeys = {
  record: (id: string) => `job:${id}`,
  result: (id: string) => `job:${id}:result`,
  body: (id: string) => `job:${id}:body`,
  cancel: (id: string) => `job:${id}:cancel`,
  answer: (id: string, question: number) => `job:${id}:answer:${question}`,
};
