// The settings that bound what the gateway takes on.

import * as z from 'zod';
import * as is from './values.js';

export const limits = z.strictObject({
  memory: is.size
    .optional()
    .describe("What the process stays within; by default half of the container's limit, else 1GiB."),
  requestSize: is.size.prefault('16MiB').describe('A request body or batch row.'),
  resultSize: is.size.prefault('64MiB').describe('One message from an upstream.'),
  nesting: is.wholeNumber(1, 1000).prefault(128).describe('Depth of arguments, results and schemas.'),
  batchCalls: is.wholeNumber(1).prefault(100_000).describe('Rows in a batch.'),
  batchSize: is.size.prefault('1GiB').describe('The body of a batch.'),
  batchConcurrency: is.wholeNumber(1).prefault(16).describe('Rows of one batch that run at once.'),
  tools: is.wholeNumber(1).prefault(10_000).describe('Tools of one server.'),
  pages: is.wholeNumber(1).prefault(100_000).describe('Pages in one pull of rows.'),
  cacheSize: is.size.optional().describe('Cache entries held in memory; by default a share of memory.'),
  diskCacheSize: is.size.prefault('2GiB').describe('Cache entries and tool lists on disk.'),
  recordsSize: is.size
    .optional()
    .describe('Job and idempotency records; by default 4GiB, or a share of memory for the memory store.'),
  unsentSize: is.size
    .optional()
    .describe('Responses that wait in memory for their readers; more wait in files. By default a share of memory.'),
  timeout: is.timeLimit.prefault('60s').describe('A call, where its server sets no timeout.'),
  uploadTimeout: is.timeLimit.prefault('30s').describe('How long the body of a request may make no progress.'),
  jobTimeout: is.timeLimit.prefault('1h').describe('A job.'),
  jobRetention: is.timeLimit.prefault('24h').describe("How long a job's result is kept."),
  jobs: is.wholeNumber(1).prefault(1000).describe('Jobs running in one process.'),
  queue: is.wholeNumber(0).prefault(1000).describe('Calls that wait for one server.'),
  sessions: is.wholeNumber(1).prefault(1000).describe('Per-caller connections to one remote server.'),
  children: is.wholeNumber(1).prefault(16).describe('Per-caller children of one command.'),
  idleTimeout: is.timeLimit.prefault('5m').describe('How long an unused per-caller connection or child stays.'),
  drainTimeout: is.timeLimit.prefault('25s').describe('How long a shutdown waits for running calls.'),
});
