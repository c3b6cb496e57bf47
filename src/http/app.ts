// The command's own Fastify app: the gateway's plugin, and what only the owner of the whole server can set.
import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import Fastify, { type FastifyInstance, type FastifyServerOptions } from 'fastify';
import { noteNewConnection } from '../async/pacing.js';
import { GatewayError } from '../base/errors.js';
import { readText } from '../config/source.js';
import type { Gateway } from '../gateway.js';
import { problemText } from '../results/problem.js';
import { errorHandler, gatewayRoutes } from './plugin.js';
import { requestId } from './request.js';
import { isStreamingTo } from './responder.js';

const noCompiler = (): never => {
  throw new Error('The plugin sets its own schema compilers.');
};

/**
 * A proxy may pass the root path on or take it off, so it is removed here if it is there. With `--root-path /crm` and a
 * server named crm, /crm/search is that server's tool, and the path is left alone.
 */
function withoutRootPath({ url = '/', method }: IncomingMessage, { config, upstreams }: Gateway): string {
  const { rootPath } = config.listen;
  if (url === rootPath) return method === 'GET' ? '/' : url;
  if (!url.startsWith(`${rootPath}/`)) return url;
  const rest = url.slice(rootPath.length);
  return upstreams.has(rootPath.slice(1)) && /^\/([^/?]+($|\?)|-\/resources)/.test(rest) ? url : rest;
}

/** The whole response to bytes that Node could not parse as a request. There is no reply to send it through. */
function malformedResponse(code: string): string {
  const error =
    code === 'HPE_HEADER_OVERFLOW'
      ? new GatewayError('too-large', 'The URL and headers are too long. Send long arguments with POST.')
      : new GatewayError(
          'invalid-arguments',
          'The request is not valid HTTP. Percent-encode spaces and other special characters in the URL.',
        );
  const body = problemText(error, requestId({ headers: {} }), false);
  const head = `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\ncontent-type: application/problem+json`;
  return `${head}\r\nconnection: close\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
}

export async function buildApp(gateway: Gateway): Promise<FastifyInstance> {
  const { sslCertfile, sslKeyfile, rootPath } = gateway.config.listen;
  const refuse = errorHandler(gateway);
  const https = sslCertfile &&
    sslKeyfile && { cert: readText(sslCertfile, 'certificate'), key: readText(sslKeyfile, 'key') };
  const options: FastifyServerOptions = {
    ...(rootPath && { rewriteUrl: (request) => withoutRootPath(request, gateway) }),
    genReqId: requestId,
    return503OnClosing: false,
    frameworkErrors: refuse,
    // Loading Fastify's own compilers would only slow the start.
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
    clientErrorHandler({ code }, socket: Socket) {
      // Writing into a response that has begun would corrupt it.
      if (socket.writable && !isStreamingTo(socket)) socket.write(malformedResponse(code));
      socket.destroy();
    },
    // A query is read later, with the tool's schema.
    routerOptions: { maxParamLength: 4096, querystringParser: () => ({}) },
  };
  const app: FastifyInstance = Fastify(https ? ({ ...options, https } as FastifyServerOptions) : options);
  app.server.on('connection', noteNewConnection);
  app.setNotFoundHandler((request, reply) =>
    refuse(new GatewayError('not-found', 'There is no such route.'), request, reply),
  );
  await app.register(gatewayRoutes, { gateway });
  return app;
}
