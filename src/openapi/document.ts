// Builds an OpenAPI 3.1 document from catalogs. It has one POST operation for each tool and nothing else, because some
// clients take every operation for a tool.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { forwardedHeaders } from '../auth/passthrough.js';
import { product } from '../base/product.js';
import { percentEncode } from '../base/text.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
import { exactText, exactValue } from '../json/exact.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import { bundle } from '../schema/bundle.js';
import type { Schema } from '../schema/keywords.js';
import type { ToolSchema } from '../schema/tool-schema.js';
import { exampleFor } from './example.js';
import { Names } from './names.js';
import {
  forwardedScheme,
  forwardedSchemeName,
  gatewayKeyScheme,
  OPENAPI_VERSION,
  problemReferences,
  problemResponses,
  problemSchema,
} from './shared-parts.js';
import { withoutTypeLoops } from './type-loops.js';

export interface DocumentPlan {
  /** Each server with those of its tools that the reader may call. */
  servers: { catalog: Catalog; tools: Tool[] }[];
  /** Whether paths start with the server's name. */
  merged: boolean;
  /** What comes before the paths. */
  base: string;
  needsKey: boolean;
  /** Servers whose tools are not known at the moment. */
  missing?: string[];
}

/** A long list is built a piece at a time, so that calls do not wait for it. */
const TOOLS_PER_TURN = 100;
const COMPONENTS = '#/components/schemas/';
const ANY_RESULT = "The tool's result: its JSON, its text as a string, or an array for several blocks.";

class Components {
  readonly schemas: Record<string, unknown> = Object.assign(Object.create(null), { Problem: problemSchema });
  readonly securitySchemes: JsonObject = Object.create(null);
  #names = new Names('Problem', 'gatewayKey');

  /** Each target of a reference becomes a component of its own; a pointer into an operation would break generators. */
  addSchema(schema: ToolSchema | undefined, prefix: string) {
    const source = schema ? (exactValue(schema.source) as Schema) : {};
    const bundled = bundle(source, (name) => COMPONENTS + this.#names.claim(`${prefix}_${name}`));
    for (const [ref, definition] of bundled.definitions)
      this.schemas[ref.slice(COMPONENTS.length)] = withoutTypeLoops(definition, bundled);
    return bundled;
  }

  /** Each server has schemes of its own, so that "Try it out" sends one vendor's token to no other. */
  addSecurity({ config }: Catalog, { merged, needsKey }: DocumentPlan): JsonObject[] | undefined {
    const schemes: [string, JsonObject][] = needsKey ? [['gatewayKey', gatewayKeyScheme]] : [];
    for (const header of forwardedHeaders(config)) {
      const name = `${merged ? `${config.name}_` : ''}${forwardedSchemeName(header)}`;
      schemes.push([this.#names.claim(name), forwardedScheme(header, merged ? config.name : 'the server')]);
    }
    for (const [name, scheme] of schemes) this.securitySchemes[name] = scheme;
    return schemes.length > 0 ? [Object.fromEntries(schemes.map(([name]) => [name, []]))] : undefined;
  }
}

const isEmpty = (schema: Schema) => schema === true || (isObject(schema) && Object.keys(schema).length === 0);

function operation(tool: Tool, operationId: string, components: Components): JsonObject {
  const { annotations, execution, icons, _meta } = tool.definition.fields;
  const input = components.addSchema(tool.input, operationId);
  const output = components.addSchema(tool.alwaysList ? undefined : tool.output, `${operationId}_result`);
  const example = exampleFor(input, (value) => tool.input?.violations(Json.parse(exactText(value))) !== undefined);
  const result = tool.alwaysList ? { type: 'array', items: {} } : output.root;
  return {
    operationId,
    summary: tool.text('title') ?? tool.name,
    description: tool.text('description'),
    requestBody: {
      required: Object.keys(example).length > 0,
      content: {
        'application/json': {
          schema: isEmpty(input.root) ? { type: 'object', additionalProperties: true } : input.root,
          example,
        },
      },
    },
    responses: {
      200: {
        description: isEmpty(output.root) ? ANY_RESULT : "The tool's structured result.",
        content: { 'application/json': { schema: result } },
      },
      ...problemReferences,
    },
    'x-read-only': tool.readOnly,
    'x-mcp-name': tool.name,
    'x-mcp-annotations': annotations ?? undefined,
    'x-mcp-execution': execution ?? undefined,
    'x-mcp-icons': icons ?? undefined,
    'x-mcp-meta': _meta ?? undefined,
  };
}

function infoFor({ servers, merged, missing = [] }: DocumentPlan): JsonObject {
  const sole = merged ? undefined : servers[0]?.catalog.info;
  const gap =
    missing.length > 0
      ? ` Not listed here, because they are down or list tools only for a caller: ${missing.join(', ')}.`
      : '';
  return {
    title: sole?.name ?? 'MCP REST gateway',
    version: sole?.version ?? product.version,
    description: `POST a tool's arguments as JSON. A read-only tool also takes GET, with its arguments in the query.${gap}`,
  };
}

export async function buildDocument(plan: DocumentPlan): Promise<JsonObject> {
  const { servers, merged, base, needsKey } = plan;
  const components = new Components();
  const preferredIds = servers.flatMap(({ tools }) =>
    tools.map(({ server, name }) => (merged ? `${server}_${name}` : name)),
  );
  const operationIds = new Names().claimAll(preferredIds).values();
  const paths: JsonObject = {};
  const tags: JsonObject[] = [];
  if (needsKey) components.securitySchemes.gatewayKey = gatewayKeyScheme;

  for (const { catalog, tools } of servers) {
    const { config, info } = catalog;
    const tag = merged ? config.name : 'tools';
    const security = components.addSecurity(catalog, plan);
    tags.push({ name: tag, description: merged ? info.name : undefined, 'x-mcp-instructions': info.instructions });
    for (const [index, tool] of tools.entries()) {
      if (index % TOOLS_PER_TURN === TOOLS_PER_TURN - 1) await nextTurn();
      const path = `${merged ? `/${percentEncode(config.name)}` : ''}/${percentEncode(tool.name)}`;
      paths[path] = {
        post: { tags: [tag], ...operation(tool, operationIds.next().value as string, components), security },
      };
    }
  }

  const { schemas, securitySchemes } = components;
  return {
    openapi: OPENAPI_VERSION,
    info: infoFor(plan),
    servers: [{ url: base || '/' }],
    'x-servers': merged ? [...tags.map(({ name }) => name), ...(plan.missing ?? [])] : undefined,
    tags,
    paths,
    components: {
      schemas,
      responses: problemResponses,
      ...(Object.keys(securitySchemes).length > 0 && { securitySchemes }),
    },
  };
}
