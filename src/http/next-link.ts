// The `Link` header that leads from one page to the next, and the requests that come by it.
import type { FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { percentEncode } from '../base/text.js';
import type { Call, CallRequest } from '../call/call.js';
import { routesName } from '../call/route-arguments.js';
import type { Operation } from '../catalog/operation.js';
import { Outline } from '../json/outline.js';
import type { MemoryBudget } from '../memory/budget.js';
import { prepareData } from '../results/large-results.js';
import {
  lastIfRepeated,
  linkAfter,
  linkedArguments,
  type Note,
  noteText,
  type PageLink,
  pageIn,
  readNote,
} from '../results/page-link.js';
import { mayPage, pagingOf } from '../results/paging.js';
import type { CallResult } from '../results/result.js';
import { queryOf } from './request.js';
import { PAGE_TYPE } from './rows-route.js';

/** The query parameter that holds a link's note. */
const NOTE = 'mcp-rest-page';

const pairsWithout = (query: string, ...names: string[]) =>
  query.split('&').filter((pair) => pair !== '' && !names.some((name) => new URLSearchParams(pair).has(name)));

/** Takes the note out of a request that came by a link. Anywhere else, or if it cannot be read, it counts as an argument. */
export function followedLink(request: CallRequest): { request: CallRequest; note: Note } | undefined {
  const { input, method } = request;
  if (!('query' in input) || !input.query.includes(NOTE) || (method !== 'GET' && method !== 'HEAD')) return undefined;
  const note = readNote(new URLSearchParams(input.query).get(NOTE) ?? '');
  return note && { request: { ...request, input: { query: pairsWithout(input.query, NOTE).join('&') } }, note };
}

/** Whether one of the tool's arguments is fixed, or comes from a route's path. */
function isOutOfQuery({ tool, route }: Operation, argument: string): boolean {
  if (Object.hasOwn(tool?.settings.fixed ?? {}, argument)) return true;
  return route ? Object.hasOwn(route.fixed, argument) || route.parameters.includes(routesName(route, argument)) : false;
}

/** The call for the page that a link stands for. `run` makes any call that is needed to find that out. */
export async function linkedCall(call: Call, note: Note, run: (call: Call) => Promise<CallResult>): Promise<Call> {
  const { tool } = call.operation;
  if (!tool) return call;
  const argument = pagingOf(tool).counter?.path[0];
  // Such a note changes the page's number after the arguments have been checked, and a caller can make one up.
  if (note.kind === 'skip' && argument !== undefined && isOutOfQuery(call.operation, argument))
    throw new GatewayError('invalid-arguments', `The query cannot choose a page here, so leave out ${NOTE}.`);
  return { ...call, args: await linkedArguments(tool, call.args, note, (args) => run({ ...call, args })) };
}

/** A cache entry gives the same body object on each hit, so its link is worked out only once. */
const linksOfEntries = new WeakMap<Buffer, PageLink | undefined>();

/** Await this before `linkToNextPage` or `pageDocument`. It returns a promise only for a large result that they will read. */
export function preparePage(
  { operation: { tool }, request, cancellation }: Call,
  result: CallResult,
  note: Note | undefined,
  memory: MemoryBudget,
) {
  const plain = result.plain ?? result;
  if (!tool || typeof plain.body === 'string') return undefined;
  const needsLink = request.method !== 'POST' && mayPage(tool) && (note || !linksOfEntries.has(plain.body));
  return needsLink || request.headers.accept?.includes(PAGE_TYPE)
    ? prepareData(plain, tool, memory, cancellation)
    : undefined;
}

/**
 * Clients such as Python's requests need a whole URL. Behind a proxy that does not say by which address it was reached,
 * the origin is not known, so the link is left relative.
 */
function originOf({ headers, protocol }: FastifyRequest, isBehindProxy: boolean): string {
  const [scheme, host] = ['proto', 'host'].map((name) =>
    headers[`x-forwarded-${name}`]?.toString().split(',')[0]?.trim(),
  );
  if (isBehindProxy && !scheme && !host) return '';
  return URL.parse(`${scheme === 'https' ? scheme : protocol}://${host ?? headers.host ?? ''}`)?.origin ?? '';
}

/** Returns undefined where a route leaves its callers no way to ask for another page. */
function queryFor({ next, note }: PageLink, { operation, args }: Call, sent: string): string | undefined {
  const noted = note ? [`${NOTE}=${noteText(note)}`] : [];
  if (!next) return [...pairsWithout(sent, NOTE), ...noted].join('&');
  const argument = next.path[0] as string;
  if (isOutOfQuery(operation, argument)) return undefined;
  const name = operation.route ? routesName(operation.route, argument) : argument;
  const value = new Outline(args.text).with(next.path, next.text).members.get(argument) as Outline;
  const pair = `${percentEncode(name)}=${percentEncode(value.string ?? value.text)}`;
  return [...pairsWithout(sent, NOTE, name), pair, ...noted].join('&');
}

/**
 * Adds `Link` to the response to a GET, unless the rows end with this page. `note` is that of the link by which the request
 * came. Returns the result to send, and throws if it repeats rows that the client has.
 */
export function linkToNextPage(
  reply: FastifyReply,
  call: Call,
  result: CallResult,
  rootPath: string,
  note: Note | undefined,
): CallResult {
  const { request } = reply;
  const { tool } = call.operation;
  if ((request.method !== 'GET' && request.method !== 'HEAD') || !tool || !mayPage(tool)) return result;
  const { body } = result.plain ?? result;
  const entry = note || typeof body === 'string' ? undefined : body;
  let link = entry && linksOfEntries.get(entry);
  if (!entry || !linksOfEntries.has(entry)) {
    const page = pageIn(tool, call.args, result, note);
    const last = note && page && lastIfRepeated(tool, result, page, note);
    if (last) return last;
    link = linkAfter(tool, call.args, page);
    if (entry) linksOfEntries.set(entry, link);
  }
  const query = link && queryFor(link, call, queryOf(request));
  if (query === undefined) return result;
  // Many clients split the header at every comma and semicolon.
  const target = `${rootPath}${request.url.split('?')[0]}?${query}`.replace(/[^!-~]|[<>";,]/g, percentEncode);
  reply.header('link', `<${originOf(request, rootPath !== '')}${target}>; rel="next"`);
  return result;
}
