// Builds an OpenAPI document from catalogs. The same plan always gives the same document, whatever the order in which a
// server lists its tools or writes its keywords, so that a saved copy changes only when the API does.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { forwardedHeaders } from '../auth/passthrough.js';
import { product } from '../base/product.js';
import { percentEncode } from '../base/text.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Config } from '../config/config.js';
import type { JsonObject } from '../json/json.js';
import type { Bundle } from '../schema/bundle.js';
import { Components } from './components.js';
import type { Endpoint } from './endpoint.js';
import { Names } from './names.js';
import { EndpointOperations } from './operations.js';
import { declaredType } from './result-type.js';
import {
  forwardedScheme,
  forwardedSchemeName,
  gatewayKeyScheme,
  headerParameters,
  jobSchema,
  OPENAPI_VERSION,
  problemResponses,
  problemSchema,
} from './shared-parts.js';
import { asOpenApi30 } from './version-3-0.js';

export interface DocumentPlan {
  config: Config;
  catalogs: readonly Catalog[];
  /** Those of the catalogs' tools and routes that the reader may call. */
  endpoints: readonly Endpoint[];
  /** Whether it is for all servers, so that paths start with a server's name. Otherwise it has one catalog. */
  merged: boolean;
  /** The path at which the gateway is served. */
  basePath: string;
  /** Servers whose tools are not known at the moment. */
  missing?: string[];
  version?: '3.0' | '3.1';
  full?: boolean;
  /** Gives a learnt or contracted type, which takes the place of the declared one. */
  resultTypeOf?: (endpoint: Endpoint) => Bundle | undefined;
}

/** The build yields to other work this often, so that calls do not wait for a long list. */
const TURN_MS = 10;
/** Clients that give operations to a model name its functions by their ids, and models refuse a longer name. */
const MAX_OPERATION_ID = 64;

/** Each server has schemes of its own, so that a page which tries calls sends one vendor's token to no other. */
function securityOf({ config, catalogs, merged }: DocumentPlan) {
  const names = new Names(['gatewayKey']);
  const shared: [string, JsonObject][] = config.callers ? [['gatewayKey', gatewayKeyScheme]] : [];
  const schemes = new Map(shared);
  const byServer = new Map<string, JsonObject[]>();
  for (const { config: server } of catalogs) {
    const own = forwardedHeaders(server).map((header) => {
      const name = names.claim(`${merged ? `${server.name}_` : ''}${forwardedSchemeName(header)}`);
      schemes.set(name, forwardedScheme(header, merged ? server.name : 'the server'));
      return name;
    });
    const needed = [...shared.map(([name]) => name), ...own];
    if (needed.length > 0) byServer.set(server.name, [Object.fromEntries(needed.map((name) => [name, []]))]);
  }
  return { schemes: schemes.size > 0 ? Object.fromEntries(schemes) : undefined, byServer };
}

function infoOf({ config, catalogs, merged, missing = [] }: DocumentPlan): JsonObject {
  const { title, version, description } = config.openapi;
  const sole = merged ? undefined : catalogs[0]?.info;
  const usual = "POST a tool's arguments as JSON. A read-only tool also takes GET, with its arguments in the query.";
  const gap = ` Not listed here, because they are down or list tools only for a caller: ${missing.join(', ')}.`;
  return {
    title: title ?? sole?.name ?? 'MCP REST gateway',
    version: version ?? sole?.version ?? product.version,
    description: (description ?? usual) + (missing.length > 0 ? gap : ''),
  };
}

function urlOf({ config, catalogs, merged, basePath }: DocumentPlan): string {
  const server = merged || config.soleServer ? '' : `/${percentEncode(catalogs[0]?.config.name ?? '')}`;
  return (config.openapi.url?.replace(/\/+$/, '') ?? basePath) + server || '/';
}

export async function buildDocument(plan: DocumentPlan): Promise<JsonObject> {
  const { catalogs, endpoints, merged, full = false, missing = [] } = plan;
  const components = new Components('Problem', 'Job');
  const operationIds = new Names([], MAX_OPERATION_ID);
  const ids = operationIds.claimAll(
    endpoints.map(({ tool, route }) => route?.name ?? (merged ? `${tool.server}_${tool.name}` : tool.name)),
  );
  const security = securityOf(plan);
  const context = { components, operationIds, merged, full, security: security.byServer };
  const paths: Record<string, JsonObject> = {};

  let yieldAt = performance.now() + TURN_MS;
  for (const [index, endpoint] of endpoints.entries()) {
    const resultType = plan.resultTypeOf?.(endpoint) ?? declaredType(endpoint);
    const operations = new EndpointOperations(endpoint, ids[index] as string, resultType, context);
    for (const { path, method, operation } of operations.all()) {
      paths[path] ??= {};
      paths[path][method] = operation;
    }
    if (performance.now() < yieldAt) continue;
    await nextTurn();
    yieldAt = performance.now() + TURN_MS;
  }

  const withOwnPaths = new Set(endpoints.filter(({ route }) => !route).map(({ tool }) => tool.server));
  const hasOperations = endpoints.length > 0;
  const ownSchemas = hasOperations && { Problem: problemSchema, ...(full && { Job: jobSchema }) };
  const document = {
    openapi: OPENAPI_VERSION,
    info: infoOf(plan),
    servers: [{ url: urlOf(plan) }],
    // An operation that needs a credential says so itself. This tells linters that the others need none.
    security: [],
    'x-servers': merged ? [...catalogs.map(({ config }) => config.name), ...missing] : undefined,
    tags: catalogs.map(({ config, info }) => ({
      name: merged ? config.name : 'tools',
      description: merged ? info.name : undefined,
      // A server's instructions speak of its tools, so they are not for a reader who has only routes.
      'x-mcp-instructions': withOwnPaths.has(config.name) ? info.instructions : undefined,
    })),
    paths,
    components: {
      schemas: { ...ownSchemas, ...components.schemas },
      responses: hasOperations ? problemResponses : undefined,
      parameters: hasOperations && full ? headerParameters : undefined,
      securitySchemes: security.schemes,
    },
  };
  return plan.version === '3.0' ? asOpenApi30(document) : document;
}
