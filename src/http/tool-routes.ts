// One route serves every tool, because Fastify cannot add routes while it listens and tool lists change.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';
import { asArguments, readJson } from '../call/arguments.js';
import type { CallRequest } from '../call/call.js';
import { RESOURCE_READ } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { Json } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { queryArguments } from '../schema/query.js';
import { Accept } from './accept.js';
import { methodNotAllowed } from './context.js';
import { streamCall } from './event-stream.js';
import { sendJob } from './job-routes.js';
import { represent, representResource } from './representations.js';
import { cancelOnHangUp, directivesOf, idempotencyKeyOf, jsonBody, prefersAsync, traceOf } from './request.js';
import type { Responder } from './responder.js';

const decode = (text: string) => (text.includes('%') ? decodeURIComponent(text) : text);

function targetOf(url: string, soleServer: boolean): { server: string; tool: string; query: string } {
  const mark = url.indexOf('?');
  const [path, query] = mark < 0 ? [url, ''] : [url.slice(0, mark), url.slice(mark + 1)];
  const slash = soleServer ? 0 : path.indexOf('/', 1);
  if (!soleServer && path.startsWith('/-/'))
    throw new GatewayError('not-found', 'There is no such route. /-/docs lists them.');
  const server = soleServer ? SOLE_SERVER : decode(path.slice(1, slash < 0 ? undefined : slash));
  return { server, tool: slash < 0 ? '' : decode(path.slice(slash + 1)), query };
}

function argumentsOf(request: FastifyRequest, query: string, tool: Tool, maxDepth: number): Json {
  const { method, headers } = request;
  if (method === 'POST' && tool.kind === 'tool') {
    // Passing over them would run the tool with other arguments than the caller meant.
    if (query)
      throw new GatewayError('invalid-arguments', 'A POST takes its arguments as a JSON body, not in the query.');
    return asArguments(jsonBody(request, maxDepth));
  }
  if ((method === 'GET' || method === 'HEAD') && tool.readOnly) {
    const hasBody = Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;
    if (hasBody)
      throw new GatewayError('invalid-arguments', 'A GET takes its arguments in the query. Use POST to send a body.');
    return readJson(queryArguments(query, tool.input?.bundle()), maxDepth, 'The query');
  }
  if (tool.kind !== 'tool') throw methodNotAllowed(['GET'], 'Resources can only be read.');
  if (tool.readOnly) throw methodNotAllowed(['GET', 'POST'], `A tool does not take ${method}.`);
  throw methodNotAllowed(['POST'], 'This tool is not marked read-only.');
}

/** A server says how long its resources stay fresh. The gateway passes that on and does not keep them itself. */
function hintedMs({ result }: CallResult): number {
  const { ttlMs } = Json.parse(result.text).fields;
  return typeof ttlMs === 'number' && ttlMs > 0 ? Math.min(ttlMs, 2 ** 40) : 0;
}

export function toolRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { pipeline, jobs, limits, soleServer } = gateway;

  function callOf(request: FastifyRequest): CallRequest {
    gateway.assertOpen();
    const { id, caller, headers } = request;
    const { server, tool, query } = targetOf(request.url, soleServer);
    return {
      id,
      caller,
      server,
      tool,
      headers,
      readArguments: (found) => argumentsOf(request, query, found, limits.nesting),
      cancellation: new Cancellation(),
      directives: directivesOf(headers),
      idempotencyKey: idempotencyKeyOf(request),
      trace: traceOf(headers),
    };
  }

  async function serve(call: CallRequest, reply: FastifyReply): Promise<void> {
    const { server, tool, headers } = call;
    const isResource = tool.startsWith('-/resources');
    const accept = Accept.unlessJson(headers.accept);
    try {
      if (!isResource && prefersAsync(headers)) return sendJob(reply, gateway, responder, await jobs.submit(call), 202);
      // With a key, the caller can come back for the answer.
      if (call.idempotencyKey === undefined) cancelOnHangUp(reply, call.cancellation);
      if (accept?.wantsEvents) return await streamCall(pipeline, responder, call, reply);
      const answer = await pipeline.call(call);
      const form =
        tool === RESOURCE_READ
          ? representResource(answer, new Accept(headers.accept || '*/*'))
          : represent(answer, accept);
      responder.answer(reply, server, answer, form, isResource ? hintedMs(answer) : 0);
    } catch (error) {
      responder.problem(reply, GatewayError.from(error), true);
    }
  }

  // The CORS plugin, where it is on, has taken OPTIONS.
  const hasCors = gateway.config.listen.corsAllowOrigins.length > 0;
  const method = app.supportedMethods.filter((name) => name !== 'OPTIONS' || !hasCors);
  app.route({
    method,
    url: '/*',
    config: { forTool: true },
    handler: (request, reply) => void serve(callOf(request), reply),
  });
}
