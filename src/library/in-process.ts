import { randomBytes } from 'node:crypto';
import { Cancellation } from '../async/cancellation.js';
import { ignore } from '../async/promises.js';
import { ANYONE } from '../auth/caller.js';
import { GatewayError } from '../base/errors.js';
import { type CallRequest, newRequest } from '../call/call.js';
import { directivesOf, idempotencyKeyIn, traceOf } from '../call/headers.js';
import { libraryConfig } from '../config/load.js';
import { openGateway } from './open.js';
import type { CallOptions, GatewayConfig, GatewayOptions, McpGateway } from './types.js';
import { argumentsText, parseValue } from './values.js';

const closed = () => new GatewayError('cancelled', 'The gateway was closed before all of the rows were read.');

/** Passes an abort on to a call. The function that it returns must be called when the call has ended. */
function cancelOnAbort(signal: AbortSignal | undefined, cancellation: Cancellation): () => void {
  const cancel = () => cancellation.cancel(new GatewayError('cancelled', 'The call was aborted.'));
  if (signal?.aborted) cancel();
  signal?.addEventListener('abort', cancel);
  return () => signal?.removeEventListener('abort', cancel);
}

export async function startInProcess(config: GatewayConfig, { logger }: GatewayOptions): Promise<McpGateway> {
  const gateway = await openGateway(libraryConfig(config), logger);
  await Promise.all([...gateway.upstreams.values()].map((upstream) => upstream.startOnDemand()));
  const idPrefix = randomBytes(5).toString('hex');
  let calls = 0;
  /** A pull that its reader has left half read would otherwise keep `close` waiting. */
  const pulls = new Map<AsyncGenerator<unknown>, Cancellation>();

  function requestFor(server: string, name: string, args: object, options: CallOptions): CallRequest {
    gateway.assertOpen();
    const headers = options.headers ? Object.fromEntries(new Headers(options.headers)) : {};
    return newRequest({
      id: `${idPrefix}-${++calls}`,
      // The program that holds the config has every key in it already.
      caller: ANYONE,
      address: { kind: 'tool', server, name },
      input: { body: argumentsText(args) },
      headers,
      cancellation: new Cancellation(),
      directives: directivesOf(headers),
      idempotencyKey: idempotencyKeyIn(headers),
      trace: traceOf(headers),
    });
  }

  return {
    async call<Result>(server: string, tool: string, args = {}, options: CallOptions = {}) {
      const { signal, parse = parseValue } = options;
      const request = requestFor(server, tool, args, options);
      const stopListening = cancelOnAbort(signal, request.cancellation);
      try {
        return parse((await gateway.pipeline.call(request)).body.toString()) as Result;
      } finally {
        stopListening();
      }
    },

    async *rows<Row>(server: string, tool: string, args = {}, options: CallOptions = {}) {
      const { pullPages } = await import('../rows/pull.js');
      const { signal, parse = parseValue } = options;
      const request = requestFor(server, tool, args, options);
      const stopListening = cancelOnAbort(signal, request.cancellation);
      const pages = pullPages(gateway, request);
      pulls.set(pages, request.cancellation);
      try {
        for await (const { rows } of pages) for (const row of rows) yield parse(row) as Row;
        // `close` ends the pages early, and that must not pass for their end.
        if (!pulls.has(pages)) throw closed();
      } finally {
        pulls.delete(pages);
        stopListening();
      }
    },

    close() {
      for (const [pages, cancellation] of pulls) {
        cancellation.cancel(closed());
        pages.return(undefined).catch(ignore);
      }
      pulls.clear();
      return gateway.stop();
    },
  };
}
