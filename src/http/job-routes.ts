import type { FastifyInstance, FastifyReply } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { asArguments } from '../call/arguments.js';
import type { Gateway } from '../gateway.js';
import { isFinished, type JobRecord } from '../jobs/record.js';
import { Accept } from './accept.js';
import { type Handler, ownRoute } from './context.js';
import { JSON_TYPE, represent } from './representations.js';
import { jsonBody } from './request.js';
import { type Responder, unstored } from './responder.js';

export function sendJob(
  reply: FastifyReply,
  { config }: Gateway,
  responder: Responder,
  job: JobRecord,
  status = 200,
): void {
  const { version, owner, ...shown } = job;
  const headers = {
    ...(!isFinished(job) && { 'retry-after': '1' }),
    ...(status === 202 && {
      location: `${config.listen.rootPath}/-/jobs/${job.id}`,
      'preference-applied': 'respond-async',
    }),
  };
  responder.send(reply, status, unstored(reply, JSON_TYPE, headers), JSON.stringify(shown));
}

export function jobRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { jobs, limits } = gateway;
  type Step = (job: JobRecord, reply: FastifyReply) => Promise<JobRecord> | JobRecord;
  const showing =
    (step: Step): Handler<{ id: string }> =>
    async (request, reply) =>
      sendJob(reply, gateway, responder, await step(await jobs.get(request.params.id, request), reply));

  ownRoute(app, '/-/jobs/:id', { GET: showing((job) => job), DELETE: showing((job) => jobs.cancel(job)) });
  ownRoute(app, '/-/jobs/:id/input', {
    POST: showing((job, { request }) => jobs.answer(job, asArguments(jsonBody(request, limits.nesting)))),
  });
  ownRoute<{ id: string }>(app, '/-/jobs/:id/result', {
    async GET(request, reply) {
      const job = await jobs.get(request.params.id, request);
      try {
        const answer = await jobs.result(job);
        responder.answer(reply, job.server, answer, represent(answer, Accept.unlessJson(request.headers.accept)));
      } catch (caught) {
        const error = GatewayError.from(caught);
        // Only the job's own error knows whether the tool ran; a failure to fetch it says nothing of that.
        responder.problem(reply, error.facts.outcome ? error : error.with({ outcome: 'unknown' }), true);
      }
    },
  });
}
