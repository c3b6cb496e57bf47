import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { ignore } from '../async/promises.js';
import { ANYONE, type Caller } from '../auth/caller.js';
import { forwardedCredential, forwardedHeaders } from '../auth/passthrough.js';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { percentEncode } from '../base/text.js';
import { timedOut } from '../call/call.js';
import { findUpstream } from '../call/lookup.js';
import type { Catalog } from '../catalog/catalog.js';
import { SOLE_SERVER } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { exactText } from '../json/exact.js';
import { buildDocument, type DocumentPlan } from '../openapi/document.js';
import { forwardedScheme, forwardedSchemeName, gatewayKeyScheme } from '../openapi/shared-parts.js';
import { consoleRoutes } from './console.js';
import { cancelOnHangUp } from './delivery.js';
import type { Responder } from './responder.js';
import { basePath, ownRoute } from './route.js';

type Plan = Pick<DocumentPlan, 'servers' | 'merged' | 'base' | 'missing'>;
type ServerRequest = FastifyRequest<{ Params: { server?: string } }>;

const KEPT_DOCUMENTS = { max: 32, maxSize: 64 * 2 ** 20, sizeCalculation: (bytes: Buffer) => bytes.length };

export function documentRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const { soleServer } = gateway;
  const base = basePath(app, gateway);
  const documents = new LRUCache<string, Buffer, DocumentPlan>({
    ...KEPT_DOCUMENTS,
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _old, { context }) => Buffer.from(exactText(await buildDocument(context))),
  });

  const visible = (catalog: Catalog, caller: Caller) => ({
    catalog,
    tools: [...catalog.tools.values()].filter(({ server, name }) => caller.mayCall(server, name)),
  });

  async function readerOf({ headers }: FastifyRequest): Promise<Caller> {
    return gateway.callers.settings?.publicDocs ? ANYONE : gateway.callers.authenticate(headers);
  }

  /** The merged document forwards nothing, and goes on without a server that is down. */
  async function mergedPlan(caller: Caller, reply: FastifyReply): Promise<Plan> {
    const cancellation = cancelOnHangUp(reply);
    const upstreams = [...gateway.upstreams.values()].filter(({ name }) => caller.maySee(name));
    const catalogs = await Promise.all(
      upstreams.map((upstream) => upstream.browse(undefined, cancellation).catch(ignore)),
    );
    const missing = upstreams.filter((_, index) => !catalogs[index]).map(({ name }) => name);
    return {
      servers: catalogs.flatMap((catalog) => (catalog ? [visible(catalog, caller)] : [])),
      merged: true,
      base,
      missing,
    };
  }

  async function serverPlan(name: string, caller: Caller, reply: FastifyReply): Promise<Plan> {
    const upstream = findUpstream(gateway.upstreams, name, caller);
    const { config } = upstream;
    const cancellation = cancelOnHangUp(reply);
    const browsing = upstream.browse(
      forwardedCredential(config, reply.request.headers, gateway.callers, caller),
      cancellation,
    );
    const catalog = await cancellation.within(config.timeout, timedOut, browsing).catch((caught) => {
      // The docs page builds its Authorize box from this.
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
    return {
      servers: [visible(catalog, caller)],
      merged: false,
      base: soleServer ? base : `${base}/${percentEncode(name)}`,
    };
  }

  async function sendDocument(request: ServerRequest, reply: FastifyReply): Promise<unknown> {
    const caller = await readerOf(request);
    const server = soleServer ? SOLE_SERVER : request.params.server;
    const needsKey = gateway.callers.settings !== undefined;
    const plan = {
      ...(await (server === undefined ? mergedPlan(caller, reply) : serverPlan(server, caller, reply))),
      needsKey,
    };
    const key = digest(
      JSON.stringify({
        ...plan,
        servers: plan.servers.map(({ catalog, tools }) => [catalog.serial, tools.map(({ name }) => name)]),
      }),
    );
    const bytes = await documents.forceFetch(key, { context: plan });
    return responder.json(reply, bytes);
  }

  const open = { config: { access: 'open' }, schema: { hide: true } } as const;
  app.get('/openapi.json', open, sendDocument);
  ownRoute(app, '/-/openapi.json', { GET: (request) => readerOf(request).then(() => app.swagger()) }, open.config);
  consoleRoutes(app, gateway);
  if (!soleServer) app.get('/:server/openapi.json', open, sendDocument);
}
