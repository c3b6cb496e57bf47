// All of the gateway's routes, as one Fastify plugin. The command's server registers it, and so can any other app.
//
// The plugin is encapsulated: its parsers, hooks, schemas and error handler apply to its own routes alone, and it works
// under any prefix. It neither starts nor closes the gateway that it is given.
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import type { Gateway } from '../gateway.js';
import { guardRoutes } from './access.js';
import { adminRoutes } from './admin-routes.js';
import { batchRoute } from './batch-route.js';
import { leadBrowsersToConsole } from './console.js';
import { preferCustomRoutes } from './custom-routes.js';
import { documentRoutes } from './document-routes.js';
import { jobRoutes } from './job-routes.js';
import { describeRoutes } from './own-document.js';
import { originOf, refusedUnread, requestId } from './request.js';
import { Responder, sendProblem } from './responder.js';
import { sessionRoutes } from './session-routes.js';
import { resourceRoutes, toolRoutes } from './tool-routes.js';
import { bodyTooLarge, readBodies } from './uploads.js';
import { usageRoutes } from './usage-routes.js';

const EXPOSED_HEADERS =
  'Age, Cache-Status, ETag, Idempotency-Replayed, Link, Location, Omitted-Content, Retry-After, WWW-Authenticate, X-Request-Id';

function asGatewayError(error: unknown, maxBytes: number): GatewayError {
  const { code, statusCode = 500, message } = error as FastifyError;
  if (error instanceof GatewayError) return error;
  if (statusCode === 413) return bodyTooLarge(maxBytes);
  if (code === 'ECONNRESET') return new GatewayError('cancelled', 'The caller hung up during its upload.');
  if (statusCode === 415)
    return new GatewayError('unsupported-media-type', 'Send the body with "Content-Type: application/json".');
  if (code === 'FST_ERR_BAD_URL' || error instanceof URIError)
    return new GatewayError('not-found', 'The path is not percent-encoded UTF-8.');
  if (statusCode < 500) return new GatewayError('invalid-json', `The request could not be read: ${message}.`);
  return GatewayError.from(error);
}

/** Reports a request that failed without becoming a call, and responds with its problem. */
export function errorHandler(gateway: Gateway) {
  return (caught: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const error = refusedUnread(asGatewayError(caught, gateway.limits.requestSize), request.headers);
    const { method, url } = request;
    gateway.events.emit('refusal', { ...originOf(request), method, path: url.split('?')[0], error });
    sendProblem(reply, error, request.routeOptions.config?.forTool === true);
  };
}

export async function gatewayRoutes(app: FastifyInstance, { gateway }: { gateway: Gateway }): Promise<void> {
  const responder = new Responder(gateway);
  const { corsAllowOrigins } = gateway.config.listen;

  app.setGenReqId(requestId);
  if (gateway.tracing) (await import('./request-spans.js')).traceRequests(app, gateway, gateway.tracing);
  app.setErrorHandler(errorHandler(gateway));
  readBodies(app, gateway);
  if (corsAllowOrigins.length > 0) {
    await app.register(import('@fastify/cors'), {
      origin: corsAllowOrigins.includes('*') ? '*' : [...corsAllowOrigins],
      methods: 'GET, POST, PUT, PATCH, DELETE',
      exposedHeaders: EXPOSED_HEADERS,
    });
  }
  leadBrowsersToConsole(app, gateway);
  guardRoutes(app, gateway);
  await describeRoutes(app, gateway);

  preferCustomRoutes(app, gateway, responder);
  adminRoutes(app, gateway);
  batchRoute(app, gateway, responder);
  jobRoutes(app, gateway, responder);
  documentRoutes(app, gateway, responder);
  usageRoutes(app, gateway, responder);
  sessionRoutes(app, gateway);
  resourceRoutes(app, gateway, responder);
  toolRoutes(app, gateway, responder);
}
