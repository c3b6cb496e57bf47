// Describes one endpoint as OpenAPI operations. By default a tool has one, its POST, because some clients take every
// operation for a tool of its own. The full form adds the other ways to call it.
import { percentEncode } from '../base/text.js';
import { isObject, type JsonObject } from '../json/json.js';
import { describePaging, isPaged } from '../results/paging.js';
import type { Bundle } from '../schema/bundle.js';
import type { Schema } from '../schema/keywords.js';
import { type Components, SCHEMAS } from './components.js';
import { type Endpoint, takesGet } from './endpoint.js';
import { type Names, typeName } from './names.js';
import { type Parameter, RequestType } from './request-type.js';
import { learntRowsType, rowsType } from './result-type.js';
import { headerReferences, problemReferences } from './shared-parts.js';

export interface Described {
  path: string;
  method: string;
  operation: JsonObject;
}

export interface Context {
  components: Components;
  operationIds: Names;
  /** Whether a tool's path starts with its server's name. */
  merged: boolean;
  full: boolean;
  /** The credentials that a call needs, by server. */
  security: Map<string, JsonObject[]>;
}

const TAKES_BODY = /^(post|put|patch)$/;
const NEXT_PAGE = { Link: { description: 'The next page, if there is one.', schema: { type: 'string' } } };

const json = (schema: unknown, more?: JsonObject) => ({ 'application/json': { schema, ...more } });

const ANY_RESULT = {
  description: "The tool's result: its JSON, its text as a string, or an array for several blocks.",
  content: json({}),
};

const JOB_STARTED = {
  202: {
    description: 'With "Prefer: respond-async", the job that runs the call. /-/openapi.json describes its routes.',
    headers: { Location: { description: "The job's address.", schema: { type: 'string' } } },
    content: json({ $ref: `${SCHEMAS}Job` }),
  },
};

const FORMAT_PARAMETER = {
  name: 'format',
  in: 'path',
  required: true,
  schema: { type: 'string', enum: ['ndjson', 'csv'] },
};
const ROWS_AS_TEXT = {
  200: {
    description: 'Every row of every page, one on each line.',
    content: { 'application/x-ndjson': { schema: { type: 'string' } }, 'text/csv': { schema: { type: 'string' } } },
  },
  ...problemReferences,
};

const callResponses = (result: JsonObject, full: boolean) => ({
  200: result,
  ...(full && JOB_STARTED),
  ...problemReferences,
});

// An object with statuses for names takes V8 several kilobytes, so the many tools with no result type share one.
const USUAL_RESPONSES = callResponses(ANY_RESULT, false);
const USUAL_FULL_RESPONSES = callResponses(ANY_RESULT, true);

export class EndpointOperations {
  #request: RequestType;
  #publishArgument: (schema: Schema) => Schema;
  #requestBody: JsonObject | undefined;
  #response: JsonObject;
  #tags: string[];
  #security: JsonObject[] | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly operationId: string,
    private readonly resultType: Bundle | undefined,
    private readonly context: Context,
  ) {
    const { server } = endpoint.tool;
    this.#tags = [context.merged ? server : 'tools'];
    this.#security = context.security.get(server);
    this.#request = new RequestType(endpoint);
    this.#publishArgument = context.components.publisher(this.#request.bundle, operationId);
    this.#response = resultType
      ? { description: "The tool's result.", content: json(this.#namedType('Response', resultType)) }
      : ANY_RESULT;
  }

  all(): Described[] {
    const { tool, route } = this.endpoint;
    if (route) return [this.#main(route.path, route.method.toLowerCase())];
    const path = `${this.context.merged ? `/${percentEncode(tool.server)}` : ''}/${percentEncode(tool.name)}`;
    return [this.#main(path, 'post'), ...(this.context.full ? this.#otherWays(path) : [])];
  }

  #main(path: string, method: string): Described {
    const { tool, route } = this.endpoint;
    const { annotations, execution, icons, _meta } = tool.definition.fields;
    const { parameters, requestBody, responses } = this.#call(method);
    const operation = {
      tags: this.#tags,
      security: this.#security,
      operationId: this.operationId,
      summary: route?.name ?? tool.text('title') ?? tool.name,
      description: route?.description ?? tool.text('description'),
      parameters,
      requestBody,
      responses,
      'x-read-only': tool.readOnly,
      'x-leaves-state': tool.leavesState || undefined,
      'x-cache-ttl': tool.cache && tool.cache.ttl / 1000,
      'x-paged': this.#isPaged(route ? method : 'get') || undefined,
      'x-paging': !route && isPaged(tool) ? describePaging(tool) : undefined,
      'x-route': route && true,
      'x-mcp-server': route?.server,
      'x-mcp-name': tool.name,
      'x-mcp-annotations': annotations ?? undefined,
      'x-mcp-execution': execution ?? undefined,
      'x-mcp-icons': icons ?? undefined,
      'x-mcp-meta': _meta ?? undefined,
    };
    return { path, method, operation };
  }

  #otherWays(path: string): Described[] {
    const { tool } = this.endpoint;
    const other = (suffix: string, method: string, what: string, members: JsonObject): Described => {
      const operationId = this.context.operationIds.claim(`${this.operationId}_${what}`);
      const summary = `${tool.text('title') ?? tool.name} (${what.replaceAll('_', ', ')})`;
      const operation = { tags: this.#tags, security: this.#security, operationId, summary, ...members };
      return { path: path + suffix, method, operation };
    };
    const ways = takesGet(tool) ? [other('', 'get', 'get', this.#call('get'))] : [];
    if (!tool.readOnly && !tool.plainRead && !isPaged(tool) && tool.settings.rows === undefined) return ways;
    const type = learntRowsType(tool, this.resultType) ?? rowsType(tool);
    const rows = { description: 'Every row of every page.', content: json(this.#namedType('Rows', type)) };
    for (const method of tool.readOnly ? ['post', 'get'] : ['post']) {
      const suffix = method === 'get' ? '_get' : '';
      ways.push(
        other('/rows', method, `rows${suffix}`, this.#exchange(method, [], { 200: rows, ...problemReferences })),
        other('/rows.{format}', method, `export${suffix}`, this.#exchange(method, [FORMAT_PARAMETER], ROWS_AS_TEXT)),
      );
    }
    return ways;
  }

  /** Only a GET is answered with a link to the next page. */
  #isPaged(method: string): boolean {
    return method === 'get' && isPaged(this.endpoint.tool);
  }

  #call(method: string): JsonObject {
    const { full } = this.context;
    const result = this.#isPaged(method) ? { ...this.#response, headers: NEXT_PAGE } : this.#response;
    const usual = full ? USUAL_FULL_RESPONSES : USUAL_RESPONSES;
    const responses = result === ANY_RESULT ? usual : callResponses(result, full);
    return this.#exchange(method, full ? headerReferences : [], responses);
  }

  #exchange(method: string, extraParameters: JsonObject[], responses: JsonObject): JsonObject {
    const takesBody = TAKES_BODY.test(method);
    const inPath = this.endpoint.route?.parameters ?? [];
    const listed = takesBody && inPath.length === 0 ? [] : this.#request.parameters();
    const pathParameters = inPath.map((name) => {
      const { schema = { type: 'string' } } = listed.find((one) => one.name === name) ?? {};
      // A path gives one value, which the gateway puts into a list where the tool takes one.
      const item = isObject(schema) && schema.type === 'array' && !schema.prefixItems && (schema.items as Schema);
      return this.#parameter({ name, schema: item || schema, required: true, isJson: false }, 'path');
    });
    const inQuery = takesBody ? [] : listed.filter(({ name }) => !inPath.includes(name));
    const parameters = [...pathParameters, ...inQuery.map((one) => this.#parameter(one, 'query')), ...extraParameters];
    return {
      parameters: parameters.length > 0 ? parameters : undefined,
      requestBody: takesBody ? this.#body() : undefined,
      responses,
    };
  }

  #parameter({ name, schema, required, isJson }: Parameter, place: string): JsonObject {
    const published = this.#publishArgument(schema);
    const description = isObject(schema) ? schema.description : undefined;
    return {
      name,
      in: place,
      description,
      required,
      ...(isJson ? { content: json(published) } : { schema: published }),
    };
  }

  #body(): JsonObject {
    if (this.#requestBody) return this.#requestBody;
    const { schema, example } = this.#request.body();
    const type = this.context.components.add(`${typeName(this.operationId)}Request`, this.#publishArgument(schema));
    this.#requestBody = { required: Object.keys(example).length > 0, content: json(type, { example }) };
    return this.#requestBody;
  }

  #namedType(suffix: string, type: Bundle): JsonObject {
    const { components } = this.context;
    const publish = components.publisher(type, `${this.operationId}_result`);
    return components.add(typeName(this.operationId) + suffix, publish(type.root));
  }
}
