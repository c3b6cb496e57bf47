// The OpenAPI document of the gateway's own routes. @fastify/swagger derives it from the schemas on those routes.
import swagger from '@fastify/swagger';
import type { FastifyInstance } from 'fastify';
import { product } from '../base/product.js';
import type { Gateway } from '../gateway.js';
import { gatewayKeyScheme, OPENAPI_VERSION, problemSchema } from '../openapi/shared-parts.js';
import { basePath } from './route.js';

export const STRING = { type: 'string' };

/** The id has a prefix because a host application's schemas are visible here, and may have the same names. */
const idOf = (name: string) => `mcp-rest.${name}`;

/** Adds a schema to the document's components, and returns a reference to it. */
export function namedSchema(app: FastifyInstance, name: string, schema: object): { $ref: string } {
  app.addSchema({ $id: idOf(name), title: name, ...schema });
  return { $ref: `${idOf(name)}#` };
}

/** Describes a response that has a body. */
export function responseOf(description: string, schema: object = { type: 'object' }, type = 'application/json') {
  return { description, content: { [type]: { schema } } };
}

export const emptyResponse = (description: string) => ({ description, type: 'null' });

/** Only the routes that are declared after this are described. */
export async function describeRoutes(app: FastifyInstance, gateway: Gateway): Promise<void> {
  // The schemas describe and do nothing else. Bodies stay bytes, because Fastify's validator and serializer would round
  // long numbers, and coerce, fill in or remove values.
  app.addHook('onRoute', (route) => {
    route.validatorCompiler = () => () => true;
    route.serializerCompiler = () => (value) => JSON.stringify(value);
  });

  const problem = responseOf('An error.', namedSchema(app, 'Problem', problemSchema), 'application/problem+json');
  await app.register(swagger, {
    openapi: {
      openapi: OPENAPI_VERSION,
      info: { title: "MCP REST gateway: the gateway's own routes", version: product.version },
      servers: [{ url: basePath(app, gateway) || '/' }],
      security: [{ gatewayKey: [] }, {}],
      components: { securitySchemes: { gatewayKey: { ...gatewayKeyScheme, type: 'apiKey' } } },
    },
    stripBasePath: false,
    refResolver: { buildLocalReference: ({ title, $id }) => String(title ?? $id) },
    transform: ({ schema, url }) => ({
      // A wildcard stands for a tool's name, which may hold slashes.
      url: url.slice(app.prefix.replace(/\/$/, '').length).replace('*', ':tool'),
      schema: schema?.operationId
        ? { ...schema, response: { ...(schema.response as object), default: problem } }
        : { hide: true },
    }),
  });
}
