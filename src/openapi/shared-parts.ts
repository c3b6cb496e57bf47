// The parts of a document that do not depend on the tools: errors, jobs, request headers and security schemes.
import { errorCatalogue } from '../base/errors.js';
import type { JsonObject } from '../json/json.js';

export const OPENAPI_VERSION = '3.1.0';

export const problemSchema = {
  type: 'object',
  description: 'An error, as RFC 9457 describes it.',
  required: ['title', 'status', 'code', 'detail', 'requestId'],
  properties: {
    title: { type: 'string' },
    status: { type: 'integer' },
    code: { type: 'string', enum: Object.keys(errorCatalogue) },
    detail: { type: 'string', description: 'The cause and the remedy.' },
    outcome: { type: 'string', enum: ['not-run', 'ran', 'unknown'], description: 'Whether the tool ran.' },
    retryAfter: { type: 'integer', description: 'Seconds, as in the Retry-After header.' },
    requestId: { type: 'string' },
    errors: {
      type: 'array',
      items: {
        type: 'object',
        required: ['pointer', 'detail'],
        properties: { pointer: { type: 'string' }, detail: { type: 'string' } },
      },
    },
    content: { type: 'array', items: {}, description: "With tool-error: the tool's own content blocks." },
  },
};

const [STRING, NUMBER, INTEGER] = [{ type: 'string' }, { type: 'number' }, { type: 'integer' }];
const TIME = { type: 'string', format: 'date-time' };

export const jobSchema = {
  type: 'object',
  required: ['id', 'status', 'server', 'tool', 'createdAt', 'updatedAt'],
  properties: {
    id: STRING,
    status: { type: 'string', enum: ['working', 'input_required', 'completed', 'failed', 'cancelled'] },
    server: STRING,
    tool: STRING,
    createdAt: TIME,
    updatedAt: TIME,
    expiresAt: TIME,
    progress: { type: 'object', properties: { progress: NUMBER, total: NUMBER, message: STRING } },
    question: {
      type: 'object',
      properties: {
        id: INTEGER,
        message: STRING,
        requestedSchema: { type: 'object' },
        url: STRING,
        mayBeFrom: { type: 'array', items: STRING },
      },
    },
    error: { type: 'object', properties: { code: STRING, status: INTEGER, detail: STRING, outcome: STRING } },
  },
};

const REQUEST_HEADERS = {
  'Idempotency-Key': 'Makes a repeat of this call give the first outcome, without running the tool again.',
  Prefer: '"respond-async" runs the call as a job.',
  'Cache-Control': 'no-cache, no-store, max-age=<seconds> or only-if-cached.',
  'Tool-Session': 'The id of the session to run in.',
  'X-Request-Id': 'Your id for the request, which the response and the log repeat.',
};

export const headerParameters: JsonObject = Object.fromEntries(
  Object.entries(REQUEST_HEADERS).map(([name, description]) => [
    name,
    { name, in: 'header', description, schema: STRING },
  ]),
);

export const headerReferences = Object.keys(REQUEST_HEADERS).map((name) => ({
  $ref: `#/components/parameters/${name}`,
}));

const STATUSES = [400, 401, 403, 404, 409, 422, 429, 502, 503, 504];

function codesWith(status: number): string {
  const entries = Object.entries(errorCatalogue).filter(([, { statuses }]) =>
    (statuses as readonly number[]).includes(status),
  );
  return entries.map(([code]) => `\`${code}\``).join(', ');
}

const problem = (description: string) => ({
  description,
  content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
});

export const problemResponses: JsonObject = {
  ...Object.fromEntries(STATUSES.map((status) => [`Problem${status}`, problem(codesWith(status))])),
  Problem: problem('Any other error.'),
};

export const problemReferences: JsonObject = Object.fromEntries(
  [...STATUSES, 'default'].map((status) => [
    status,
    { $ref: `#/components/responses/Problem${status === 'default' ? '' : status}` },
  ]),
);

export const gatewayKeyScheme = {
  type: 'apiKey',
  in: 'header',
  name: 'X-API-Key',
  description: "The gateway's key or JWT. It is never forwarded.",
};

/** The docs page keeps a credential under this name, so a document and a refusal of one must agree on it. */
export const forwardedSchemeName = (header: string): string => (header === 'authorization' ? 'vendorToken' : header);

export function forwardedScheme(header: string, server: string): JsonObject {
  const description = `Your own credential for ${server}. The gateway forwards it.`;
  return header === 'authorization'
    ? { type: 'http', scheme: 'bearer', description }
    : { type: 'apiKey', in: 'header', name: header, description };
}
