// Reads back a document that the gateway wrote, in this release or an earlier one: for a drift check or as a contract.
import { UsageError } from '../base/errors.js';
import { percentEncode } from '../base/text.js';
import { readText } from '../config/source.js';
import { exactValue } from '../json/exact.js';
import { isObject, Json, type JsonObject, valueAt } from '../json/json.js';
import { SCHEMAS } from './components.js';
import { routeKey, toolKey } from './endpoint.js';
import { saysNothing } from './result-type.js';

export interface SavedOperation {
  /** How a report names it: a tool's path, or a route's method and path. */
  label: string;
  server: string;
  operation: JsonObject;
  /** The schemas of its two bodies. One that says nothing is absent. */
  requestType: JsonObject | undefined;
  resultType: JsonObject | undefined;
}

export interface SavedDocument {
  document: JsonObject;
  /** The main operation of each tool and route, by the key of its endpoint. */
  operations: Map<string, SavedOperation>;
}

export function readDocument(file: string, what: string): JsonObject {
  const saved = Json.tryParse(readText(file, what));
  const { openapi, paths } = saved?.fields ?? {};
  const remedy = `Save one with: mcp-rest openapi > ${file}`;
  if (!saved || !openapi || !isObject(paths))
    throw new UsageError(`${file} is not an OpenAPI document in JSON. ${remedy}`);
  if (!String(openapi).startsWith('3.1'))
    throw new UsageError(`${file} is OpenAPI ${openapi}, which loses some rules. The ${what} must be 3.1. ${remedy}`);
  return exactValue(saved) as JsonObject;
}

/** The schema of a JSON body, which is a named type unless the document is from release 0.1. */
function bodyType(body: unknown, document: JsonObject): JsonObject | undefined {
  const schema = valueAt(body, '/content/application~1json/schema');
  const isNamed = isObject(schema) && Object.keys(schema).join() === '$ref' && String(schema.$ref).startsWith(SCHEMAS);
  const type = isNamed ? valueAt(document, String(schema.$ref).slice(1)) : schema;
  return saysNothing(type) ? undefined : (type as JsonObject);
}

/** A route's path and query parameters, as the schema of an object. */
export function parametersOf({ parameters }: JsonObject): JsonObject {
  const named = ((parameters ?? []) as JsonObject[]).filter(({ name }) => typeof name === 'string');
  const schemaOf = (one: JsonObject) => one.schema ?? valueAt(one, '/content/application~1json/schema');
  return {
    type: 'object',
    properties: Object.fromEntries(named.map((one) => [one.name, schemaOf(one)])),
    required: named.filter(({ required }) => required).map(({ name }) => name),
  };
}

/** `servers` are the names in the config. A document for one server says which only in its URL, if at all. */
export function indexDocument(document: JsonObject, servers: string[]): SavedDocument {
  const url = String(valueAt(document, '/servers/0/url'));
  const named = servers.find((name) => url.endsWith(`/${percentEncode(name)}`));
  const soleServer = document['x-servers'] ? undefined : (named ?? (servers.length === 1 ? servers[0] : url));
  const operations = new Map<string, SavedOperation>();
  for (const [path, methods] of Object.entries(document.paths as JsonObject)) {
    for (const [method, operation] of Object.entries(isObject(methods) ? methods : {})) {
      // The further operations of a full document have no name.
      if (!isObject(operation) || typeof operation['x-mcp-name'] !== 'string') continue;
      const server = soleServer ?? String(valueAt(operation, '/tags/0'));
      const route = operation['x-route'] ? routeKey({ method, path }) : undefined;
      operations.set(route ?? toolKey(server, operation['x-mcp-name']), {
        label: route ?? path,
        server,
        operation,
        requestType: bodyType(operation.requestBody, document),
        resultType: bodyType(valueAt(operation, '/responses/200'), document),
      });
    }
  }
  return { document, operations };
}
