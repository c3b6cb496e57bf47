// The `Link` header that leads from one page of a GET to the next (RFC 8288).
import type { FastifyRequest } from 'fastify';
import type { Call } from '../call/call.js';
import { routesName } from '../call/route-arguments.js';
import { Json } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { nextPage } from '../results/page.js';
import type { CallResult } from '../results/result.js';
import { queryOf } from './request.js';

const firstOf = (header: string | string[] | undefined) => header?.toString().split(',')[0]?.trim();

/**
 * The scheme and host by which the caller reached the gateway. Many clients cannot follow a relative link. The headers
 * are the caller's to forge, but the response goes to that caller alone.
 */
export function originAsSeen({ headers, protocol, host }: FastifyRequest): string {
  const scheme = firstOf(headers['x-forwarded-proto']) ?? protocol;
  const origin = URL.parse(`${scheme}://${firstOf(headers['x-forwarded-host']) ?? host}`)?.origin;
  return origin?.startsWith('http') ? origin : '';
}

/** `url` is the request's own, without its query. The link has the same query, but for the paging argument. */
export function nextLink(
  request: FastifyRequest,
  url: () => string,
  call: Call,
  result: CallResult,
): string | undefined {
  const { tool, route } = call.operation;
  const next = tool && nextPage(tool, call.args, result);
  if (!next) return undefined;
  const [toolsName = '', ...inside] = next.path;
  const name = route ? routesName(route, toolsName) : toolsName;
  const isFixed = Object.hasOwn({ ...tool.settings.fixed, ...route?.fixed }, toolsName);
  if (isFixed || route?.parameters.includes(name)) return undefined;

  const sent = call.args.member(toolsName)?.text ?? '{}';
  const { value, text } = Json.parse(inside.length > 0 ? new Outline(sent).with(inside, next.text).text : next.text);
  const query = new URLSearchParams(queryOf(request));
  query.set(name, typeof value === 'string' ? value : text);
  return `<${url().replace(/[<>"]/g, encodeURIComponent)}?${query}>; rel="next"`;
}
