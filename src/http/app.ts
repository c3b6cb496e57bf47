import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import Fastify, {
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  type FastifyServerOptions,
} from 'fastify';
import type { Caller } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { formatSize } from '../base/units.js';
import { readText } from '../config/source.js';
import type { Gateway } from '../gateway.js';
import { problemText } from '../results/problem.js';
import type { Tally } from '../telemetry/tally.js';
import { adminRoutes, requireAdmin } from './admin-routes.js';
import { batchRoute } from './batch-route.js';
import { BrowserGuard } from './browser-guard.js';
import { documentRoutes } from './document-routes.js';
import { jobRoutes } from './job-routes.js';
import { requestId } from './request.js';
import type { Responder } from './responder.js';
import { toolRoutes } from './tool-routes.js';

const EXPOSED_HEADERS =
  'Age, Cache-Status, ETag, Idempotency-Replayed, Location, Omitted-Content, Retry-After, WWW-Authenticate, X-Request-Id';

const noCompiler = (): never => {
  throw new Error('No route may have a schema.');
};

function fromFastify(error: unknown, maxBytes: number): GatewayError {
  const { code, statusCode = 500, message } = error as FastifyError;
  if (error instanceof GatewayError) return error;
  if (statusCode === 413)
    return new GatewayError('too-large', `The body is larger than ${formatSize(maxBytes)} (limits.requestSize).`);
  if (statusCode === 415)
    return new GatewayError('unsupported-media-type', 'Send the body with "Content-Type: application/json".');
  if (code === 'FST_ERR_BAD_URL' || error instanceof URIError)
    return new GatewayError('not-found', 'The path is not percent-encoded UTF-8.');
  if (statusCode < 500) return new GatewayError('invalid-json', `The request could not be read: ${message}.`);
  return GatewayError.from(error);
}

/** A proxy may pass the prefix on or take it off. Then a server or tool of the same name must not be taken for it. */
function withoutRootPath({ url = '/', method }: IncomingMessage, { config, upstreams }: Gateway): string {
  const { rootPath } = config.listen;
  if (url === rootPath) return method === 'GET' ? '/' : url;
  if (!url.startsWith(`${rootPath}/`)) return url;
  const rest = url.slice(rootPath.length);
  return upstreams.has(rootPath.slice(1)) && /^\/([^/?]+($|\?)|-\/resources)/.test(rest) ? url : rest;
}

/** For bytes that never became a request. */
function refuseMalformed({ code }: { code?: string }, socket: Socket): void {
  const error =
    code === 'HPE_HEADER_OVERFLOW'
      ? new GatewayError('too-large', 'The URL and headers are too long. Send long arguments with POST.')
      : new GatewayError(
          'invalid-arguments',
          'The request is not valid HTTP. Percent-encode spaces and other special characters in the URL.',
        );
  const body = problemText(error, requestId({ headers: {} }), false);
  const head = `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\ncontent-type: application/problem+json\r\nconnection: close`;
  // Writing into a response that has begun would corrupt it.
  const isAnswering = (socket as { _httpMessage?: { headersSent: boolean } })._httpMessage?.headersSent;
  if (socket.writable && !isAnswering) socket.write(`${head}\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
  socket.destroy();
}

/** Everything that is decided before a body is read: where the request comes from, and from whom. */
function admission(gateway: Gateway) {
  const guard = new BrowserGuard(gateway.config.listen);
  return (request: FastifyRequest, _: FastifyReply, done: (error?: Error) => void): void => {
    const { headers } = request;
    const { callers } = gateway;
    const { access } = request.routeOptions.config;
    if (!callers.settings) guard.checkHost(headers);
    if (access !== 'page') guard.checkSite(headers);
    if (access === 'open' || access === 'page') return done();
    const admit = (caller: Caller) => {
      if (access === 'admin') requireAdmin(caller);
      request.caller = caller;
    };
    const caller = callers.authenticate(headers);
    if (caller instanceof Promise) return void caller.then(admit).then(() => done(), done);
    admit(caller);
    done();
  };
}

export async function buildApp(gateway: Gateway, responder: Responder, tally: Tally): Promise<FastifyInstance> {
  const { listen } = gateway.config;
  const { requestSize } = gateway.limits;
  const refuse = (caught: unknown, request: FastifyRequest, reply: FastifyReply) => {
    const error = fromFastify(caught, requestSize);
    gateway.events.emit('refusal', { requestId: request.id, error });
    responder.problem(reply, error, request.routeOptions.config?.forTool === true);
  };
  const { sslCertfile, sslKeyfile, rootPath } = listen;
  const https = sslCertfile &&
    sslKeyfile && { cert: readText(sslCertfile, 'certificate'), key: readText(sslKeyfile, 'key') };
  const options: FastifyServerOptions = {
    ...(rootPath && { rewriteUrl: (request) => withoutRootPath(request, gateway) }),
    bodyLimit: requestSize,
    genReqId: requestId,
    return503OnClosing: false,
    frameworkErrors: refuse,
    // No route has a schema, so Fastify need not load its compilers.
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
    clientErrorHandler: refuseMalformed,
    // A query is read later, with the tool's schema.
    routerOptions: { maxParamLength: 4096, querystringParser: () => ({}) },
  };
  const app: FastifyInstance = Fastify(https ? ({ ...options, https } as FastifyServerOptions) : options);

  app.decorateRequest('caller');
  // Bodies stay bytes: Fastify's parser and validator would round numbers and coerce, fill in or remove arguments.
  app.removeAllContentTypeParsers();
  // Fastify remembers its choice of parser only for a type that is named.
  for (const type of ['application/json', '*'])
    app.addContentTypeParser(type, { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
  app.setErrorHandler(refuse);
  app.setNotFoundHandler((request, reply) =>
    refuse(new GatewayError('not-found', 'There is no such route.'), request, reply),
  );
  if (listen.corsAllowOrigins.length > 0) {
    const origin = listen.corsAllowOrigins.includes('*') ? '*' : [...listen.corsAllowOrigins];
    await app.register(import('@fastify/cors'), {
      origin,
      methods: 'GET, POST, DELETE',
      exposedHeaders: EXPOSED_HEADERS,
    });
  }
  app.addHook('onRequest', admission(gateway));

  toolRoutes(app, gateway, responder);
  documentRoutes(app, gateway, responder);
  adminRoutes(app, gateway, tally);
  jobRoutes(app, gateway, responder);
  batchRoute(app, gateway, responder);
  return app;
}
