// `/{server}/{tool}/rows` streams every row of every page. A failure before the first byte is a problem. A later one
// breaks the connection, so that no client takes a part for the whole.
import type { FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../base/errors.js';
import type { Call, CallRequest } from '../call/call.js';
import type { Gateway } from '../gateway.js';
import { objectText } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { Spool } from '../memory/spool.js';
import { linkAfter, pageIn } from '../results/page-link.js';
import type { CallResult } from '../results/result.js';
import { FORMATS, type Format, rowsOfPages } from '../rows/formats.js';
import { pullPages } from '../rows/pull.js';
import { PULL_HEADER, readPullHeader, writePages } from '../rows/remote.js';
import { cancelOnHangUp, onResponseEnd } from './delivery.js';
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
    responder.stream(reply.header('accept-ranges', 'none'), type, output);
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
    const { type } = FORMATS[format];
    // A HEAD ends with the first piece, which for CSV would come only when every page had been paid for.
    const { write } = FORMATS[request.method === 'HEAD' ? 'ndjson' : format];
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

export const PAGE_TYPE = 'application/vnd.mcp-rest.page+json';

const UNSURE_OF_NEXT =
  'One call does not show which page comes next. Ask for /rows, or set "paging" on the tool with its "argument" and "start".';

/** A result together with its rows and the arguments of its next page, for a client that shows one page at a time. */
export function pageDocument({ operation, args }: Call, result: CallResult): string {
  const { tool, route } = operation;
  // What a route does not pick is hidden from its callers, and the rows are read from the whole result.
  const isPicked = typeof route?.result === 'object' && 'pick' in route.result;
  const page = tool && !isPicked ? pageIn(tool, args, result) : undefined;
  const link = tool && !route && page ? linkAfter(tool, args, page) : undefined;
  // Arguments cannot carry a link's note, so none are given that might skip or repeat a page.
  const next = !link?.note || link.note.kind === 'next' ? link?.next : undefined;
  const doubt = page?.incomplete?.message ?? (link && !next ? UNSURE_OF_NEXT : undefined);
  const sent = (next ? [...new Outline(args.text).with(next.path, next.text).members] : []).filter(
    ([name]) => !(tool && name in tool.settings.fixed),
  );
  const isList = page && (page.earlier.rowsAt !== undefined || page.rows.length !== 1 || next);
  return objectText([
    ['body', result.body.toString()],
    ['rows', isList ? `[${page?.rows}]` : 'null'],
    ['next', next ? objectText(sent.map(([name, { text }]) => [name, text])) : 'null'],
    ...(doubt ? [['incomplete', JSON.stringify(doubt)] as const] : []),
  ]);
}
