import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { asArguments } from '../call/arguments.js';
import type { Gateway } from '../gateway.js';
import { isFinished, type JobRecord } from '../jobs/record.js';
import { jobSchema } from '../openapi/shared-parts.js';
import { namedSchema, responseOf } from './own-document.js';
import { represent } from './representations.js';
import { acceptOf, jsonBody } from './request.js';
import { type Responder, sendProblem } from './responder.js';
import { type Handler, ownRoute } from './route.js';

const ANSWER = {
  type: 'object',
  required: ['action'],
  properties: {
    action: { type: 'string', enum: ['accept', 'decline', 'cancel'] },
    content: { type: 'object', additionalProperties: true },
    questionId: { type: 'integer' },
  },
};

export function sendJob(reply: FastifyReply, responder: Responder, job: JobRecord): FastifyReply {
  const { version, owner, ...shown } = job;
  if (!isFinished(job)) reply.header('retry-after', '1');
  return responder.json(reply, JSON.stringify(shown));
}

export function jobRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { jobs, limits } = gateway;
  const response = { 200: responseOf('The job.', namedSchema(app, 'Job', jobSchema)) };

  /** A handler that finds the caller's job, acts on it, and responds with the job as it then is. */
  const withJob =
    (act: (job: JobRecord, request: FastifyRequest) => Promise<JobRecord> | JobRecord): Handler<{ id: string }> =>
    async (request, reply) =>
      sendJob(reply, responder, await act(await jobs.get(request.params.id, request), request));

  const sendResult: Handler<{ id: string }> = async (request, reply) => {
    const job = await jobs.get(request.params.id, request);
    try {
      const result = await jobs.result(job);
      return responder.result(reply, job.server, result, represent(result, acceptOf(request.headers)));
    } catch (caught) {
      const error = GatewayError.from(caught);
      // Only the job's own error knows whether the tool ran. A failure to fetch the result says nothing of that.
      return sendProblem(reply, error.facts.outcome ? error : error.with({ outcome: 'unknown' }), true);
    }
  };

  ownRoute(app, '/-/jobs/:id', {
    GET: { operationId: 'getJob', summary: 'Look at a job', response, handler: withJob((job) => job) },
    DELETE: {
      operationId: 'cancelJob',
      summary: 'Cancel a job, or delete one that has ended',
      response,
      handler: withJob((job) => jobs.cancel(job)),
    },
  });
  ownRoute(app, '/-/jobs/:id/result', {
    GET: {
      operationId: 'getJobResult',
      summary: "Get a job's result",
      response: { 200: responseOf('What the direct call would have given.', {}) },
      handler: sendResult,
    },
  });
  ownRoute(app, '/-/jobs/:id/input', {
    POST: {
      operationId: 'answerJob',
      summary: "Answer a job's question",
      body: namedSchema(app, 'Answer', ANSWER),
      response,
      handler: withJob((job, request) => jobs.answer(job, asArguments(jsonBody(request, limits.nesting)))),
    },
  });
}
