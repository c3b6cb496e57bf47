// An HTTP request becomes a call here, and the call's outcome becomes the response.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type Negotiator from 'negotiator';
import { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';
import { type Call, type CallRequest, type Input, newRequest } from '../call/call.js';
import { directivesOf, traceOf } from '../call/headers.js';
import type { Address } from '../catalog/operation.js';
import type { Gateway } from '../gateway.js';
import { Json } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { Delivery } from './delivery.js';
import { EVENTS_TYPE, streamCall } from './event-stream.js';
import { sendJob } from './job-routes.js';
import { followedLink, linkedCall, linkToNextPage, preparePage } from './next-link.js';
import { type Representation, represent, representResource } from './representations.js';
import { acceptOf, idempotencyKeyOf, inputOf, prefersAsync, refusedUnread } from './request.js';
import { type Responder, sendProblem } from './responder.js';
import { basePath } from './route.js';
import { PAGE_TYPE, pageDocument } from './rows-route.js';

export function callRequestOf(request: FastifyRequest, address: Address, input: Input = inputOf(request)): CallRequest {
  const { id, caller, headers, method, reservation } = request;
  return newRequest({
    id,
    caller,
    address,
    method,
    input,
    headers,
    cancellation: new Cancellation(),
    directives: directivesOf(headers),
    idempotencyKey: idempotencyKeyOf(request),
    trace: traceOf(headers),
    from: request.ip,
    reservation,
  });
}

/** A server says how long its resources stay fresh. The gateway passes that on and does not keep them itself. */
function resourceFreshMs({ raw }: CallResult): number {
  const { ttlMs } = Json.parse(raw.text).fields;
  return typeof ttlMs === 'number' && ttlMs > 0 ? Math.min(ttlMs, 2 ** 40) : 0;
}

function formOf(call: Call, result: CallResult, accept: Negotiator | undefined): Representation {
  const { address, headers } = call.request;
  if (address.kind === 'resource-read') return representResource(result, headers);
  if (accept?.mediaType() !== PAGE_TYPE) return represent(result, accept);
  return { type: PAGE_TYPE, body: pageDocument(call, result), omitted: result.omitted };
}

/** Makes the function that serves a call as its headers ask: with its result, with a stream of events, or as a job. */
export function callHandler(app: FastifyInstance, gateway: Gateway, responder: Responder) {
  const { pipeline, jobs, memory } = gateway;
  const base = basePath(app, gateway);

  /** Waits for only half of the call's timeout, so that the error names the lack of memory and not a timeout. */
  function waitForMemory({ cancellation, timeoutMs, request }: Call): Promise<void> {
    return memory
      .uncongested(cancellation, timeoutMs / 2)
      .catch((error) => Promise.reject(refusedUnread(error, request.headers)));
  }

  async function run(request: CallRequest, reply: FastifyReply): Promise<void> {
    const { headers } = request;
    const followed = followedLink(request);
    const scope = pipeline.begin(followed?.request ?? request);
    const delivery = new Delivery(scope, reply);
    try {
      let call = await pipeline.prepare(scope);
      if (memory.isCongested) await waitForMemory(call);
      if (followed) call = await linkedCall(call, followed.note, (other) => pipeline.run(scope, other));
      const accept = acceptOf(headers);
      if (accept?.mediaType() === EVENTS_TYPE)
        return delivery.responded(await streamCall(gateway, responder, scope, call, reply));
      const received = await pipeline.run(scope, call);
      const preparing = preparePage(call, received, followed?.note, memory);
      if (preparing) await preparing;
      const result = linkToNextPage(reply, call, received, gateway.config.listen.rootPath, followed?.note);
      const form = formOf(call, result, accept);
      responder.result(reply, call.operation.server, result, form, call.operation.tool ? 0 : resourceFreshMs(result));
      delivery.responded();
    } catch (caught) {
      const error = GatewayError.from(caught);
      sendProblem(reply, error, true);
      delivery.responded(error);
    }
  }

  function submitJob(request: CallRequest, reply: FastifyReply): Promise<unknown> {
    return jobs.submit(request).then(
      (job) => {
        reply.code(202).headers({ location: `${base}/-/jobs/${job.id}`, 'preference-applied': 'respond-async' });
        sendJob(reply, responder, job);
      },
      (error: GatewayError) => void sendProblem(reply, error, true),
    );
  }

  return (request: CallRequest, reply: FastifyReply): void => {
    gateway.assertOpen();
    const isJob = prefersAsync(request.headers) && !request.address.kind.startsWith('resource');
    (isJob ? submitJob : run)(request, reply);
  };
}
