// One route serves every tool, because Fastify cannot add routes while it listens and tool lists change.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';
import type { CallRequest } from '../call/call.js';
import { type Address, resourceOperation } from '../catalog/operation.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { Json } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { Accept } from './accept.js';
import { streamCall } from './event-stream.js';
import { sendJob } from './job-routes.js';
import { represent, representResource } from './representations.js';
import { cancelOnHangUp, directivesOf, idempotencyKeyOf, inputOf, prefersAsync, traceOf } from './request.js';
import type { Responder } from './responder.js';

const decode = (text: string) => (text.includes('%') ? decodeURIComponent(text) : text);

function addressOf(path: string, soleServer: boolean): Address {
  const slash = soleServer ? 0 : path.indexOf('/', 1);
  const server = soleServer ? SOLE_SERVER : decode(path.slice(1, slash < 0 ? undefined : slash));
  const rest = slash < 0 ? '' : path.slice(slash + 1);
  if (server !== '-' && !rest.startsWith('-/')) return { kind: 'tool', server, name: decode(rest) };
  if (rest === '-/resources') return resourceOperation('resource-list', server);
  if (rest === '-/resources/read') return resourceOperation('resource-read', server);
  throw new GatewayError('not-found', 'There is no such route. /-/docs lists them.');
}

/** A server says how long its resources stay fresh. The gateway passes that on and does not keep them itself. */
function hintedMs({ raw }: CallResult): number {
  const { ttlMs } = Json.parse(raw.text).fields;
  return typeof ttlMs === 'number' && ttlMs > 0 ? Math.min(ttlMs, 2 ** 40) : 0;
}

export function toolRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { pipeline, jobs, soleServer } = gateway;

  function callOf(request: FastifyRequest): CallRequest {
    gateway.assertOpen();
    const { id, caller, headers, method, url } = request;
    const mark = url.includes('?') ? url.indexOf('?') : url.length;
    return {
      id,
      caller,
      address: addressOf(url.slice(0, mark), soleServer),
      method,
      input: inputOf(request, url.slice(mark + 1)),
      headers,
      cancellation: new Cancellation(),
      directives: directivesOf(headers),
      idempotencyKey: idempotencyKeyOf(request),
      trace: traceOf(headers),
    };
  }

  async function serve(request: CallRequest, reply: FastifyReply): Promise<void> {
    const { address, headers } = request;
    const accept = Accept.unlessJson(headers.accept);
    // With a key, the caller can come back for the result.
    if (request.idempotencyKey === undefined) cancelOnHangUp(reply, request.cancellation);
    const scope = pipeline.begin(request);
    try {
      const call = await pipeline.prepare(scope);
      if (accept?.wantsEvents) return await streamCall(pipeline, responder, scope, call, reply);
      const result = await pipeline.run(scope, call);
      const form =
        address.kind === 'resource-read'
          ? representResource(result, new Accept(headers.accept || '*/*'))
          : represent(result, accept);
      responder.answer(reply, address.server, result, form, call.operation.tool ? 0 : hintedMs(result));
      scope.end();
    } catch (caught) {
      const error = GatewayError.from(caught);
      responder.problem(reply, error, true);
      scope.end(error);
    }
  }

  function submitJob(request: CallRequest, reply: FastifyReply): Promise<void> {
    return jobs.submit(request).then(
      (job) => sendJob(reply, gateway, responder, job, 202),
      (error: GatewayError) => responder.problem(reply, error, true),
    );
  }

  // The CORS plugin, where it is on, has taken OPTIONS.
  const hasCors = gateway.config.listen.corsAllowOrigins.length > 0;
  const method = app.supportedMethods.filter((name) => name !== 'OPTIONS' || !hasCors);
  app.route({
    method,
    url: '/*',
    config: { forTool: true },
    handler(request, reply) {
      const call = callOf(request);
      (call.address.kind === 'tool' && prefersAsync(call.headers) ? submitJob : serve)(call, reply);
    },
  });
}
