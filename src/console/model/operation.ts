// A tool or a custom route, as a document describes it, and the request that calls it.
import { BEARER_HEADER, type CredentialHeader } from './credentials.js';
import type { FieldError, GatewayRequest } from './gateway.js';
import { asText, type Json, type JsonObject, member } from './json.js';
import type { OpenApiDocument, OperationObject, Parameter, SecurityScheme } from './openapi.js';
import { type Shape, shapeOf } from './shape.js';

export interface Operation {
  /** The empty string on a gateway that has one server and no config. */
  server: string;
  name: string;
  method: string;
  /** From the gateway's root. A route's path may hold `{parameters}`. */
  path: string;
  /** The fragment that opens it. */
  screen: string;
  isRoute: boolean;
  /** Its names and description, in lower case. */
  searchText: string;
  spec: OperationObject;
  document: OpenApiDocument;
}

const GATEWAY_SCHEME = 'gatewayKey';

export function operationsOf(document: OpenApiDocument, server: string | undefined, prefix: string): Operation[] {
  return Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, spec]) => {
      const isRoute = spec['x-route'] === true;
      const group = server ?? spec['x-mcp-server'] ?? spec.tags?.[0] ?? '';
      const name = isRoute ? `${method.toUpperCase()} ${path}` : (spec['x-mcp-name'] ?? spec.operationId);
      return {
        server: group,
        name,
        searchText: [group, name, spec.summary, spec.description].join(' ').toLowerCase(),
        method: method.toUpperCase(),
        path: prefix + path,
        screen: isRoute ? `/-/routes/${encodeURIComponent(spec.operationId)}` : prefix + path,
        isRoute,
        spec,
        document,
      };
    }),
  );
}

export function vendorHeadersIn(schemes: Record<string, SecurityScheme> = {}): CredentialHeader[] {
  return Object.entries(schemes)
    .filter(([id]) => id !== GATEWAY_SCHEME)
    .map(([, { name }]) => (name ? { name, prefix: '' } : BEARER_HEADER));
}

const schemeIds = ({ spec }: Operation): string[] => (spec.security ?? []).flatMap(Object.keys);

export const needsKey = (operation: Operation): boolean => schemeIds(operation).includes(GATEWAY_SCHEME);

export function vendorHeadersOf(operation: Operation): CredentialHeader[] {
  const schemes = Object.entries(operation.document.components?.securitySchemes ?? {});
  return vendorHeadersIn(Object.fromEntries(schemes.filter(([id]) => schemeIds(operation).includes(id))));
}

const bodyOf = ({ spec }: Operation) => spec.requestBody?.content?.['application/json'];

const parametersOf = ({ spec }: Operation): Parameter[] =>
  (spec.parameters ?? []).filter((parameter) => parameter.in === 'path' || parameter.in === 'query');

export const exampleOf = (operation: Operation): JsonObject => bodyOf(operation)?.example ?? {};

/** All arguments as one object, wherever in the request they go. */
export function argumentsShape(operation: Operation): Shape {
  const parameters = parametersOf(operation).map(({ name, required, description, schema, content }) => ({
    properties: {
      [name]: { allOf: [schema ?? content?.['application/json']?.schema ?? true], ...(description && { description }) },
    },
    required: required ? [name] : [],
  }));
  return shapeOf({ allOf: [...parameters, bodyOf(operation)?.schema ?? true] }, operation.document);
}

export const resultShape = ({ spec, document }: Operation): Shape =>
  shapeOf(spec.responses['200']?.content?.['application/json']?.schema, document);

/** The gateway cannot check these, because with such a parameter the request would go to another address. */
export function pathErrorsIn(operation: Operation, values: JsonObject): FieldError[] {
  return parametersOf(operation).flatMap(({ name, in: place }) => {
    const text = asText(member(values, name) ?? '');
    if (place !== 'path' || !/^\.{0,2}$/.test(text)) return [];
    return { pointer: `/${name}`, detail: text === '' ? 'is required' : 'cannot be part of a path' };
  });
}

/** A list of strings repeats its name in a query, and any other value is written once. */
function queryValues(value: Json, parameter: Parameter | undefined): string[] {
  if (parameter?.content) return [JSON.stringify(value)];
  const isStrings = Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === 'string');
  return isStrings ? value : [asText(value)];
}

export function requestFor(operation: Operation, values: JsonObject): GatewayRequest {
  const { method, server } = operation;
  const hasBody = !operation.isRoute || bodyOf(operation) !== undefined;
  const query = new URLSearchParams();
  const inBody: [string, Json][] = [];
  let { path } = operation;
  for (const [name, value] of Object.entries(values)) {
    const parameter = parametersOf(operation).find((one) => one.name === name);
    const place = parameter?.in ?? (hasBody ? 'body' : 'query');
    if (place === 'path') path = path.replace(`{${name}}`, encodeURIComponent(asText(value)));
    else if (place === 'body') inBody.push([name, value]);
    else for (const text of queryValues(value, parameter)) query.append(name, text);
  }
  return {
    method,
    server,
    path: query.size > 0 ? `${path}?${query}` : path,
    body: hasBody ? JSON.stringify(Object.fromEntries(inBody)) : undefined,
  };
}
