// An operation is what a caller addresses: a tool, a custom route, or a server's resources. Its name is the one that permissions, logs
// and metrics use. Only its `tool` knows the name that goes to the upstream.
import type { RouteConfig } from '../config/config.js';
import { Json } from '../json/json.js';
import type { Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';
import type { Tool } from './tool.js';

/** Names an operation, which may not exist. */
export interface Address {
  readonly kind: 'tool' | 'route' | ResourceKind;
  readonly server: string;
  readonly name: string;
  readonly route?: RouteConfig;
  /** The text of each of the route's path parameters. */
  readonly pathValues?: string[];
}

export interface Operation extends Address {
  /** The HTTP methods that it takes. GET stands for HEAD too. */
  readonly methods: readonly string[];
  readonly input: ToolSchema | undefined;
  /** The tool that it runs. A resource operation has none. */
  readonly tool: Tool | undefined;
}

const GET = ['GET'];
const POST = ['POST'];
const GET_AND_POST = ['GET', 'POST'];

export function toolOperation(tool: Tool): Operation {
  const { server, name, readOnly, input } = tool;
  return { kind: 'tool', server, name, methods: readOnly ? GET_AND_POST : POST, input, tool };
}

/** Permissions and job records know a route as an operation of this server, a name that no real server may have. */
export const ROUTES = '-';

export function routeAddress(route: RouteConfig, pathValues: string[]): Address {
  return { kind: 'route', server: ROUTES, name: route.name, route, pathValues };
}

/** Unlike its address, a route's operation has the real server, whose limits and records apply to it. */
export function routeOperation(route: RouteConfig, tool: Tool): Operation {
  const { server, name, method } = route;
  return { kind: 'route', server, name, route, methods: [method], input: tool.input, tool };
}

function schemaRequiring(properties: object): ToolSchema {
  const schema = { type: 'object', properties, required: Object.keys(properties), additionalProperties: false };
  return new ToolSchema(new Json<Schema>(schema, JSON.stringify(schema)), 'input');
}

const RESOURCE_OPERATIONS = {
  'resource-list': { name: '-/resources', input: schemaRequiring({}) },
  'resource-read': { name: '-/resources/read', input: schemaRequiring({ uri: { type: 'string' } }) },
};

export type ResourceKind = keyof typeof RESOURCE_OPERATIONS;

export function resourceOperation(kind: ResourceKind, server: string): Operation {
  return { kind, server, ...RESOURCE_OPERATIONS[kind], methods: GET, tool: undefined };
}
