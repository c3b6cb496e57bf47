// The parts that every document has: the error responses and the security schemes.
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
