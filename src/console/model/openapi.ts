// The parts of the gateway's OpenAPI documents that the console reads.
import type { Json, JsonObject } from './json.js';

export interface OpenApiDocument {
  info: { title: string; version: string; description?: string };
  tags?: { name: string; description?: string; 'x-mcp-instructions'?: string }[];
  paths: Record<string, Record<string, OperationObject>>;
  components?: { securitySchemes?: Record<string, SecurityScheme> };
  /** Only the merged document has it. */
  'x-servers'?: string[];
}

export interface OperationObject {
  operationId: string;
  tags?: string[];
  summary?: string;
  description?: string;
  parameters?: Parameter[];
  requestBody?: { content?: Record<string, { schema?: Schema; example?: JsonObject }> };
  responses: Record<string, { description?: string; content?: Record<string, { schema?: Schema }> }>;
  security?: Record<string, string[]>[];
  'x-mcp-name'?: string;
  'x-mcp-server'?: string;
  'x-mcp-annotations'?: { destructiveHint?: boolean };
  'x-read-only'?: boolean;
  'x-leaves-state'?: boolean;
  'x-cache-ttl'?: number;
  'x-paged'?: boolean;
  'x-route'?: boolean;
}

export interface Parameter {
  name: string;
  in: string;
  required?: boolean;
  description?: string;
  schema?: Schema;
  /** Stands in for `schema` where the value is written as JSON. */
  content?: Record<string, { schema?: Schema }>;
}

export interface SecurityScheme {
  type: 'apiKey' | 'http';
  name?: string;
}

export type Schema = boolean | SchemaObject;

export interface SchemaObject {
  $ref?: string;
  type?: string | string[];
  title?: string;
  description?: string;
  format?: string;
  writeOnly?: boolean;
  default?: Json;
  const?: Json;
  enum?: Json[];
  /** What an older question calls the values of its `enum`. */
  enumNames?: string[];
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
  prefixItems?: Schema[];
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  minimum?: Json;
  maximum?: Json;
  exclusiveMinimum?: Json;
  exclusiveMaximum?: Json;
  maxLength?: Json;
  maxItems?: Json;
  pattern?: string;
  'x-learnt'?: boolean;
}
