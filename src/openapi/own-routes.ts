// The document for the gateway's own routes.

import { product } from '../base/product.js';
import type { JsonObject } from '../json/json.js';
import { gatewayKeyScheme, OPENAPI_VERSION, problemResponses, problemSchema } from './shared-parts.js';

const text = { type: 'string' };
const time = { type: 'string', format: 'date-time' };
const schemaRef = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const body = (schema: object, type = 'application/json') => ({ content: { [type]: { schema } } });

const schemas = {
  Problem: problemSchema,
  Job: {
    type: 'object',
    required: ['id', 'status', 'server', 'tool', 'createdAt', 'updatedAt'],
    properties: {
      id: text,
      status: { type: 'string', enum: ['working', 'input_required', 'completed', 'failed', 'cancelled'] },
      server: text,
      tool: text,
      createdAt: time,
      updatedAt: time,
      expiresAt: time,
      progress: {
        type: 'object',
        properties: { progress: { type: 'number' }, total: { type: 'number' }, message: text },
      },
      question: {
        type: 'object',
        properties: { id: { type: 'integer' }, message: text, requestedSchema: { type: 'object' }, url: text },
      },
      error: { type: 'object', properties: { code: text, status: { type: 'integer' }, detail: text, outcome: text } },
    },
  },
  Answer: {
    type: 'object',
    required: ['action'],
    properties: {
      action: { type: 'string', enum: ['accept', 'decline', 'cancel'] },
      content: { type: 'object', additionalProperties: true },
      questionId: { type: 'integer' },
    },
  },
  Row: {
    type: 'object',
    required: ['tool'],
    additionalProperties: false,
    properties: { id: {}, server: text, tool: text, arguments: { type: 'object', additionalProperties: true } },
  },
};

function operation(operationId: string, summary: string, responses: JsonObject, more: JsonObject = {}): JsonObject {
  return {
    operationId,
    summary,
    ...more,
    responses: { ...responses, default: { $ref: '#/components/responses/Problem' } },
  };
}

const ok = (description: string, content: object = body({ type: 'object' })) => ({ 200: { description, ...content } });
const job = ok('The job.', body(schemaRef('Job')));
const purged = {
  204: { description: 'Purged.' },
  202: { description: 'Purged here; other replicas follow when Redis is back.' },
};
const purge = (operationId: string, what: string) => ({
  delete: operation(operationId, `Purge ${what} (admin)`, purged),
});

function pathsFor(soleServer: boolean): Record<string, JsonObject> {
  const server = soleServer ? '' : '/{server}';
  const rows = {
    ...body({ type: 'array', items: schemaRef('Row') }).content,
    ...body(text, 'application/x-ndjson').content,
  };
  return {
    '/-/health': { get: operation('health', 'Whether the process is alive', ok('Alive.'), { security: [] }) },
    '/-/ready': {
      get: operation(
        'ready',
        'Whether it has started and is not draining',
        { ...ok('Ready.'), 503: { description: 'Not ready.' } },
        { security: [] },
      ),
    },
    '/-/status': {
      get: operation(
        'status',
        "Each server's state and each tool's figures (admin)",
        ok('JSON, or a page for a browser.'),
      ),
    },
    '/-/metrics': {
      get: operation('metrics', 'Prometheus metrics (admin)', ok('The metrics.', body(text, 'text/plain'))),
    },
    '/-/cache': purge('purgeAll', 'the whole cache'),
    ...(soleServer ? {} : { '/-/cache/{server}': purge('purgeServer', "a server's entries") }),
    [`/-/cache${server}/{tool}`]: purge('purgeTool', "a tool's entries"),
    '/-/batch': {
      post: operation(
        'batch',
        'Run many calls',
        ok('A line {index, id?, status, body} for each row, then {summary}.', body(text, 'application/x-ndjson')),
        {
          requestBody: { required: true, content: rows },
        },
      ),
    },
    '/-/jobs/{id}': {
      get: operation('getJob', 'Look at a job', job),
      delete: operation('cancelJob', 'Cancel a job', job),
    },
    '/-/jobs/{id}/result': {
      get: operation('getJobResult', "Get a job's result", ok('What the direct call would have answered.', body({}))),
    },
    '/-/jobs/{id}/input': {
      post: operation('answerJob', "Answer a job's question", job, {
        requestBody: { required: true, ...body(schemaRef('Answer')) },
      }),
    },
    [`${server}/-/resources`]: {
      get: operation('listResources', "List a server's resources and templates", ok('Every page of both lists.')),
    },
    [`${server}/-/resources/read`]: {
      get: operation('readResource', 'Read a resource', ok('Its bytes, in its own media type.', body({}, '*/*')), {
        parameters: [{ name: 'uri', in: 'query', required: true, schema: text }],
      }),
    },
  };
}

export function ownRoutesDocument(options: { base: string; soleServer: boolean }): JsonObject {
  const paths = Object.entries(pathsFor(options.soleServer)).map(([path, methods]) => {
    const parameters = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: text,
    }));
    return [path, parameters.length > 0 ? { parameters, ...methods } : methods];
  });
  return {
    openapi: OPENAPI_VERSION,
    info: { title: "MCP REST gateway: the gateway's own routes", version: product.version },
    servers: [{ url: options.base || '/' }],
    security: [{ gatewayKey: [] }, {}],
    paths: Object.fromEntries(paths),
    components: {
      schemas,
      responses: { Problem: problemResponses.Problem },
      securitySchemes: { gatewayKey: gatewayKeyScheme },
    },
  };
}
