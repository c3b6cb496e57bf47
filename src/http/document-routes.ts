import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { ignore } from '../async/promises.js';
import { ANYONE, type Caller } from '../auth/caller.js';
import { forwardedCredential, forwardedHeaders } from '../auth/passthrough.js';
import { digest } from '../base/digest.js';
import { GatewayError, violationError } from '../base/errors.js';
import { timedOut } from '../call/call.js';
import { findUpstream } from '../call/lookup.js';
import { ROUTES } from '../catalog/operation.js';
import { type RouteConfig, SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { exactText } from '../json/exact.js';
import { buildDocument, type DocumentPlan } from '../openapi/document.js';
import { type Endpoint, endpointsOf } from '../openapi/endpoint.js';
import { forwardedScheme, forwardedSchemeName, gatewayKeyScheme } from '../openapi/shared-parts.js';
import { consoleRoutes } from './console.js';
import { cancelOnHangUp } from './delivery.js';
import { queryOf } from './request.js';
import type { Responder } from './responder.js';
import { basePath, ownRoute } from './route.js';

type Scope = Pick<DocumentPlan, 'catalogs' | 'merged' | 'missing'>;
type ServerRequest = FastifyRequest<{ Params: { server?: string } }>;

const KEPT_DOCUMENTS = { max: 32, maxSize: 64 * 2 ** 20, sizeCalculation: (bytes: Buffer) => bytes.length };

/** Other names in the query are passed over, because some clients add one to get past a cache. */
function optionsOf(request: FastifyRequest): Pick<DocumentPlan, 'version' | 'full'> {
  const query = new URLSearchParams(queryOf(request));
  const choice = <Value extends string>(name: string, usual: Value, other: Value): Value => {
    const value = query.get(name) ?? usual;
    if (value === usual || value === other) return value as Value;
    throw violationError('invalid-arguments', 'The query is not valid', [
      { pointer: `/${name}`, detail: `must be ${usual} or ${other}` },
    ]);
  };
  return { version: choice('version', '3.1', '3.0'), full: choice('full', 'false', 'true') === 'true' };
}

const mayUseRoute = (caller: Caller, { name }: RouteConfig) => caller.mayCall(ROUTES, name);

export function documentRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { soleServer } = gateway;
  const documents = new LRUCache<string, Buffer, DocumentPlan>({
    ...KEPT_DOCUMENTS,
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _old, { context }) => Buffer.from(exactText(await buildDocument(context))),
  });
  let reloads = 0;
  gateway.events.on('reload', () => reloads++);

  async function readerOf({ headers }: FastifyRequest): Promise<Caller> {
    return gateway.callers.settings?.publicDocs ? ANYONE : gateway.callers.authenticate(headers);
  }

  /** The merged document forwards nothing, and goes on without a server that is down. */
  async function allServers(caller: Caller, reply: FastifyReply): Promise<Scope> {
    const cancellation = cancelOnHangUp(reply);
    const routed = gateway.config.routes.filter((route) => mayUseRoute(caller, route)).map(({ server }) => server);
    const upstreams = [...gateway.upstreams.values()].filter(
      ({ name }) => caller.maySee(name) || routed.includes(name),
    );
    const catalogs = await Promise.all(
      upstreams.map((upstream) => upstream.catalogs.browseKept(undefined, cancellation).catch(ignore)),
    );
    const missing = upstreams.filter((_, index) => !catalogs[index]).map(({ name }) => name);
    return { catalogs: catalogs.flatMap((catalog) => catalog ?? []), merged: true, missing };
  }

  async function oneServer(name: string, caller: Caller, reply: FastifyReply): Promise<Scope> {
    const upstream = findUpstream(gateway.upstreams, name, caller);
    const { config } = upstream;
    const cancellation = cancelOnHangUp(reply);
    const credential = forwardedCredential(config, reply.request.headers, gateway.callers, caller);
    const browsing = upstream.catalogs.browseKept(credential, cancellation);
    const catalog = await cancellation.within(config.timeout, timedOut, browsing).catch((caught) => {
      // The console learns from these which credentials to ask for.
      const forwarded = forwardedHeaders(config).map((header) => [
        forwardedSchemeName(header),
        forwardedScheme(header, 'the server'),
      ]);
      const schemes = {
        ...(gateway.callers.settings && { gatewayKey: gatewayKeyScheme }),
        ...Object.fromEntries(forwarded),
      };
      throw GatewayError.from(caught).with({ members: { securitySchemes: JSON.stringify(schemes) } });
    });
    return { catalogs: [catalog], merged: false };
  }

  async function sendDocument(request: ServerRequest, reply: FastifyReply): Promise<unknown> {
    const caller = await readerOf(request);
    const options = optionsOf(request);
    const server = soleServer ? SOLE_SERVER : request.params.server;
    const scope = await (server === undefined ? allServers(caller, reply) : oneServer(server, caller, reply));
    const { config, contract } = gateway;
    const mayCall = ({ tool, route }: Endpoint) =>
      route ? mayUseRoute(caller, route) : caller.mayCall(tool.server, tool.name);
    const endpoints = endpointsOf(scope.catalogs, scope.merged ? config.routes : []).filter(
      (endpoint) => mayCall(endpoint) && (contract?.serves(endpoint) ?? true),
    );
    const resultTypeOf = (endpoint: Endpoint) => contract?.resultTypeOf(endpoint);
    const plan = { ...scope, ...options, config, endpoints, basePath: basePath(app, gateway), resultTypeOf };
    const contents = {
      catalogs: scope.catalogs.map(({ serial }) => serial),
      endpoints: endpoints.map(({ key }) => key),
    };
    const key = digest(JSON.stringify({ reloads, ...scope, ...options, ...contents }));
    return responder.json(reply, await documents.forceFetch(key, { context: plan }));
  }

  const open = { config: { access: 'open' }, schema: { hide: true } } as const;
  app.get('/openapi.json', open, sendDocument);
  ownRoute(app, '/-/openapi.json', { GET: (request) => readerOf(request).then(() => app.swagger()) }, open.config);
  consoleRoutes(app, gateway);
  if (!soleServer) app.get('/:server/openapi.json', open, sendDocument);
}
