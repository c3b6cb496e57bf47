import type { FastifyInstance } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { didYouMean, quote } from '../base/text.js';
import type { Gateway } from '../gateway.js';
import { usageCsv } from '../usage/csv.js';
import { readUsageQuery, USAGE_FIELDS } from '../usage/report.js';
import { namedSchema, STRING } from './own-document.js';
import { acceptOf, queryOf } from './request.js';
import type { Responder } from './responder.js';
import { type Handler, ownRoute } from './route.js';

const DAY = { type: 'string', format: 'date' };
const FORMATS = ['json', 'csv'];

const PARAMETERS = {
  by: { ...STRING, default: 'caller,server,tool', description: `Some of ${USAGE_FIELDS.join(', ')}, with commas.` },
  from: { ...DAY, description: 'The first day, in UTC.' },
  to: { ...DAY, description: 'The last day, in UTC.' },
  format: { ...STRING, enum: FORMATS, description: 'In place of an Accept header.' },
};

const ROW = {
  type: 'object',
  required: ['calls', 'upstreamCalls', 'cost', 'saved'],
  properties: {
    day: DAY,
    caller: { type: ['string', 'null'] },
    server: STRING,
    tool: STRING,
    calls: { type: 'integer' },
    upstreamCalls: { type: 'integer' },
    cost: { type: 'number', description: 'The price of the upstream calls.' },
    saved: { type: 'number', description: 'The price of the calls that were served without one.' },
  },
};

/** A parameter that was ignored, such as a filter that does not exist, would give a plausible wrong total. */
function readParameters(query: string): Partial<Record<keyof typeof PARAMETERS, string>> {
  const given = new URLSearchParams(query);
  const names = Object.keys(PARAMETERS);
  const unknown = [...given.keys()].find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const advice = didYouMean(unknown, names) ?? `It takes ${names.join(', ')}.`;
    throw new GatewayError('invalid-arguments', `This route has no parameter ${quote(unknown)}. ${advice}`);
  }
  const parameters = Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name).join()]));
  if (!FORMATS.includes(parameters.format ?? 'json')) {
    throw new GatewayError('invalid-arguments', '"format" must be json or csv.');
  }
  return parameters;
}

export function usageRoutes(app: FastifyInstance, gateway: Gateway, responder: Responder): void {
  const handler: Handler<object> = async (request, reply) => {
    const { caller, headers } = request;
    const { format, ...parameters } = readParameters(queryOf(request));
    const query = readUsageQuery(parameters);
    const rows = await gateway.usage.report({ ...query, onlyCaller: caller.admin ? undefined : caller.id });
    const wantsCsv = format
      ? format === 'csv'
      : acceptOf(headers)?.mediaType(['application/json', 'text/csv']) === 'text/csv';
    if (!wantsCsv) return responder.json(reply, JSON.stringify(rows));
    return reply.type('text/csv; charset=utf-8').header('cache-control', 'no-store').send(usageCsv(rows, query));
  };
  const content = {
    'application/json': { schema: { type: 'array', items: namedSchema(app, 'UsageRow', ROW) } },
    'text/csv': { schema: STRING },
  };
  ownRoute(app, '/-/usage', {
    GET: {
      operationId: 'usage',
      summary: 'Calls, cost and savings: all of them for an admin, and otherwise your own',
      querystring: { type: 'object', properties: PARAMETERS },
      response: { 200: { description: 'One row for each combination of the `by` fields.', content } },
      handler,
    },
  });
}
