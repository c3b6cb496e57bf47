// `/{server}/{tool}/rows` streams every row of every page, and `Link` leads from one page to the next. A failure before
// the first byte is a problem. A later one breaks the connection, so that no client takes a part for the whole.
import type { FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import { percentEncode } from '../base/text.js';
import type { Call, CallRequest } from '../call/call.js';
import { routesName } from '../call/route-arguments.js';
import type { Gateway } from '../gateway.js';
import { objectText } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { Spool } from '../memory/spool.js';
import { prepareData } from '../results/data.js';
import type { Next } from '../results/next-page.js';
import { linkedPage, nextPage, type Page, readPage } from '../results/page.js';
import { mayPage } from '../results/paging.js';
import type { CallResult } from '../results/result.js';
import { FORMATS, type Format, rowsOfPages } from '../rows/formats.js';
import { pullPages } from '../rows/pull.js';
import { PULL_HEADER, readPullHeader, writePages } from '../rows/remote.js';
import { cancelOnHangUp, onResponseEnd } from './delivery.js';
import { queryOf } from './request.js';
import { type Responder, sendProblem, unstored } from './responder.js';

/** Splits `/{server}/{tool}/rows.csv` into the tool's own path and the format. A tool may itself be named `rows`. */
export function rowsTargetOf(path: string, soleServer: boolean): { path: string; format: Format } | undefined {
  const slash = path.lastIndexOf('/');
  if (!path.startsWith('/rows', slash) || slash <= (soleServer ? 0 : path.indexOf('/', 1))) return undefined;
  const match = /^\/rows(?:\.(json|ndjson|csv))?$/.exec(path.slice(slash));
  return match ? { path: path.slice(0, slash), format: (match[1] ?? 'json') as Format } : undefined;
}

/** A response in HTTP/1.0, as nginx asks for by default, ends when its connection closes. Only a reset marks it as broken. */
function resetIfUnframed({ raw }: FastifyRequest): void {
  if (raw.httpVersion === '1.0' && !('encrypted' in raw.socket)) raw.socket.resetAndDestroy();
}

/** Makes the function that serves a pull. It throws only what is wrong with the request itself. */
export function rowsHandler(gateway: Gateway, responder: Responder) {
  const { limits, memory, pipeline } = gateway;

  async function send(pieces: AsyncGenerator<string>, type: string, reply: FastifyReply): Promise<void> {
    const first = await pieces.next();
    if (first.done) return void unstored(reply, type).send(Buffer.alloc(0));
    const output = new Spool(memory);
    // A shutdown waits until the last row has been sent.
    pipeline.refs.retain();
    onResponseEnd(reply, () => {
      output.destroy();
      pipeline.refs.release();
    });
    output.write(first.value);
    responder.stream(reply, type, output);
    try {
      while (reply.request.method !== 'HEAD' && !output.destroyed) {
        if (output.writableNeedDrain) await drained(output);
        const { value, done } = await pieces.next();
        if (done) break;
        output.write(value);
      }
      output.end();
    } catch (error) {
      resetIfUnframed(reply.request);
      output.end(GatewayError.from(error));
    } finally {
      await pieces.return(undefined);
    }
  }

  return (request: CallRequest, format: Format, reply: FastifyReply): void => {
    gateway.assertOpen();
    const header = request.headers[PULL_HEADER];
    const remote = typeof header === 'string' ? readPullHeader(header, limits.batchConcurrency) : undefined;
    const authenticate = () => gateway.callers.authenticate(request.headers);
    cancelOnHangUp(reply, request.cancellation);
    const pages = pullPages(gateway, request, { ...remote, authenticate });
    const { type, write } = FORMATS[format];
    const pieces = remote ? writePages(pages, request.id) : write(rowsOfPages(pages), memory);
    send(pieces, type, reply).catch((error) => sendProblem(reply, GatewayError.from(error), true));
  };
}

function drained(output: Spool): Promise<void> {
  return new Promise((resolve) => {
    const go = () => {
      output.off('drain', go).off('close', go);
      resolve();
    };
    output.on('drain', go).on('close', go);
  });
}

/** A cache entry gives the same body object on each hit, so its next page is worked out only once. */
const nextOfEntries = new WeakMap<Buffer, Next | undefined>();

function nextPageOf({ operation: { tool }, args }: Call, result: CallResult): Next | undefined {
  if (!tool || !mayPage(tool)) return undefined;
  const { body } = result.plain ?? result;
  if (typeof body === 'string') return nextPage(tool, args, result);
  if (!nextOfEntries.has(body)) nextOfEntries.set(body, nextPage(tool, args, result));
  return nextOfEntries.get(body);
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

/** Adds `Link` to the response to a GET, if its tool has a next page that the same URL with another query can reach. */
export function linkToNextPage(reply: FastifyReply, call: Call, result: CallResult, rootPath: string): void {
  const { request } = reply;
  const next = request.method === 'GET' || request.method === 'HEAD' ? nextPageOf(call, result) : undefined;
  if (!next) return;
  const { route } = call.operation;
  const argument = next.path[0] as string;
  const name = route ? routesName(route, argument) : argument;
  if (route && (Object.hasOwn(route.fixed, argument) || route.parameters.includes(name))) return;
  const value = new Outline(call.args.text).with(next.path, next.text).members.get(argument) as Outline;
  const others = queryOf(request)
    .split('&')
    .filter((pair) => pair !== '' && !new URLSearchParams(pair).has(name));
  const query = [...others, `${percentEncode(name)}=${percentEncode(value.string ?? value.text)}`].join('&');
  // Many clients split the header at every comma and semicolon.
  const target = `${rootPath}${request.url.split('?')[0]}?${query}`.replace(/[^!-~]|[<>";,]/g, percentEncode);
  reply.header('link', `<${originOf(request, rootPath !== '')}${target}>; rel="next"`);
}

export const PAGE_TYPE = 'application/vnd.mcp-rest.page+json';

/** Await this before `linkToNextPage` or `pageDocument`. It returns a promise only for a large result that they will read. */
export function preparePage(
  { operation: { tool }, request }: Call,
  result: CallResult,
  method: string,
): Promise<void> | undefined {
  const plain = result.plain ?? result;
  if (!tool || typeof plain.body === 'string') return undefined;
  const needsLink = method !== 'POST' && mayPage(tool) && !nextOfEntries.has(plain.body);
  return needsLink || request.headers.accept?.includes(PAGE_TYPE) ? prepareData(plain, tool) : undefined;
}

/** A result together with its rows and the arguments of its next page, for a client that shows one page at a time. */
export function pageDocument({ operation, args }: Call, result: CallResult): string {
  const { tool, route } = operation;
  // What a route does not pick is hidden from its callers, and the rows are read from the whole result.
  const isPicked = typeof route?.result === 'object' && 'pick' in route.result;
  let page: Page | undefined;
  try {
    page = tool && !isPicked ? readPage(tool, args, result.plain ?? result) : undefined;
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
  }
  const next = tool && !route && page && linkedPage(tool, args, page);
  const sent = (next ? [...new Outline(args.text).with(next.path, next.text).members] : []).filter(
    ([name]) => !(tool && name in tool.settings.fixed),
  );
  const isList = page && (page.earlier.rowsAt !== undefined || page.rows.length !== 1 || next);
  return objectText([
    ['body', result.body.toString()],
    ['rows', isList ? `[${page?.rows}]` : 'null'],
    ['next', next ? objectText(sent.map(([name, { text }]) => [name, text])) : 'null'],
    ...(page?.incomplete ? [['incomplete', JSON.stringify(page.incomplete.message)] as const] : []),
  ]);
}
