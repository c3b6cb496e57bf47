// Short ways to write schemas, and tools that have them.

import { startGateway } from './gateway.js';
import { READ_ONLY, startHttpUpstream } from './http-upstream.js';

export const string = { type: 'string' };
export const integer = { type: 'integer' };
export const nothing = { type: 'null' };
export const DRAFT_7 = { $schema: 'http://json-schema.org/draft-07/schema#' };

export const object = (properties, more) => ({ type: 'object', properties, ...more });
export const array = (items, more) => ({ type: 'array', items, ...more });
export const ref = (name) => ({ $ref: `#/$defs/${name}` });

/** The arguments of a tool that needs one, named `v`. */
export const taking = (v, more) => object({ v }, { required: ['v'], ...more });

export const mapValues = (record, map) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value, name)]));

/** Read-only tools that return their arguments, from input schemas by name. */
export const echoTools = (schemas) => mapValues(schemas, (inputSchema) => ({ inputSchema, ...READ_ONLY }));

/** A gateway with the tools at /{tool}. Its `upstream` shows what reached them. */
export async function serveTools(tools, options) {
  const upstream = await startHttpUpstream({ tools, ...options });
  return Object.assign(await startGateway({ args: [upstream.url] }), { upstream });
}

/** The component that a schema refers to, or else the schema itself. */
export const resolved = (document, schema) =>
  schema.$ref ? document.components.schemas[schema.$ref.split('/').at(-1)] : schema;

export function requestOf(document, tool) {
  const { schema, example } = document.paths[`/${tool}`].post.requestBody.content['application/json'];
  return { schema: resolved(document, schema), example };
}

export const responseOf = (document, path, method = 'post') =>
  resolved(document, document.paths[path][method].responses[200].content['application/json'].schema);

/** Parts that each use the next one twice, so that there are 2 ^ depth ways to `last`. */
export function doubling(depth, twice, last) {
  const parts = Array.from({ length: depth }, (_, level) => [`p${level}`, twice(ref(`p${level + 1}`))]);
  return taking(ref('p0'), { $defs: { ...Object.fromEntries(parts), [`p${depth}`]: last } });
}
